// A limit on the device memory of one model: weights, scratch and tensors.

#ifndef GRAPHLEASE_SRC_EXECUTOR_MEMORY_BUDGET_H_
#define GRAPHLEASE_SRC_EXECUTOR_MEMORY_BUDGET_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace graphlease::executor {

// Its charges keep it alive. Thread-safe.
class MemoryBudget : public std::enable_shared_from_this<MemoryBudget> {
 public:
  // Counts until its last owner ends.
  using Charge = std::shared_ptr<void>;
  using Memory = absl::StatusOr<std::shared_ptr<std::byte>>;

  // `name` says in messages where the limit was set.
  MemoryBudget(size_t limit_bytes, std::string name)
      : limit_bytes_(limit_bytes), name_(std::move(name)) {}

  absl::StatusOr<Charge> Take(size_t bytes);

  // Memory from `allocate`, which counts for as long as it lives.
  Memory Allocate(size_t bytes, absl::FunctionRef<Memory(size_t)> allocate);

  // `reclaim` gives back cached memory before a charge is refused. It is no
  // longer running once it has been replaced.
  void SetReclaimer(std::function<void()> reclaim);

  size_t used_bytes() const;

 private:
  bool TryTake(size_t bytes);

  const size_t limit_bytes_;
  const std::string name_;
  std::mutex reclaim_mutex_;  // Taken before `mutex_`.
  std::function<void()> reclaim_;
  mutable std::mutex mutex_;
  size_t used_bytes_ = 0;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_MEMORY_BUDGET_H_
