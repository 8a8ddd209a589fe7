#include "src/ops/cublas/library.h"

#include <string>

#include "absl/strings/str_cat.h"

namespace graphlease::ops::internal {
namespace {

absl::StatusCode CodeOf(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_ALLOC_FAILED:
      return absl::StatusCode::kResourceExhausted;
    case CUBLAS_STATUS_INVALID_VALUE:
      return absl::StatusCode::kInvalidArgument;
    case CUBLAS_STATUS_NOT_SUPPORTED:
    case CUBLAS_STATUS_ARCH_MISMATCH:
      return absl::StatusCode::kUnimplemented;
    default:
      return absl::StatusCode::kInternal;
  }
}

}  // namespace

absl::Status CublasStatus(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return {CodeOf(status),
          absl::StrCat(std::string(call),
                       " failed: ", cublasLtGetStatusString(status),
                       "; set CUBLASLT_LOG_LEVEL=1 for cuBLAS's own account")};
}

size_t RecommendedWorkspaceBytes(const Recorder& recorder) {
  constexpr size_t kMiB = size_t{1} << 20;
  const int architecture =
      graphlease::internal::DeviceOf(recorder).architecture;
  return architecture >= 90 ? 32 * kMiB : 4 * kMiB;
}

}  // namespace graphlease::ops::internal
