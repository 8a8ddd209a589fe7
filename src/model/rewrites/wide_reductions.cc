// Keeps in float32 what an elementwise step passes to a sum, and that sum.
// Whatever could compare such a value with its rounded self reads the rounded
// one.

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/rewrites/buffer_uses.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;

bool SumsHalves(const Step& step) {
  const auto* reduce = std::get_if<Reduce>(&step.operation);
  if (reduce != nullptr && (reduce->reduction == Reduction::kMax ||
                            reduce->reduction == Reduction::kMin))
    return false;
  if (!IsOneOf<Reduce, Scan>(step.operation)) return false;
  const DataType type = Reads(step.operation)[0]->type;
  return IsFloat(type) && SizeOf(type) == 2;
}

// Whether its store drops digits, other than for a Cast of the model's.
bool RoundsOnStore(const Elementwise& step) {
  return !IsCopy(step) && step.expression.back().type == step.out.type;
}

bool MayUseAWideSum(const Step& step) {
  const auto* map = std::get_if<Elementwise>(&step.operation);
  return map != nullptr &&
         std::ranges::none_of(map->expression, [](const Instruction& each) {
           return each.opcode == Opcode::kEqual ||
                  each.opcode == Opcode::kLess ||
                  each.opcode == Opcode::kLessOrEqual;
         });
}

class Widener {
 public:
  explicit Widener(Draft& draft)
      : draft_(draft),
        uses_(draft),
        twins_(draft.buffers.size(), -1),
        is_sum_(draft.buffers.size()) {}

  std::vector<Step> Run() && {
    std::vector<bool> feeds_reduction(draft_.buffers.size());
    for (const Step& step : draft_.steps) {
      if (SumsHalves(step))
        feeds_reduction[Reads(step.operation)[0]->buffer] = true;
    }
    for (Step step : draft_.steps) {
      auto* map = std::get_if<Elementwise>(&step.operation);
      View& out = *Writes(step.operation)[0];
      bool widens = false;
      if (map != nullptr) {
        if (MayUseAWideSum(step)) ReadWideSums(*map);
        widens = feeds_reduction[out.buffer] && RoundsOnStore(*map) &&
                 uses_.Writers(out).size() == 1 && draft_.IsWhole(out);
      } else if (SumsHalves(step)) {
        widens = ReadTwin(*Reads(step.operation)[0]);
      }
      if (widens) {
        WriteTwin(std::move(step));
      } else {
        steps_.push_back(std::move(step));
      }
    }
    return std::move(steps_);
  }

 private:
  bool ReadTwin(View& view) const {
    if (twins_[view.buffer] < 0) return false;
    view.buffer = twins_[view.buffer];
    view.type = kWide;
    return true;
  }

  void ReadWideSums(Elementwise& step) const {
    for (int input = 0; input < std::ssize(step.inputs); ++input) {
      const DataType type = step.inputs[input].type;
      if (!is_sum_[step.inputs[input].buffer] || !ReadTwin(step.inputs[input]))
        continue;
      for (Instruction& load : step.expression) {
        if (load.opcode == Opcode::kInput && load.operands[0] == input &&
            load.type == type)
          load.type = kWide;
      }
    }
  }

  // Other kinds of readers get the 16 bits from a copy.
  void WriteTwin(Step step) {
    View& out = *Writes(step.operation)[0];
    const View narrow = draft_.Whole(out.buffer);
    const View wide = draft_.AddScratch(kWide, narrow.dims);
    twins_[out.buffer] = wide.buffer;
    const bool is_sum = !std::holds_alternative<Elementwise>(step.operation);
    is_sum_[out.buffer] = is_sum;
    ReadTwin(out);
    steps_.push_back(std::move(step));
    if (!std::ranges::all_of(uses_.Readers(narrow), [&](int index) {
          const Step& reader = draft_.steps[index];
          return SumsHalves(reader) || (is_sum && MayUseAWideSum(reader));
        }))
      steps_.push_back({steps_.back().name, MakeCopy(wide, narrow)});
  }

  Draft& draft_;
  const BufferUses uses_;
  std::vector<BufferId> twins_;  // By buffer: its float32 twin, or -1.
  std::vector<bool> is_sum_;     // By buffer.
  std::vector<Step> steps_;
};

}  // namespace

void WidenReductions(Draft& draft, const PlannerOptions& /*options*/) {
  if (std::ranges::any_of(draft.steps, SumsHalves))
    draft.steps = Widener(draft).Run();
}

}  // namespace graphlease::model
