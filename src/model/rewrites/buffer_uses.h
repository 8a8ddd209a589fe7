// All uses of each buffer, for patterns with several writers or reads of one.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_BUFFER_USES_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_BUFFER_USES_H_

#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/view.h"

namespace graphlease::model {

// Unlike a Dataflow, it describes the draft as it was when this was made.
class BufferUses {
 public:
  explicit BufferUses(const Draft& draft);

  // Step indices in order, each as often as that step has such a view.
  std::span<const int> Writers(const View& view) const {
    return uses_[view.buffer].writers;
  }
  std::span<const int> Readers(const View& view) const {
    return uses_[view.buffer].readers;
  }

  bool IsReadOnlyBy(const View& view, int index) const {
    const std::span<const int> readers = Readers(view);
    return !readers.empty() && readers.front() == index &&
           readers.back() == index;
  }

 private:
  struct Uses {
    absl::InlinedVector<int, 4> writers;
    absl::InlinedVector<int, 4> readers;
  };

  std::vector<Uses> uses_;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_BUFFER_USES_H_
