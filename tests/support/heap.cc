#include "tests/support/heap.h"

#include <malloc.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <utility>

namespace graphlease::test {
namespace {

constinit thread_local HeapUse use;
constinit thread_local int64_t successes_before_failure = -1;
constinit thread_local bool has_failed = false;
constinit bool (*is_ignored)() = nullptr;

bool IsWatched() { return is_ignored == nullptr || !is_ignored(); }

void* Allocate(size_t bytes, size_t alignment) {
  const bool watched = IsWatched();
  if (watched && successes_before_failure >= 0 &&
      successes_before_failure-- == 0) {
    has_failed = true;
    throw std::bad_alloc();
  }
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)),
                     std::max<size_t>(bytes, 1)) != 0) {
    throw std::bad_alloc();
  }
  if (watched) {
    ++use.allocations;
    use.live_bytes += static_cast<int64_t>(malloc_usable_size(memory));
  }
  return memory;
}

void Free(void* memory) {
  if (IsWatched()) {
    use.live_bytes -= static_cast<int64_t>(malloc_usable_size(memory));
  }
  std::free(memory);
}

}  // namespace

HeapUse HeapUseOfThisThread() { return use; }

void FailAllocation(int64_t skip) { successes_before_failure = skip; }

bool ClearAllocationFailure() {
  successes_before_failure = -1;
  return std::exchange(has_failed, false);
}

void IgnoreHeapWhile(bool (*predicate)()) { is_ignored = predicate; }

}  // namespace graphlease::test

// The array and non-throwing forms call these.
void* operator new(size_t bytes) {
  return graphlease::test::Allocate(bytes, 1);
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  return graphlease::test::Allocate(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* memory) noexcept { graphlease::test::Free(memory); }
void operator delete(void* memory, size_t) noexcept {
  graphlease::test::Free(memory);
}
void operator delete(void* memory, std::align_val_t) noexcept {
  graphlease::test::Free(memory);
}
void operator delete(void* memory, size_t, std::align_val_t) noexcept {
  graphlease::test::Free(memory);
}
