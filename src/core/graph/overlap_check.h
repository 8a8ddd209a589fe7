#ifndef GRAPHLEASE_SRC_CORE_GRAPH_OVERLAP_CHECK_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_OVERLAP_CHECK_H_

#include <vector>

#include "absl/status/status.h"
#include "src/core/graph/patch_site.h"

namespace graphlease::internal {

// Refuses a staged buffer that overlaps another binding, unless both are only
// read: its copy would not see, or would undo, writes through the other.
// Checking all of n bindings takes n log n steps.
class OverlapCheck {
 public:
  // `bindings` must outlive the calls of Check().
  void Begin(Bindings bindings);
  absl::Status Check(int staged_slot);

  // After this, nothing is allocated for up to `count` bindings.
  void Reserve(size_t count);

 private:
  void FindConflicts();

  Bindings bindings_;
  int checks_ = 0;
  std::vector<const Binding*> by_address_;
  // By slot.
  std::vector<bool> in_conflict_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_OVERLAP_CHECK_H_
