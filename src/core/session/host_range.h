#ifndef GRAPHLEASE_SRC_CORE_SESSION_HOST_RANGE_H_
#define GRAPHLEASE_SRC_CORE_SESSION_HOST_RANGE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "src/core/cuda/pointers.h"

namespace graphlease::internal {

// Pinned or managed memory that a graph or its body reads. A replay skips the
// body's writes to it, which does no harm while it holds what the body's last
// call left. A word that changed between two calls, and that the body then left
// alone, is the caller's to write, and is watched no longer.
//
// Up to 4 KiB is watched whole. Of more, 64 evenly spaced pieces are.
class HostRange {
 public:
  struct Digest {
    // Of the bytes that are known to be used.
    uint64_t used = 0;
    // Of the others, which may belong to another stream or thread.
    uint64_t guessed = 0;
  };

  // `used_bytes` of the `bytes` are known to be used.
  HostRange(uint64_t address, const cuda::Allocation& allocation, size_t bytes,
            size_t used_bytes);

  // For memory that no node uses. The body has it in order to read it, so every
  // change may matter.
  void AlwaysWatch() { is_always_watched_ = true; }

  bool HasChanged() const;
  void BeforeBody();
  // False if the memory changed during the call, to something new.
  bool AfterBody();
  // Reads every byte, watched or not.
  void AddTo(Digest& digest) const;

  uint64_t address() const { return address_; }
  size_t bytes() const { return bytes_; }
  size_t used_bytes() const { return used_bytes_; }
  bool is_managed() const { return is_managed_; }

 private:
  struct Word {
    size_t offset;
    uint32_t before = 0;
    uint32_t left = 0;
  };

  // The program may have freed it, and passed a new buffer at that address.
  bool IsReadable() const;
  uint32_t WordAt(size_t offset) const;

  uint64_t address_;
  const std::byte* data_;
  size_t bytes_;
  size_t used_bytes_;
  bool is_managed_;
  bool is_always_watched_ = false;
  bool has_left_ = false;
  std::vector<Word> watched_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_HOST_RANGE_H_
