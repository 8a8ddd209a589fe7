#include "tests/support/heap.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

namespace graphlease::sim {
// Null in a program that runs on the GPU.
[[gnu::weak]] bool InsideSimulator();
}  // namespace graphlease::sim

namespace graphlease::test {
namespace {

constexpr size_t kMaxTrackedBlocks = 4096;

constinit thread_local int64_t allocations_to_skip = -1;
constinit thread_local bool tracking = false;
constinit thread_local HeapUse use;

constinit std::mutex blocks_mutex;
constinit void* blocks[kMaxTrackedBlocks] = {};
constinit std::atomic<size_t> block_count = 0;

bool IsOurs() {
  return sim::InsideSimulator == nullptr || !sim::InsideSimulator();
}

void* Allocate(size_t bytes) {
  const bool is_ours = IsOurs();
  if (is_ours && allocations_to_skip >= 0 && allocations_to_skip-- == 0) {
    return nullptr;
  }
  void* const block = std::malloc(std::max<size_t>(bytes, 1));
  if (is_ours) {
    ++use.allocations;
    use.live_bytes += static_cast<int64_t>(malloc_usable_size(block));
  }
  if (is_ours && tracking) {
    const std::lock_guard lock(blocks_mutex);
    if (block_count < kMaxTrackedBlocks) blocks[block_count++] = block;
  }
  return block;
}

void Free(void* block) {
  const bool is_ours = IsOurs();
  if (is_ours)
    use.live_bytes -= static_cast<int64_t>(malloc_usable_size(block));
  if (is_ours && block_count > 0) {
    const std::lock_guard lock(blocks_mutex);
    for (size_t i = block_count; i-- > 0;) {
      if (blocks[i] != block) continue;
      blocks[i] = blocks[--block_count];
      break;
    }
  }
  std::free(block);
}

}  // namespace

HeapUse HeapUseOfThisThread() { return use; }

void FailAllocation(int64_t skip) { allocations_to_skip = skip; }

int64_t StopFailingAllocations() {
  return std::exchange(allocations_to_skip, -1);
}

BlockTracker::BlockTracker() { tracking = true; }

BlockTracker::~BlockTracker() {
  tracking = false;
  const std::lock_guard lock(blocks_mutex);
  // Or LeakSanitizer would take them for reachable.
  std::fill_n(blocks, block_count.exchange(0), nullptr);
}

size_t BlockTracker::live_blocks() const { return block_count; }

}  // namespace graphlease::test

// Under a sanitizer, no form forwards to another by default.
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  return graphlease::test::Allocate(bytes);
}
void* operator new(size_t bytes) {
  if (void* const block = graphlease::test::Allocate(bytes)) return block;
  throw std::bad_alloc();
}
void* operator new[](size_t bytes) { return operator new(bytes); }
void* operator new[](size_t bytes, const std::nothrow_t& tag) noexcept {
  return operator new(bytes, tag);
}
void operator delete(void* block) noexcept { graphlease::test::Free(block); }
void operator delete(void* block, size_t) noexcept { operator delete(block); }
void operator delete[](void* block) noexcept { operator delete(block); }
void operator delete[](void* block, size_t) noexcept { operator delete(block); }
