// Counts and fails the calling thread's heap allocations. A program that links
// this has its operator new replaced, in its shared libraries too.

#ifndef GRAPHLEASE_TESTS_SUPPORT_HEAP_H_
#define GRAPHLEASE_TESTS_SUPPORT_HEAP_H_

#include <cstdint>

namespace graphlease::test {

struct HeapUse {
  int64_t allocations = 0;
  // Allocated less freed.
  int64_t live_bytes = 0;
};
HeapUse HeapUseOfThisThread();

// Makes one later allocation throw std::bad_alloc, after `skip` have succeeded.
void FailAllocation(int64_t skip);
// Returns whether that has happened, and calls it off otherwise.
bool ClearAllocationFailure();

// Nothing is counted or failed while `predicate` holds. Set it before any
// thread starts.
void IgnoreHeapWhile(bool (*predicate)());

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_SUPPORT_HEAP_H_
