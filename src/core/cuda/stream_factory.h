#ifndef GRAPHLEASE_SRC_CORE_CUDA_STREAM_FACTORY_H_
#define GRAPHLEASE_SRC_CORE_CUDA_STREAM_FACTORY_H_

#include <cuda_runtime_api.h>

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/green_context.h"
#include "src/core/cuda/handles.h"

namespace graphlease::cuda {

// Makes streams that stand in for another, with its priority and
// its multiprocessors. Must outlive them and their graphs. Needs the context
// current.
class StreamFactory {
 public:
  StreamFactory(const Context& context, cudaStream_t model)
      : context_(context), model_(model) {}

  // Reads the model's priority, once. It must not be capturing.
  absl::Status Prepare();
  // Until LeaveGreenContext(), streams are made in a green context.
  absl::Status EnterGreenContext();
  void LeaveGreenContext() { is_green_ = false; }
  bool is_green() const { return is_green_; }

  absl::StatusOr<Stream> Create(unsigned flags = cudaStreamNonBlocking);

  const Context& context() const { return context_; }

 private:
  const Context& context_;
  const cudaStream_t model_;
  std::optional<int> priority_;
  std::optional<GreenContext> green_;
  bool is_green_ = false;
};

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_STREAM_FACTORY_H_
