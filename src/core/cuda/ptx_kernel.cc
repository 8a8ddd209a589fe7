#include "src/core/cuda/ptx_kernel.h"

#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"

namespace graphlease::cuda {

absl::StatusOr<cudaKernel_t> PtxKernel::Get() {
  cudaKernel_t kernel = kernel_;
  if (kernel != nullptr) return kernel;
  const std::lock_guard lock(mutex_);
  const CaptureModeScope relaxed;
  if (library_ == nullptr) {
    GL_RETURN_IF_ERROR(GL_CUDA(cudaLibraryLoadData, &library_, ptx_, nullptr,
                               nullptr, 0, nullptr, nullptr, 0));
  }
  GL_RETURN_IF_ERROR(GL_CUDA(cudaLibraryGetKernel, &kernel, library_, name_));
  kernel_ = kernel;
  return kernel;
}

}  // namespace graphlease::cuda
