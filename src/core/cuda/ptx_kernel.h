#ifndef GRAPHLEASE_SRC_CORE_CUDA_PTX_KERNEL_H_
#define GRAPHLEASE_SRC_CORE_CUDA_PTX_KERNEL_H_

#include <cuda_runtime_api.h>

#include <atomic>
#include <mutex>

#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"

namespace graphlease::cuda {

// A kernel that the driver compiles, so that its library needs no CUDA compiler
// and registers nothing at load. Declare it constinit. Thread-safe.
class GRAPHLEASE_EXPORT PtxKernel {
 public:
  constexpr PtxKernel(const char* name, const char* ptx)
      : name_(name), ptx_(ptx) {}

  // Loaded on first use and, like any kernel of a library, never unloaded: a
  // caller's own graph may hold it.
  absl::StatusOr<cudaKernel_t> Get();

 private:
  const char* const name_;
  const char* const ptx_;
  std::mutex mutex_;
  cudaLibrary_t library_ = nullptr;
  std::atomic<cudaKernel_t> kernel_ = nullptr;
};

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_PTX_KERNEL_H_
