#include "tests/core/sim/machine/block_pool.h"

#include <algorithm>
#include <iterator>
#include <new>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(block, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(block, bytes)
#endif

namespace graphlease::sim {
namespace {

constexpr std::align_val_t kAlignment{256};
// Few and small, so that tests of the heap's level do not see them.
constexpr size_t kMaxSpares = 8;
constexpr size_t kMaxSpareBytes = 256;

}  // namespace

BlockPool::BlockPool() { spares_.reserve(kMaxSpares); }

BlockPool::~BlockPool() {
  for (const Spare& spare : spares_) ::operator delete(spare.block, kAlignment);
}

void* BlockPool::Take(int device, size_t bytes) {
  const auto found =
      std::find_if(spares_.rbegin(), spares_.rend(), [&](const Spare& spare) {
        return spare.device == device && spare.bytes == bytes;
      });
  if (found == spares_.rend()) return ::operator new(bytes, kAlignment);
  void* const block = found->block;
  spares_.erase(std::next(found).base());
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  return block;
}

void BlockPool::GiveBack(void* block, int device, size_t bytes) {
  if (bytes > kMaxSpareBytes) return ::operator delete(block, kAlignment);
  if (spares_.size() == kMaxSpares) {
    ::operator delete(spares_.front().block, kAlignment);
    spares_.erase(spares_.begin());
  }
  ASAN_POISON_MEMORY_REGION(block, bytes);
  spares_.push_back({block, device, bytes});
}

}  // namespace graphlease::sim
