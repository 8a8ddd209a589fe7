#include "src/core/cuda/stream_factory.h"

#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"

namespace graphlease::cuda {

absl::Status StreamFactory::Prepare() {
  if (priority_.has_value()) return absl::OkStatus();
  int priority = 0;
  if (model_ != cudaStreamLegacy) {
    GL_RETURN_IF_ERROR(GL_CUDA(cudaStreamGetPriority, model_, &priority));
  }
  priority_ = priority;
  return absl::OkStatus();
}

absl::Status StreamFactory::EnterGreenContext() {
  if (!green_.has_value()) {
    GL_ASSIGN_OR_RETURN(green_, GreenContext::Beside(context_, model_));
  }
  is_green_ = true;
  return absl::OkStatus();
}

absl::StatusOr<Stream> StreamFactory::Create(unsigned flags) {
  const CaptureModeScope relaxed;
  const int priority = priority_.value_or(0);
  if (is_green_ && green_.has_value()) return green_->CreateStream(priority);
  cudaStream_t stream = nullptr;
  GL_RETURN_IF_ERROR(
      GL_CUDA(cudaStreamCreateWithPriority, &stream, flags, priority));
  return Stream(context_, stream);
}

}  // namespace graphlease::cuda
