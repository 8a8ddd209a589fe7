#ifndef GRAPHLEASE_SRC_CORE_RECORDER_FAULT_TRAIL_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_FAULT_TRAIL_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "src/core/cuda/context.h"
#include "src/core/runtime/pooled_handle.h"

namespace graphlease::internal {

// Names the kernel that killed the context, in eager runs and replays alike and
// without ever waiting. Each launch raises a word in host memory before it and
// lowers it after; a fault leaves the word up. Thread-safe.
class FaultTrail {
 public:
  explicit FaultTrail(const cuda::Context& context) : context_(context) {}

  // Needs the context current.
  absl::Status Mark(std::string_view kernel, bool running, cudaStream_t stream);

  // Adds the running kernels' names to a status that says the context is dead.
  absl::Status Explain(absl::Status status) const;

  // Call once the marked work has drained.
  void Close();

 private:
  const cuda::Context& context_;
  mutable std::mutex mutex_;
  PooledHandle::Loan words_;
  // By word.
  std::vector<std::string> kernels_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_FAULT_TRAIL_H_
