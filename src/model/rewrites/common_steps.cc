#include <string>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

template <typename T>
void AppendField(T field, std::string& key) {
  key.append(reinterpret_cast<const char*>(&field), sizeof(field));
}

// Equal for steps that compute the same tensor. Empty for the heavy kinds,
// which no exporter repeats.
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
  } else {
    return "";
  }
  View out = *Writes(operation)[0];
  out.buffer = -1;
  AppendKey(out, key);
  for (const View* view : Reads(operation)) AppendKey(*view, key);
  return key;
}

}  // namespace

void ShareCommonSteps(Draft& draft, const PlannerOptions& /*options*/) {
  // For each buffer seen, the first that holds the same elements.
  std::vector<BufferId> original(draft.buffers.size(), -1);
  std::unordered_map<std::string, BufferId> computed_weights;
  std::unordered_map<std::string, BufferId> results;
  std::vector<Step> kept;
  kept.reserve(draft.steps.size());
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
    std::string key = KeyOf(step.operation);
    if (!key.empty() && draft.Is(BufferKind::kScratch, out) &&
        draft.IsWhole(out)) {
      original[out.buffer] =
          results.try_emplace(std::move(key), out.buffer).first->second;
      if (original[out.buffer] != out.buffer) continue;
    }
    kept.push_back(std::move(step));
  }
  draft.steps = std::move(kept);
}

}  // namespace graphlease::model
