#include "src/core/session/host_range.h"

#include <algorithm>

namespace graphlease::internal {
namespace {

constexpr size_t kWordBytes = sizeof(uint32_t);
constexpr size_t kPieces = 64;
constexpr size_t kPieceBytes = 64;

}  // namespace

HostRange::HostRange(uint64_t address, const cuda::Allocation& allocation,
                     size_t bytes, size_t used_bytes)
    : address_(address),
      data_(allocation.on_host),
      bytes_(std::min(bytes, allocation.bytes_left)),
      used_bytes_(used_bytes),
      is_managed_(allocation.is_managed) {
  const size_t stride =
      std::max(kPieceBytes,
               (bytes_ / kPieces + kWordBytes - 1) / kWordBytes * kWordBytes);
  for (size_t first = 0; first < bytes_; first += stride) {
    for (size_t at = first; at < std::min(first + kPieceBytes, bytes_);
         at += kWordBytes)
      watched_.push_back({at});
  }
}

bool HostRange::IsReadable() const {
  const cuda::Allocation now = cuda::AllocationAt(address_);
  return now.on_host == data_ && now.bytes_left >= bytes_ &&
         now.is_managed == is_managed_;
}

// The GPU or another thread may be writing. Either answer is then right.
[[gnu::no_sanitize_thread]] uint32_t HostRange::WordAt(size_t offset) const {
  using Unaligned [[gnu::may_alias, gnu::aligned(1)]] = uint32_t;
  if (offset + kWordBytes <= bytes_)
    return *reinterpret_cast<const Unaligned*>(data_ + offset);
  uint32_t word = 0;
  for (; offset < bytes_; ++offset)
    word = word << 8 | static_cast<uint8_t>(data_[offset]);
  return word;
}

bool HostRange::HasChanged() const {
  if (watched_.empty()) return false;
  const bool is_readable = IsReadable();
  return std::ranges::any_of(watched_, [&](const Word& word) {
    return (is_readable ? WordAt(word.offset) : 0) != word.left;
  });
}

void HostRange::BeforeBody() {
  const bool is_readable = IsReadable();
  for (Word& word : watched_)
    word.before = is_readable ? WordAt(word.offset) : 0;
}

bool HostRange::AfterBody() {
  const bool is_readable = IsReadable();
  bool settled = true;
  size_t kept = 0;
  for (Word word : watched_) {
    const uint32_t after = is_readable ? WordAt(word.offset) : 0;
    const bool is_as_left = has_left_ && after == word.left;
    if (after != word.before) {
      settled &= is_as_left;
    } else if (has_left_ && !is_as_left && !is_always_watched_) {
      continue;
    }
    word.left = after;
    watched_[kept++] = word;
  }
  watched_.resize(kept);
  has_left_ = true;
  return settled;
}

void HostRange::AddTo(Digest& digest) const {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  if (!IsReadable()) return;
  for (size_t at = 0; at < bytes_; at += kWordBytes) {
    uint64_t& part = at < used_bytes_ ? digest.used : digest.guessed;
    part = part * kOddMultiplier + WordAt(at);
  }
}

}  // namespace graphlease::internal
