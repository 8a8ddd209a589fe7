#include <cstddef>
#include <string>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "absl/hash/hash.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

template <typename T>
void AppendField(T field, std::string& key) {
  key.append(reinterpret_cast<const char*>(&field), sizeof(field));
}

// Equal for steps that compute the same tensor.
std::string KeyOf(const Operation& operation) {
  std::string key;
  AppendField(operation.index(), key);
  if (const auto* map = std::get_if<Elementwise>(&operation)) {
    AppendField(map->expression.size(), key);
    for (const Instruction& instruction : map->expression) {
      AppendField(instruction.opcode, key);
      AppendField(instruction.type, key);
      AppendField(instruction.operands, key);
      AppendField(instruction.real, key);
      AppendField(instruction.integer, key);
    }
  } else if (const auto* gather = std::get_if<Gather>(&operation)) {
    AppendField(gather->axis, key);
  } else if (const auto* reduce = std::get_if<Reduce>(&operation)) {
    AppendField(reduce->reduction, key);
  } else if (const auto* scatter = std::get_if<Scatter>(&operation)) {
    AppendField(scatter->axis, key);
    AppendField(scatter->reduction.value_or(Reduction::kMean), key);
  }
  View out = *Writes(operation)[0];
  out.buffer = -1;
  AppendKey(out, key);
  for (const View* view : Reads(operation)) AppendKey(*view, key);
  return key;
}

// Equal where keys are, and much cheaper.
size_t DigestOf(const Operation& operation) {
  size_t digest = absl::HashOf(Writes(operation)[0]->count());
  if (const auto* map = std::get_if<Elementwise>(&operation))
    digest = absl::HashOf(digest, map->expression.back().opcode);
  for (const View* view : Reads(operation))
    digest = absl::HashOf(digest, view->buffer, view->offset);
  return digest;
}

// Finds the first of the steps that compute the same tensor. Most are alone
// with their digest, and never need a key.
class Results {
 public:
  explicit Results(const std::vector<Step>& steps) : steps_(steps) {
    by_digest_.reserve(steps.size());
  }

  // If `operation` is the first, it must become the step at `index`.
  BufferId FindOrAdd(const Operation& operation, int index) {
    const auto [entry, is_new] =
        by_digest_.try_emplace(DigestOf(operation), index);
    if (is_new) return Writes(operation)[0]->buffer;
    if (const int first = std::exchange(entry->second, -1); first >= 0)
      ByKey(steps_[first].operation);
    return ByKey(operation);
  }

 private:
  BufferId ByKey(const Operation& operation) {
    return by_key_.try_emplace(KeyOf(operation), Writes(operation)[0]->buffer)
        .first->second;
  }

  const std::vector<Step>& steps_;
  // The step that is alone with it, or -1.
  std::unordered_map<size_t, int> by_digest_;
  std::unordered_map<std::string, BufferId> by_key_;
};

}  // namespace

void ShareCommonSteps(Draft& draft, const PlannerOptions& /*options*/) {
  // For each buffer seen, the first that holds the same elements.
  std::vector<BufferId> original(draft.buffers.size(), -1);
  std::unordered_map<std::string, BufferId> computed_weights;
  Results results(draft.steps);
  int kept = 0;
  for (Step& step : draft.steps) {
    for (View* view : Reads(step.operation)) {
      const BufferId id = view->buffer;
      if (original[id] < 0 && draft.Is(BufferKind::kWeight, *view) &&
          draft.buffers[id].index == kNoValue) {
        original[id] = computed_weights.try_emplace(draft.Recipe(id).key, id)
                           .first->second;
      }
      if (original[id] >= 0) view->buffer = original[id];
    }
    const View& out = *Writes(step.operation)[0];
    // No exporter repeats the heavy kinds.
    if (IsOneOf<Elementwise, Gather, Reduce, Scatter>(step.operation) &&
        draft.Is(BufferKind::kScratch, out) && draft.IsWhole(out)) {
      original[out.buffer] = results.FindOrAdd(step.operation, kept);
      if (original[out.buffer] != out.buffer) continue;
    }
    if (Step& place = draft.steps[kept++]; &place != &step)
      place = std::move(step);
  }
  draft.steps.erase(draft.steps.begin() + kept, draft.steps.end());
}

}  // namespace graphlease::model
