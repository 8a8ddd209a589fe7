#include "src/ops/cublas_library.h"

#include <dlfcn.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/toolkit.h"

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

constexpr char kFileName[] = "libcublasLt.so." GRAPHLEASE_CUDA_MAJOR;

// All null unless all are there.
CublasLt Open() {
  // The first use may be inside a recording.
  const cuda::CaptureModeScope relaxed;
  void* const library = dlopen(kFileName, RTLD_LAZY | RTLD_NODELETE);
  if (library == nullptr) return {};
  CublasLt found;
#define GRAPHLEASE_LOOK_UP(name)                       \
  found.name = reinterpret_cast<decltype(found.name)>( \
      dlsym(library, "cublasLt" #name));               \
  if (found.name == nullptr) return {};
  GRAPHLEASE_CUBLASLT_FUNCTIONS(GRAPHLEASE_LOOK_UP)
#undef GRAPHLEASE_LOOK_UP
  return found;
}

}  // namespace

const CublasLt& lt() {
  static const CublasLt functions = Open();
  return functions;
}

absl::Status LoadCublasLt() {
  if (lt().Create != nullptr) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      kFileName, " could not be loaded. Install cuBLAS " GRAPHLEASE_CUDA_MAJOR
                 ", or put its folder "
                 "on LD_LIBRARY_PATH"));
}

absl::Status CublasStatus(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  GL_RETURN_IF_ERROR(LoadCublasLt());
  return {
      CodeOf(status),
      absl::StrCat(std::string(call), " failed: ", lt().GetStatusString(status),
                   "; set CUBLASLT_LOG_LEVEL=1 for cuBLAS's own account")};
}

size_t RecommendedWorkspaceBytes(const Recorder& recorder) {
  constexpr size_t kMiB = size_t{1} << 20;
  const int architecture =
      graphlease::internal::DeviceOf(recorder).architecture;
  return architecture >= 90 ? 32 * kMiB : 4 * kMiB;
}

}  // namespace graphlease::ops::internal
