// The device copies of one graph's weights.

#ifndef GRAPHLEASE_SRC_EXECUTOR_WEIGHT_STORE_H_
#define GRAPHLEASE_SRC_EXECUTOR_WEIGHT_STORE_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>

#include "absl/status/statusor.h"
#include "src/executor/device_heap.h"
#include "src/executor/memory_budget.h"
#include "src/model/weight.h"

namespace graphlease::executor {

// Each weight is laid out and uploaded once, however many plans use it.
// Thread-safe.
class WeightStore {
 public:
  WeightStore(std::shared_ptr<DeviceHeap> heap,
              std::shared_ptr<MemoryBudget> budget)
      : heap_(std::move(heap)), budget_(std::move(budget)) {}

  // The store keeps a shared weight; any other lives only through the result.
  absl::StatusOr<std::shared_ptr<std::byte>> Load(const model::Weight& weight);

  // Of the weights that the store keeps.
  size_t bytes() const { return bytes_; }

 private:
  absl::StatusOr<std::shared_ptr<std::byte>> Upload(
      const model::Weight& weight);

  const std::shared_ptr<DeviceHeap> heap_;
  const std::shared_ptr<MemoryBudget> budget_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<std::byte>> shared_;
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_WEIGHT_STORE_H_
