#include "src/executor/weight_store.h"

#include <algorithm>
#include <bit>

#include "src/base/status_macros.h"
#include "src/core/runtime/process.h"

namespace graphlease::executor {
namespace {

// As the heap aligns a block of its own.
size_t Padded(size_t bytes) {
  constexpr size_t kAlignment = 256;
  return (std::max<size_t>(bytes, 1) + kAlignment - 1) / kAlignment *
         kAlignment;
}

}  // namespace

std::vector<WeightStore::Memory> WeightStore::Find(
    std::span<const model::Weight> weights) {
  std::vector<Memory> loaded(weights.size());
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!weights[i].shared) continue;
    if (const auto found = shared_.find(weights[i].key); found != shared_.end())
      loaded[i] = found->second;
  }
  return loaded;
}

absl::Status WeightStore::Load(std::span<const model::Weight> weights,
                               std::span<Memory> loaded) {
  // A forked child must fail before the lock, which a lost thread may hold.
  GL_RETURN_IF_ERROR(internal::StartProcess());
  GL_RETURN_IF_ERROR(LoadShared(weights, loaded));
  return LoadUnshared(weights, loaded);
}

absl::Status WeightStore::LoadShared(std::span<const model::Weight> weights,
                                     std::span<Memory> loaded) {
  // Serves one weight after another, since fresh pages cost more than a copy.
  std::vector<std::byte> laid_out;
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < weights.size(); ++i) {
    const model::Weight& weight = weights[i];
    if (loaded[i] != nullptr || !weight.shared) continue;
    if (const auto found = shared_.find(weight.key); found != shared_.end()) {
      loaded[i] = found->second;
      continue;
    }
    const size_t bytes = model::WeightBytes(weight);
    const std::byte* source = model::WeightBytesInPlace(weight);
    if (source == nullptr) {
      if (laid_out.size() < bytes) laid_out.assign(bytes, {});
      model::MaterializeWeight(weight, {laid_out.data(), bytes});
      source = laid_out.data();
    }
    GL_ASSIGN_OR_RETURN(loaded[i], Allocate(bytes));
    GL_RETURN_IF_ERROR(heap_->Copy(loaded[i].get(), source, bytes));
    shared_.emplace(weight.key, loaded[i]);
    bytes_ += bytes;
  }
  return absl::OkStatus();
}

// Every new shape pays for these, so they take one block and one copy.
absl::Status WeightStore::LoadUnshared(std::span<const model::Weight> weights,
                                       std::span<Memory> loaded) {
  std::vector<std::byte> laid_out;
  std::vector<std::pair<size_t, size_t>> positions_and_offsets;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (loaded[i] != nullptr) continue;
    const size_t offset = laid_out.size();
    const size_t bytes = model::WeightBytes(weights[i]);
    laid_out.resize(offset + Padded(bytes));
    model::MaterializeWeight(weights[i], {laid_out.data() + offset, bytes});
    positions_and_offsets.emplace_back(i, offset);
  }
  if (laid_out.empty()) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(const Memory block, AllocateOrReuse(laid_out.size()));
  GL_RETURN_IF_ERROR(
      heap_->Copy(block.get(), laid_out.data(), laid_out.size()));
  for (const auto& [position, offset] : positions_and_offsets) {
    loaded[position] = Memory(block, block.get() + offset);
  }
  return absl::OkStatus();
}

absl::StatusOr<WeightStore::Memory> WeightStore::Allocate(size_t bytes) {
  return budget_->Allocate(
      bytes, [this](size_t size) { return heap_->Allocate(size); });
}

absl::StatusOr<WeightStore::Memory> WeightStore::AllocateOrReuse(size_t bytes) {
  constexpr size_t kMaxSpareBytes = size_t{64} << 10;
  if (bytes > kMaxSpareBytes) return Allocate(bytes);
  bytes = std::bit_ceil(bytes);
  Memory block;
  {
    const std::lock_guard lock(spare_->mutex);
    if (spare_->bytes == bytes) block.swap(spare_->memory);
  }
  if (block == nullptr) {
    GL_ASSIGN_OR_RETURN(block, Allocate(bytes));
  }
  std::byte* const address = block.get();
  return Memory(address, [spare = spare_, block = std::move(block),
                          bytes](std::byte* /*address*/) mutable {
    const std::lock_guard lock(spare->mutex);
    spare->memory.swap(block);
    spare->bytes = bytes;
  });
}

}  // namespace graphlease::executor
