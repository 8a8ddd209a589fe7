// CUDA errors as absl::Status.

#ifndef GRAPHLEASE_SRC_CORE_CUDA_ERRORS_H_
#define GRAPHLEASE_SRC_CORE_CUDA_ERRORS_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <string_view>

#include "absl/status/status.h"
#include "graphlease/internal/export.h"
#include "src/core/cuda/toolkit.h"

// Calls a function of the CUDA runtime and gives a status that names it.
#define GL_CUDA(function, ...) \
  ::graphlease::cuda::Check(function(__VA_ARGS__), #function)

namespace graphlease::cuda {

// Describes `error`, which `what` returned.
GRAPHLEASE_EXPORT absl::Status ToStatus(cudaError_t error,
                                        std::string_view what);

// Takes `error` out of cudaGetLastError(), unless the caller's own is there.
GRAPHLEASE_EXPORT void ClearLastError(cudaError_t error);

inline absl::Status Check(cudaError_t error, std::string_view what) {
  if (error == cudaSuccess) return absl::OkStatus();
  ClearLastError(error);
  return ToStatus(error, what);
}

inline absl::Status Check(CUresult result, std::string_view what) {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  // The driver and the runtime number their errors alike.
  return ToStatus(static_cast<cudaError_t>(result), what);
}

// Whether `error` says that a call cannot be, or could not be, captured.
bool IsCaptureError(cudaError_t error);

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_ERRORS_H_
