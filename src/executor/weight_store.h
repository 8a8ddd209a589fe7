// The device copies of one graph's weights.

#ifndef GRAPHLEASE_SRC_EXECUTOR_WEIGHT_STORE_H_
#define GRAPHLEASE_SRC_EXECUTOR_WEIGHT_STORE_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/executor/device_heap.h"
#include "src/executor/memory_budget.h"
#include "src/model/ir/weight.h"

namespace graphlease::executor {

// Each weight is laid out and uploaded once, however many plans use it.
// Thread-safe.
class WeightStore {
 public:
  using Memory = std::shared_ptr<std::byte>;

  WeightStore(std::shared_ptr<DeviceHeap> heap,
              std::shared_ptr<MemoryBudget> budget)
      : heap_(std::move(heap)), budget_(std::move(budget)) {}

  // The device memory of those that the store has, and null for the others.
  // Calls no CUDA.
  std::vector<Memory> Find(std::span<const model::Weight> weights);

  // Fills in what is null in `loaded`, which has an element for each of one
  // plan's weights. The store keeps the shared ones; the others live only
  // through `loaded`.
  absl::Status Load(std::span<const model::Weight> weights,
                    std::span<Memory> loaded);

  const std::shared_ptr<DeviceHeap>& heap() const { return heap_; }
  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }

  // Of the weights that the store keeps.
  size_t bytes() const { return bytes_; }

 private:
  // The small block that a plan gave up last. Where each plan replaces the one
  // before, it saves a token the allocation and the free.
  struct Spare {
    std::mutex mutex;
    Memory memory;
    size_t bytes = 0;
  };

  // The two halves of Load(), in their order.
  absl::Status LoadShared(std::span<const model::Weight> weights,
                          std::span<Memory> loaded);
  absl::Status LoadUnshared(std::span<const model::Weight> weights,
                            std::span<Memory> loaded);
  absl::StatusOr<Memory> Allocate(size_t bytes);
  // For a plan's own weights.
  absl::StatusOr<Memory> AllocateOrReuse(size_t bytes);

  const std::shared_ptr<DeviceHeap> heap_;
  const std::shared_ptr<MemoryBudget> budget_;
  const std::shared_ptr<Spare> spare_ = std::make_shared<Spare>();
  std::mutex mutex_;
  std::unordered_map<std::string, Memory> shared_;
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_WEIGHT_STORE_H_
