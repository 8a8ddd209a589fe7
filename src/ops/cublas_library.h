// What every use of cuBLAS and cuBLASLt needs.

#ifndef GRAPHLEASE_SRC_OPS_CUBLAS_LIBRARY_H_
#define GRAPHLEASE_SRC_OPS_CUBLAS_LIBRARY_H_

#include <cublasLt.h>

#include <cstddef>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/recorder.h"
#include "src/core/recorder/library_support.h"

// clang-format off
#define GRAPHLEASE_CUBLASLT_FUNCTIONS(X) \
  X(Create)                              \
  X(Destroy)                             \
  X(GetStatusString)                     \
  X(Matmul)                              \
  X(MatmulAlgoGetHeuristic)              \
  X(MatmulDescInit_internal)             \
  X(MatmulDescSetAttribute)              \
  X(MatmulPreferenceInit_internal)       \
  X(MatmulPreferenceSetAttribute)        \
  X(MatrixLayoutInit_internal)           \
  X(MatrixLayoutSetAttribute)
// clang-format on

namespace graphlease::ops::internal {

// cuBLASLt is opened on first use and never closed: loading it opens the
// driver, and each unloading leaks.
struct CublasLt {
#define GRAPHLEASE_DECLARE(name) decltype(&cublasLt##name) name = nullptr;
  GRAPHLEASE_CUBLASLT_FUNCTIONS(GRAPHLEASE_DECLARE)
#undef GRAPHLEASE_DECLARE
};

absl::Status LoadCublasLt();
// Valid once LoadCublasLt() has succeeded.
const CublasLt& lt();

absl::Status CublasStatus(cublasStatus_t status, std::string_view call);

// The size that NVIDIA recommends for the recorder's device.
size_t RecommendedWorkspaceBytes(const Recorder& recorder);

// The pool outlives this code, so it is handed the library's own functions.
template <typename Handle>
absl::StatusOr<Handle> PooledHandle(Recorder& recorder, std::string_view name,
                                    cublasStatus_t (*create)(Handle*),
                                    cublasStatus_t (*destroy)(Handle)) {
  using AnyFunction = void (*)();
  const absl::StatusOr<void*> handle = graphlease::internal::LibraryHandle(
      recorder,
      {name,
       reinterpret_cast<int (*)(void**)>(reinterpret_cast<AnyFunction>(create)),
       reinterpret_cast<int (*)(void*)>(
           reinterpret_cast<AnyFunction>(destroy))});
  if (!handle.ok()) return handle.status();
  return static_cast<Handle>(*handle);
}

}  // namespace graphlease::ops::internal

#endif  // GRAPHLEASE_SRC_OPS_CUBLAS_LIBRARY_H_
