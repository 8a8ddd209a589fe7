#ifndef GRAPHLEASE_SRC_CORE_SESSION_HOST_RANGE_H_
#define GRAPHLEASE_SRC_CORE_SESSION_HOST_RANGE_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "src/core/cuda/pointers.h"

namespace graphlease::internal {

// Pinned or managed memory that a graph reads. A replay skips the body's writes
// to it, which does no harm while it holds what the body's last call left. A
// cell that changed between two calls, and that the body then left alone, is
// the caller's to write, and is watched no longer.
//
// Up to 4 KiB is watched whole. Of more, 64 evenly spaced pieces are.
class HostRange {
 public:
  HostRange(uint64_t address, const cuda::Allocation& allocation, size_t bytes);

  bool HasChanged() const;
  void BeforeBody();
  // False if the memory changed during the call, to something new.
  bool AfterBody();
  uint64_t WholeDigest() const;

  uint64_t address() const { return address_; }
  size_t bytes() const { return bytes_; }
  bool is_managed() const { return is_managed_; }

 private:
  static constexpr size_t kCells = 64;
  using Digests = std::array<uint64_t, kCells>;

  // The program may have freed it, and passed a new buffer at that address.
  bool IsReadable() const;
  uint64_t DigestOf(size_t cell) const;
  Digests Read() const;

  uint64_t address_;
  const std::byte* data_;
  size_t bytes_;
  size_t stride_;
  bool is_managed_;
  // A bit for each cell.
  uint64_t watched_;
  bool has_left_ = false;
  Digests left_ = {};
  Digests before_ = {};
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_HOST_RANGE_H_
