#include "src/core/graph/kernel_launch.h"

#include <cstring>

#include "src/core/cuda/driver.h"

namespace graphlease::internal {

KernelLaunch::KernelLaunch(CUfunction function, const LaunchShape& shape,
                           std::span<const KernelArgument> arguments)
    : function_(function), shape_(shape), pointers_(arguments.size()) {
  size_t offset = 0;
  for (const KernelArgument& argument : arguments) {
    parameters_.push_back({offset, argument.size});
    // Keeps the next parameter aligned.
    offset += (argument.size + 7) / 8 * 8;
  }
  bytes_.resize(offset);
  for (size_t i = 0; i < arguments.size(); ++i) {
    SetParameter(i, arguments[i].data);
  }
}

void KernelLaunch::SetParameter(size_t index, const void* data, size_t at,
                                size_t size) {
  std::memcpy(&bytes_[parameters_[index].offset + at], data,
              size > 0 ? size : parameters_[index].size);
}

absl::Status KernelLaunch::Patch(cudaGraphExec_t executable,
                                 cudaGraphNode_t node, CUcontext context) {
  for (size_t i = 0; i < parameters_.size(); ++i) {
    pointers_[i] = &bytes_[parameters_[i].offset];
  }
  const CUDA_KERNEL_NODE_PARAMS parameters = {
      .func = function_,
      .gridDimX = shape_.grid.x,
      .gridDimY = shape_.grid.y,
      .gridDimZ = shape_.grid.z,
      .blockDimX = shape_.block.x,
      .blockDimY = shape_.block.y,
      .blockDimZ = shape_.block.z,
      .sharedMemBytes = static_cast<unsigned>(shape_.shared_bytes),
      .kernelParams = pointers_.data(),
      .extra = nullptr,
      .kern = kernel_,
      .ctx = kernel_ == nullptr ? nullptr : context};
  return GL_DRIVER(cuGraphExecKernelNodeSetParams, executable, node,
                   &parameters);
}

}  // namespace graphlease::internal
