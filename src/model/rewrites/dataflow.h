// Who writes and who reads each buffer, kept true while a rewrite edits steps.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_DATAFLOW_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_DATAFLOW_H_

#include <cstdint>
#include <map>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"

namespace graphlease::model {

class Dataflow {
 public:
  // Steps keep their indices until the destructor puts the edits in order.
  explicit Dataflow(Draft& draft);
  ~Dataflow();
  Dataflow(const Dataflow&) = delete;
  Dataflow& operator=(const Dataflow&) = delete;

  Draft& draft() const { return draft_; }
  // Of the steps that there were to begin with.
  int size() const { return size_; }

  // Null if `index` is -1, removed or another kind of step. Valid until the
  // next edit.
  template <typename T>
  const T* Get(int index) const {
    return index < 0 || removed_[index]
               ? nullptr
               : std::get_if<T>(&draft_.steps[index].operation);
  }

  // The step whose dense `out` is all of the view's buffer, or -1.
  int ProducerIndex(const View& view) const;
  template <typename T>
  const T* Producer(const View& view) const {
    return Get<T>(ProducerIndex(view));
  }

  // The step that has the only read of the view's buffer, or -1.
  int SoleReader(const View& view) const;

  // Both also remove the steps that this leaves without a reader.
  void Replace(int index, Operation operation);
  void Remove(int index);

  void InsertBefore(int index, Step step);

 private:
  // With a count of one, the sum is the step's index.
  struct Tally {
    int count = 0;
    int64_t index_sum = 0;
  };

  void Count(int index, int change);
  void RemoveUnread(std::vector<BufferId> suspects);
  void Uncount(int index, std::vector<BufferId>& suspects);

  Draft& draft_;
  int size_;
  std::vector<bool> removed_;
  std::vector<Tally> readers_;
  std::vector<Tally> writers_;
  std::multimap<int, int> inserted_before_;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_DATAFLOW_H_
