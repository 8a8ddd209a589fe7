#include "src/executor/weight_store.h"

#include "src/base/status_macros.h"

namespace graphlease::executor {

absl::StatusOr<std::shared_ptr<std::byte>> WeightStore::Load(
    const model::Weight& weight) {
  if (!weight.shared) return Upload(weight);
  const std::lock_guard lock(mutex_);
  if (const auto found = shared_.find(weight.key); found != shared_.end()) {
    return found->second;
  }
  GL_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> memory, Upload(weight));
  shared_.emplace(weight.key, memory);
  bytes_ += model::WeightBytes(weight);
  return memory;
}

absl::StatusOr<std::shared_ptr<std::byte>> WeightStore::Upload(
    const model::Weight& weight) {
  const size_t bytes = model::WeightBytes(weight);
  GL_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> memory,
                      budget_->Allocate(bytes, [&](size_t size) {
                        return heap_->Allocate(size);
                      }));
  const std::byte* source = model::WeightBytesInPlace(weight);
  std::unique_ptr<std::byte[]> laid_out;
  if (source == nullptr) {
    laid_out = std::make_unique_for_overwrite<std::byte[]>(bytes);
    model::MaterializeWeight(weight, {laid_out.get(), bytes});
    source = laid_out.get();
  }
  GL_RETURN_IF_ERROR(heap_->Copy(memory.get(), source, bytes));
  return memory;
}

}  // namespace graphlease::executor
