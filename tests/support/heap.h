// Follows and fails operator new, which linking this replaces. The simulator's
// own allocations are left alone.

#ifndef GRAPHLEASE_TESTS_SUPPORT_HEAP_H_
#define GRAPHLEASE_TESTS_SUPPORT_HEAP_H_

#include <cstddef>
#include <cstdint>

namespace graphlease::test {

struct HeapUse {
  int64_t allocations = 0;
  // Allocated less freed.
  int64_t live_bytes = 0;
};
HeapUse HeapUseOfThisThread();

// Makes this thread's allocation after the next `skip` throw std::bad_alloc.
void FailAllocation(int64_t skip);
// Cancels that. Returns how many were still to be skipped, or a negative number
// if the failure has happened.
int64_t StopFailingAllocations();

// Follows what this thread allocates during its life. One at a time.
class BlockTracker {
 public:
  BlockTracker();
  BlockTracker(const BlockTracker&) = delete;
  BlockTracker& operator=(const BlockTracker&) = delete;
  ~BlockTracker();

  // Not freed since by any thread, whether or not anything points to them.
  size_t live_blocks() const;
};

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_SUPPORT_HEAP_H_
