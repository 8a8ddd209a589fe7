#include "src/core/session/host_range.h"

#include <algorithm>
#include <bit>

namespace graphlease::internal {
namespace {

constexpr size_t kWordBytes = sizeof(uint32_t);
constexpr size_t kMaxCellBytes = 64;

// The GPU or another thread may be writing. Either answer is then right.
[[gnu::no_sanitize_thread]] uint64_t Digest(const std::byte* data,
                                            size_t bytes) {
  using Word [[gnu::may_alias, gnu::aligned(1)]] = uint32_t;
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  uint64_t digest = 0;
  size_t at = 0;
  for (; at + kWordBytes <= bytes; at += kWordBytes)
    digest =
        digest * kOddMultiplier + *reinterpret_cast<const Word*>(data + at);
  for (; at < bytes; ++at)
    digest = digest * kOddMultiplier + static_cast<uint8_t>(data[at]);
  return digest;
}

}  // namespace

HostRange::HostRange(uint64_t address, const cuda::Allocation& allocation,
                     size_t bytes)
    : address_(address),
      data_(allocation.on_host),
      bytes_(std::min(bytes, allocation.bytes_left)),
      stride_((std::max<size_t>(bytes_, 1) - 1) / (kCells * kWordBytes) *
                  kWordBytes +
              kWordBytes),
      is_managed_(allocation.is_managed) {
  const size_t cells = (bytes_ + stride_ - 1) / stride_;
  watched_ = cells == kCells ? ~uint64_t{0} : (uint64_t{1} << cells) - 1;
}

bool HostRange::IsReadable() const {
  const cuda::Allocation now = cuda::AllocationAt(address_);
  return now.on_host == data_ && now.bytes_left >= bytes_ &&
         now.is_managed == is_managed_;
}

uint64_t HostRange::DigestOf(size_t cell) const {
  const size_t first = cell * stride_;
  return Digest(data_ + first,
                std::min({stride_, kMaxCellBytes, bytes_ - first}));
}

HostRange::Digests HostRange::Read() const {
  Digests digests = {};
  if (!IsReadable()) return digests;
  for (uint64_t rest = watched_; rest != 0; rest &= rest - 1)
    digests[std::countr_zero(rest)] = DigestOf(std::countr_zero(rest));
  return digests;
}

bool HostRange::HasChanged() const { return watched_ != 0 && Read() != left_; }

void HostRange::BeforeBody() { before_ = Read(); }

bool HostRange::AfterBody() {
  Digests after = Read();
  bool settled = true;
  for (size_t cell = 0; cell < kCells; ++cell) {
    const bool is_as_left = has_left_ && after[cell] == left_[cell];
    if (after[cell] != before_[cell]) {
      settled &= is_as_left;
    } else if (has_left_ && !is_as_left) {
      watched_ &= ~(uint64_t{1} << cell);
      after[cell] = 0;
    }
  }
  left_ = after;
  has_left_ = true;
  return settled;
}

uint64_t HostRange::WholeDigest() const {
  return IsReadable() ? Digest(data_, bytes_) : 0;
}

}  // namespace graphlease::internal
