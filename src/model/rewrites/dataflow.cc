#include "src/model/rewrites/dataflow.h"

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"

namespace graphlease::model {

Dataflow::Dataflow(Draft& draft)
    : draft_(draft),
      size_(static_cast<int>(draft.steps.size())),
      removed_(size_) {
  for (int index = 0; index < size_; ++index) Count(index, 1);
}

// In place: a destructor must not fail, and a second copy of a deep model's
// steps would not fit the cache.
Dataflow::~Dataflow() {
  std::vector<Step>& steps = draft_.steps;
  int kept = 0;
  for (int index = 0; index < size_; ++index) {
    if (!removed_[index] && kept++ != index)
      steps[kept - 1] = std::move(steps[index]);
  }
  std::erase_if(inserted_before_, [this](const auto& entry) -> bool {
    return removed_[entry.second];
  });
  const int count = kept + static_cast<int>(inserted_before_.size());
  // Inserted steps wait in the spare capacity, while the others make room.
  for (const auto& [before, index] : inserted_before_)
    steps.push_back(std::move(steps[index]));
  size_t waiting = steps.size();
  int to = count;
  int index = size_;
  for (auto entry = inserted_before_.rbegin(); to > kept; ++entry) {
    for (; index > entry->first; --index) {
      if (!removed_[index - 1]) steps[--to] = std::move(steps[--kept]);
    }
    steps[--to] = std::move(steps[--waiting]);
  }
  steps.erase(steps.begin() + count, steps.end());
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
  const size_t needed = size_ + 2 * (inserted_before_.size() + 1);
  if (draft_.steps.capacity() < needed) draft_.steps.reserve(2 * needed);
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
