#ifndef GRAPHLEASE_SRC_SESSION_KERNEL_LAUNCH_H_
#define GRAPHLEASE_SRC_SESSION_KERNEL_LAUNCH_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/cuda/device_traits.h"

namespace graphlease::internal {

absl::Status LaunchKernel(cudaKernel_t kernel, const LaunchShape& shape,
                          void** parameters, cudaStream_t stream,
                          const DeviceTraits& device);

// A kernel with its shape and a copy of its parameters.
class KernelLaunch {
 public:
  KernelLaunch(cudaKernel_t kernel, const LaunchShape& shape)
      : kernel_(kernel), shape_(shape) {}

  // Returns the parameter's index.
  size_t AddParameter(const void* data, size_t size);
  void SetParameter(size_t index, const void* data);

  absl::Status Launch(cudaStream_t stream, const DeviceTraits& device);
  // Gives the current parameters to the node that recorded this launch.
  absl::Status Patch(cudaGraphExec_t executable, cudaGraphNode_t node);

 private:
  struct Parameter {
    size_t offset;
    size_t size;
  };

  void** PointToParameters();

  cudaKernel_t kernel_;
  LaunchShape shape_;
  absl::InlinedVector<std::byte, 256> bytes_;
  absl::InlinedVector<Parameter, 12> parameters_;
  absl::InlinedVector<void*, 12> pointers_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_SESSION_KERNEL_LAUNCH_H_
