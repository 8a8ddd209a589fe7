#ifndef GRAPHLEASE_SRC_CORE_CUDA_ENTRY_POINT_H_
#define GRAPHLEASE_SRC_CORE_CUDA_ENTRY_POINT_H_

#include <cuda_runtime_api.h>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"

namespace graphlease::cuda {

// The version whose signatures cuda.h declares under the plain names: later
// ones add a parameter to cuStreamGetCtx and cuCtxGetDevice.
inline constexpr unsigned kSignatureVersion = 12040;

// Looks up a function of the driver through the caller's copy of the runtime.
template <typename Function>
absl::StatusOr<Function*> FindInDriver(const char* name,
                                       unsigned version = kSignatureVersion) {
  void* address = nullptr;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaGetDriverEntryPointByVersion, name, &address,
                             version, cudaEnableLegacyStream, nullptr));
  if (address != nullptr) return reinterpret_cast<Function*>(address);
  return absl::UnavailableError(
      absl::StrCat("the NVIDIA driver lacks ", name,
                   "; install a driver for CUDA " GRAPHLEASE_CUDA_MAJOR));
}

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_ENTRY_POINT_H_
