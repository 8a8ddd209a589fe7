// A limit on device memory, and the caches that give way before it is hit.

#ifndef GRAPHLEASE_SRC_EXECUTOR_MEMORY_BUDGET_H_
#define GRAPHLEASE_SRC_EXECUTOR_MEMORY_BUDGET_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace graphlease::executor {

// Why caches are asked for their memory.
enum class Pressure : uint8_t {
  kEviction,  // Plans may have been evicted: give back what only they needed.
  kShrink,    // The caller asks: keep only a little, for small runs.
  kShortage,  // An allocation has failed: give back everything.
};

// Holds device memory that it could do without.
class MemoryCache {
 public:
  // Waits for the work that uses that memory, and gives it back.
  virtual void Reclaim(Pressure pressure) = 0;

 protected:
  ~MemoryCache() = default;
};

// That of one model, or of a whole device. Its memory keeps it alive.
// Thread-safe.
class MemoryBudget : public std::enable_shared_from_this<MemoryBudget> {
 public:
  using Memory = absl::StatusOr<std::shared_ptr<std::byte>>;
  using Source = absl::FunctionRef<Memory(size_t)>;

  // A device's has no limit but the device itself.
  MemoryBudget() = default;
  // `name` says in messages where the limit was set.
  MemoryBudget(size_t limit_bytes, std::string name,
               std::shared_ptr<MemoryBudget> device = nullptr)
      : limit_bytes_(limit_bytes),
        name_(std::move(name)),
        device_(std::move(device)) {}

  // These reclaim nothing, so any lock may be held.
  absl::Status Take(size_t bytes);
  void Give(size_t bytes);
  // Memory from `source`, which counts for as long as it lives.
  Memory TryAllocate(size_t bytes, Source source);

  // Repeats an attempt that finds no memory, after reclaiming this budget's
  // caches, and then, unless the limit is the cause, all on the device.
  absl::Status WithRoom(absl::FunctionRef<absl::Status()> attempt);
  // TryAllocate(), with room.
  Memory Allocate(size_t bytes, Source source);

  void AddCache(const std::weak_ptr<MemoryCache>& cache);
  // No cache's lock may be held.
  void Reclaim(Pressure pressure);

  // Reclaims what a run had taken before WithRoom() refused it, if one has been
  // refused since the last call.
  void ReclaimAfterRefusal();

  size_t used_bytes() const;

 private:
  const size_t limit_bytes_ = std::numeric_limits<size_t>::max();
  const std::string name_ = "the address space";
  const std::shared_ptr<MemoryBudget> device_;
  std::atomic<int64_t> refusals_ = 0;
  std::atomic<bool> gave_up_ = false;

  mutable std::mutex mutex_;
  size_t used_bytes_ = 0;
  std::vector<std::weak_ptr<MemoryCache>> caches_;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_MEMORY_BUDGET_H_
