#include "plugin/device/block_cache.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

constexpr size_t kSmallestBlock = 512;
// A block serves requests down to this fraction of its size.
constexpr size_t kLoosestFit = 2;
// Once this much memory is free, new blocks replace smaller ones.
constexpr size_t kSpareBytes = size_t{16} << 20;
// Once that is this much more than twice the most ever in use, all of it goes.
constexpr size_t kMaxSpareBytes = size_t{256} << 20;

// Eight sizes to each doubling: close shapes share blocks, and at most an
// eighth is wasted.
size_t BlockSize(size_t bytes) {
  const size_t step = std::max(kSmallestBlock, std::bit_floor(bytes) / 8);
  return (std::max<size_t>(bytes, 1) + step - 1) / step * step;
}

}  // namespace

BlockCache::~BlockCache() {
  Trim();
  GiveBack(used_);
}

absl::StatusOr<void*> BlockCache::Allocate(size_t bytes,
                                           const Timeline* stream) {
  if (bytes > std::numeric_limits<size_t>::max() / 2) {
    return absl::ResourceExhaustedError(
        absl::StrCat("no device has the ", bytes, " bytes asked for"));
  }
  bytes = BlockSize(bytes);
  GL_ASSIGN_OR_RETURN(void* reused, Reuse(bytes, stream));
  if (reused != nullptr) return reused;
  return Grow(bytes);
}

void BlockCache::Free(void* address) noexcept {
  const std::lock_guard lock(mutex_);
  // Of two tensors at one address, the later to end frees the live block.
  if (abandoned_.extract(address)) return;
  Blocks::node_type node = used_.extract(address);
  if (node.empty()) return;
  const size_t bytes = node.mapped().bytes;
  used_bytes_ -= bytes;
  freed_bytes_ += bytes;
  freed_.find(bytes)->second.insert(std::move(node));
}

void BlockCache::Trim() {
  Blocks blocks;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [bytes, freed] : freed_) blocks.merge(freed);
    freed_bytes_ = 0;
  }
  GiveBack(blocks);
}

void BlockCache::Abandon() {
  Trim();
  const std::lock_guard lock(mutex_);
  abandoned_.merge(used_);
  used_bytes_ = 0;
}

absl::StatusOr<void*> BlockCache::Reuse(size_t bytes, const Timeline* stream) {
  std::unique_lock lock(mutex_);
  const auto exact = freed_.try_emplace(bytes).first;
  auto size = exact;
  Blocks::iterator block;
  bool all_busy = true;
  for (; size != freed_.end() && size->first / kLoosestFit <= bytes; ++size) {
    block = std::ranges::find_if(size->second, [&](const auto& entry) {
      return !entry.second.is_shared() && !uses_->IsBusy(entry.first, stream);
    });
    all_busy = block == size->second.end();
    if (!all_busy) break;
  }
  if (all_busy) {
    const auto is_ours = [](const auto& entry) {
      return !entry.second.is_shared();
    };
    size = exact;
    if (std::ranges::count_if(size->second, is_ours) < kMaxBusyBlocks) {
      return nullptr;
    }
    block = std::ranges::find_if(size->second, is_ours);
  }
  void* address = block->first;
  bytes = size->first;
  used_.insert(size->second.extract(block));
  freed_bytes_ -= bytes;
  used_bytes_ += bytes;
  peak_used_bytes_ = std::max(peak_used_bytes_, used_bytes_);
  lock.unlock();
  if (!all_busy) return address;
  if (absl::Status idle = uses_->WaitUntilIdle(address); !idle.ok()) {
    Free(address);
    return idle;
  }
  return address;
}

absl::StatusOr<void*> BlockCache::Grow(size_t bytes) {
  std::unique_lock lock(mutex_);
  const bool hoarding = freed_bytes_ > 2 * peak_used_bytes_ + kMaxSpareBytes;
  const size_t needed = bytes;
  Blocks outgrown;
  if (bytes <= largest_outgrown_) {
    // Sizes come back after all, and a few blocks can serve them all.
    bytes = std::bit_ceil(bytes);
  } else {
    outgrown = TakeOutgrown(bytes);
  }
  freed_.try_emplace(bytes);
  lock.unlock();
  GiveBack(outgrown);
  if (hoarding) Trim();
  absl::StatusOr<std::shared_ptr<std::byte>> memory = source_(bytes);
  if (absl::IsResourceExhausted(memory.status())) {
    Trim();
    bytes = needed;
    memory = source_(bytes);
  }
  GL_RETURN_IF_ERROR(memory.status());
  std::byte* address = memory->get();
  uses_->AddBlock(*memory, bytes);
  lock.lock();
  used_[address] = {*std::move(memory), bytes};
  used_bytes_ += bytes;
  peak_used_bytes_ = std::max(peak_used_bytes_, used_bytes_);
  return address;
}

// Tensors that grow at every run would otherwise leave blocks of every size
// behind. Only blocks that a new one of `bytes` can stand in for are taken.
BlockCache::Blocks BlockCache::TakeOutgrown(size_t bytes) {
  Blocks outgrown;
  for (auto size = freed_.lower_bound(bytes / kLoosestFit); size->first < bytes;
       ++size) {
    for (auto next = size->second.begin(); next != size->second.end();) {
      if (freed_bytes_ <= kSpareBytes) return outgrown;
      const auto block = next++;
      if (uses_->IsBusy(block->first)) continue;
      outgrown.insert(size->second.extract(block));
      freed_bytes_ -= size->first;
      largest_outgrown_ = std::max(largest_outgrown_, size->first);
    }
  }
  return outgrown;
}

void BlockCache::GiveBack(Blocks& blocks) {
  for (const auto& [address, block] : blocks) {
    // A wait fails only when the context is dead, and then nothing runs.
    uses_->WaitUntilIdle(address).IgnoreError();
    uses_->RemoveBlock(block.memory);
  }
  blocks.clear();
}

}  // namespace graphlease::plugin
