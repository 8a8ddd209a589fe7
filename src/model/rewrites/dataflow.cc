#include "src/model/rewrites/dataflow.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "src/model/draft.h"
#include "src/model/plan.h"
#include "src/model/step.h"
#include "src/model/view.h"

namespace graphlease::model {

Dataflow::Dataflow(Draft& draft)
    : draft_(draft),
      size_(static_cast<int>(draft.steps.size())),
      removed_(size_) {
  for (int index = 0; index < size_; ++index) Count(index, 1);
}

// In place, since a second copy of a deep model's steps would not fit the
// cache.
Dataflow::~Dataflow() {
  std::vector<Step>& steps = draft_.steps;
  std::vector<Step> added(std::make_move_iterator(steps.begin() + size_),
                          std::make_move_iterator(steps.end()));
  // First all steps make room for those inserted before them.
  std::vector<bool> removed(steps.size());
  int from = size_;
  size_t to = steps.size();
  for (auto inserted = inserted_before_.rbegin();
       inserted != inserted_before_.rend(); ++inserted) {
    const auto [before, index] = *inserted;
    while (from > before) {
      steps[--to] = std::move(steps[--from]);
      removed[to] = removed_[from];
    }
    steps[--to] = std::move(added[index - size_]);
    removed[to] = removed_[index];
  }
  std::copy_n(removed_.begin(), from, removed.begin());
  std::erase_if(steps, [&](const Step& step) -> bool {
    return removed[&step - steps.data()];
  });
}

int Dataflow::ProducerIndex(const View& view) const {
  if (view.buffer >= std::ssize(writers_) || writers_[view.buffer].count != 1)
    return -1;
  const int index = static_cast<int>(writers_[view.buffer].index_sum);
  const View& out = *Writes(draft_.steps[index].operation)[0];
  return out.buffer == view.buffer && draft_.IsWhole(out) ? index : -1;
}

int Dataflow::SoleReader(const View& view) const {
  const Tally& tally = readers_[view.buffer];
  return tally.count == 1 ? static_cast<int>(tally.index_sum) : -1;
}

void Dataflow::Replace(int index, Operation operation) {
  std::vector<BufferId> suspects;
  Uncount(index, suspects);
  draft_.steps[index].operation = std::move(operation);
  Count(index, 1);
  RemoveUnread(std::move(suspects));
}

void Dataflow::Remove(int index) {
  std::vector<BufferId> suspects;
  Uncount(index, suspects);
  removed_[index] = true;
  RemoveUnread(std::move(suspects));
}

void Dataflow::InsertBefore(int index, Step step) {
  const int added = static_cast<int>(draft_.steps.size());
  draft_.steps.push_back(std::move(step));
  removed_.push_back(false);
  inserted_before_.emplace(index, added);
  Count(added, 1);
}

void Dataflow::Count(int index, int change) {
  readers_.resize(draft_.buffers.size());
  writers_.resize(draft_.buffers.size());
  const auto update = [=](Tally& tally) {
    tally.count += change;
    tally.index_sum += int64_t{change} * index;
  };
  const Operation& operation = draft_.steps[index].operation;
  for (const View* view : Reads(operation)) update(readers_[view->buffer]);
  for (const View* view : Writes(operation)) update(writers_[view->buffer]);
}

void Dataflow::Uncount(int index, std::vector<BufferId>& suspects) {
  Count(index, -1);
  for (const View* view : Reads(draft_.steps[index].operation))
    suspects.push_back(view->buffer);
}

void Dataflow::RemoveUnread(std::vector<BufferId> suspects) {
  while (!suspects.empty()) {
    const BufferId buffer = suspects.back();
    suspects.pop_back();
    if (readers_[buffer].count > 0 || writers_[buffer].count != 1) continue;
    const int index = static_cast<int>(writers_[buffer].index_sum);
    if (Writes(draft_.steps[index].operation).size() > 1) continue;
    Uncount(index, suspects);
    removed_[index] = true;
  }
}

}  // namespace graphlease::model
