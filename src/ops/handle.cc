#include "graphlease/ops/cublas.h"
#include "src/base/status_macros.h"
#include "src/core/recorder/library_support.h"
#include "src/ops/cublas_library.h"

namespace graphlease::ops {

absl::StatusOr<cublasHandle_t> CublasHandle(Recorder& recorder) {
  using internal::CublasStatus;
  GL_ASSIGN_OR_RETURN(
      cublasHandle_t handle,
      internal::PooledHandle(recorder, "cuBLAS", cublasCreate, cublasDestroy));
  const size_t bytes = internal::RecommendedWorkspaceBytes(recorder);
  GL_ASSIGN_OR_RETURN(void* const workspace,
                      graphlease::internal::LibraryWorkspace(recorder, bytes));

  // Setting the stream discards the workspace, so it comes first.
  GL_RETURN_IF_ERROR(CublasStatus(cublasSetStream(handle, recorder.stream()),
                                  "cublasSetStream"));
  GL_RETURN_IF_ERROR(CublasStatus(cublasSetWorkspace(handle, workspace, bytes),
                                  "cublasSetWorkspace"));
  GL_RETURN_IF_ERROR(
      CublasStatus(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST),
                   "cublasSetPointerMode"));
  GL_RETURN_IF_ERROR(CublasStatus(
      cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH), "cublasSetMathMode"));
  GL_RETURN_IF_ERROR(
      CublasStatus(cublasSetAtomicsMode(handle, CUBLAS_ATOMICS_NOT_ALLOWED),
                   "cublasSetAtomicsMode"));
  GL_RETURN_IF_ERROR(CublasStatus(cublasSetSmCountTarget(handle, 0),
                                  "cublasSetSmCountTarget"));
  return handle;
}

}  // namespace graphlease::ops
