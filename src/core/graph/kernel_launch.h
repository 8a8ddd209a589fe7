#ifndef GRAPHLEASE_SRC_CORE_GRAPH_KERNEL_LAUNCH_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_KERNEL_LAUNCH_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "graphlease/internal/kernel_arguments.h"
#include "graphlease/launch_shape.h"

namespace graphlease::internal {

// A recorded launch, with a copy of its parameters.
class KernelLaunch {
 public:
  KernelLaunch(CUfunction function, const LaunchShape& shape,
               std::span<const KernelArgument> arguments);

  // Sets `size` bytes from `at` on, or with no size the whole parameter.
  void SetParameter(size_t index, const void* data, size_t at = 0,
                    size_t size = 0);

  // A node of another context than the function's is patched by its kernel.
  void SetKernel(CUkernel kernel) {
    kernel_ = kernel;
    if (kernel != nullptr) function_ = nullptr;
  }

  // Gives the current parameters to the node that recorded this launch.
  absl::Status Patch(cudaGraphExec_t executable, cudaGraphNode_t node,
                     CUcontext context);

 private:
  struct Parameter {
    size_t offset;
    size_t size;
  };

  CUfunction function_;
  CUkernel kernel_ = nullptr;
  LaunchShape shape_;
  absl::InlinedVector<std::byte, 256> bytes_;
  absl::InlinedVector<Parameter, 12> parameters_;
  absl::InlinedVector<void*, 12> pointers_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_KERNEL_LAUNCH_H_
