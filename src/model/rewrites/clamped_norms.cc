// Exporters write any() and the choice of a bound in several ways, so those
// steps are not matched but evaluated: once without an infinity, and once with.

#include "src/model/rewrites/clamped_norms.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <variant>

#include "src/model/host/arithmetic.h"
#include "src/model/ir/number.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"
#include "src/tensor/reduction.h"
#include "src/tensor/steps/clamp_limits.h"

namespace graphlease::model {
namespace {

constexpr DataType kHalf = DataType::kFloat16;
constexpr DataType kFloat = DataType::kFloat32;

// One instruction of a step.
struct Place {
  const Instruction& instruction() const { return step->expression[index]; }
  Opcode opcode() const { return instruction().opcode; }
  Place operand(int i) const { return {step, instruction().operands[i]}; }
  const View& input() const { return step->inputs[instruction().operands[0]]; }

  const Elementwise* step;
  size_t index;
};

Place ResultOf(const Elementwise& step) {
  return {&step, step.expression.size() - 1};
}

bool HoldsHalves(Place place) {
  const DataType type = place.instruction().type;
  return type == kHalf || type == kFloat;
}

// Looks through the casts that leave float16 values as they are.
Place BeforeCasts(Place place) {
  while (place.opcode() == Opcode::kCast && HoldsHalves(place))
    place = place.operand(0);
  return place;
}

bool IsElementOf(Place place, const View& x) {
  place = BeforeCasts(place);
  return place.opcode() == Opcode::kInput && HoldsHalves(place) &&
         SameElements(place.input(), x);
}

// Whether it gives one for each infinity of `x`, and else zero.
bool MarksInfinities(const Elementwise& step, const View& x) {
  Place test = ResultOf(step);
  while (test.opcode() == Opcode::kCast) test = test.operand(0);
  if (test.opcode() != Opcode::kEqual) return false;
  const Place magnitude = BeforeCasts(test.operand(0));
  const Instruction& limit = test.operand(1).instruction();
  return magnitude.opcode() == Opcode::kAbs &&
         IsElementOf(magnitude.operand(0), x) &&
         limit.opcode == Opcode::kConstant &&
         limit.real == std::numeric_limits<double>::infinity();
}

// A scalar that depends on nothing but the infinities in a tensor.
struct Scalar {
  bool IsZero() const {
    return std::ranges::all_of(cases, [](const Number& number) {
      return number.real == 0 && number.integer == 0;
    });
  }

  // Without an infinity, and with one.
  std::array<Number, 2> cases;
  // It counts them, so the second case stands for any positive number.
  bool is_count = false;
};

bool HoldsCounts(DataType type) { return !IsFloat(type) && SizeOf(type) >= 4; }

std::optional<Scalar> Converted(std::optional<Scalar> scalar, DataType from,
                                DataType to) {
  if (!scalar.has_value()) return std::nullopt;
  if (to == DataType::kBool) scalar->is_count = false;
  if (scalar->is_count && !HoldsCounts(to)) return std::nullopt;
  for (Number& number : scalar->cases) number = Convert(number, from, to);
  return scalar;
}

class ScalarEvaluator {
 public:
  ScalarEvaluator(const Dataflow& flow, const View& x) : flow_(flow), x_(x) {}

  std::optional<Scalar> At(Place place) {
    if (--visits_left_ < 0) return std::nullopt;
    const Instruction& instruction = place.instruction();
    const DataType type = instruction.type;
    switch (instruction.opcode) {
      case Opcode::kConstant: {
        const Number number = {instruction.real, instruction.integer};
        return Scalar{{number, number}};
      }
      case Opcode::kInput:
        // A load does not round to 16 bits.
        return Converted(Of(place.input()), place.input().type,
                         IsComputeFloat(type) ? kFloat : type);
      case Opcode::kCast:
        return Converted(At(place.operand(0)),
                         place.operand(0).instruction().type, type);
      case Opcode::kSelect:
        return Selected(place);
      case Opcode::kNeg:
      case Opcode::kNot:
      case Opcode::kEqual:
      case Opcode::kLess:
      case Opcode::kLessOrEqual:
        return Applied(place);
      default:
        return std::nullopt;
    }
  }

 private:
  std::optional<Scalar> Of(const View& view) {
    if (flow_.draft().buffers[view.buffer].count != 1) return std::nullopt;
    if (const auto* step = flow_.Producer<Elementwise>(view)) {
      return Converted(At(ResultOf(*step)), step->expression.back().type,
                       view.type);
    }
    const auto* reduce = flow_.Producer<Reduce>(view);
    if (reduce == nullptr || !flow_.draft().IsWhole(reduce->in))
      return std::nullopt;
    const auto* marks = flow_.Producer<Elementwise>(reduce->in);
    const bool counts = reduce->reduction == Reduction::kSum &&
                        HoldsCounts(view.type) &&
                        std::in_range<int32_t>(x_.count());
    if (marks == nullptr || !MarksInfinities(*marks, x_) ||
        (!counts && reduce->reduction != Reduction::kMax))
      return std::nullopt;
    return Scalar{
        {Number(), Convert({.integer = 1}, DataType::kBool, view.type)},
        counts};
  }

  std::optional<Scalar> Selected(Place place) {
    const std::optional<Scalar> condition = At(place.operand(0));
    const std::optional<Scalar> yes = At(place.operand(1));
    const std::optional<Scalar> no = At(place.operand(2));
    if (!condition || !yes || !no || yes->is_count || no->is_count)
      return std::nullopt;
    Scalar result;
    for (size_t i = 0; i < result.cases.size(); ++i)
      result.cases[i] = (condition->cases[i].integer != 0 ? yes : no)->cases[i];
    return result;
  }

  std::optional<Scalar> Applied(Place place) {
    const std::optional<Scalar> a = At(place.operand(0));
    const std::optional<Scalar> b =
        OperandCount(place.opcode()) == 2 ? At(place.operand(1)) : a;
    // All counts above zero compare alike only with zero.
    if (!a || !b || (a->is_count && !b->IsZero()) ||
        (b->is_count && !a->IsZero()))
      return std::nullopt;
    Scalar result;
    for (size_t i = 0; i < result.cases.size(); ++i) {
      result.cases[i] =
          Apply(place.opcode(), place.operand(0).instruction().type,
                a->cases[i], b->cases[i]);
    }
    return result;
  }

  const Dataflow& flow_;
  const View& x_;
  int visits_left_ = 64;
};

// The clamp of `x` that the step is. Rounding a bound rounds the result alike.
std::optional<Clamp> ClampOf(const Dataflow& flow, const Elementwise& step,
                             const View& x) {
  Clamp clamp;
  Place place = ResultOf(step);
  for (int side = 0; side < 2; ++side) {
    place = BeforeCasts(place);
    const bool is_low = place.opcode() == Opcode::kMax;
    if ((!is_low && place.opcode() != Opcode::kMin) || !HoldsHalves(place))
      return std::nullopt;
    int rest = 0;
    std::optional<Scalar> bound = ScalarEvaluator(flow, x).At(place.operand(1));
    if (!bound.has_value())
      bound = ScalarEvaluator(flow, x).At(place.operand(rest++));
    bound = Converted(bound, kFloat, kHalf);
    if (!bound.has_value()) return std::nullopt;
    const auto member = is_low ? &Clamp::Bounds::low : &Clamp::Bounds::high;
    clamp.usual.*member = static_cast<float>(bound->cases[0].real);
    clamp.after_overflow.*member = static_cast<float>(bound->cases[1].real);
    place = place.operand(rest);
  }
  for (const auto& [low, high] : {clamp.usual, clamp.after_overflow}) {
    if (!(low < 0 && high > 0)) return std::nullopt;
  }
  return IsElementOf(place, x) ? std::optional(clamp) : std::nullopt;
}

// Others read the clamped values too, so the norm takes the clamp's place.
void MoveClamp(Dataflow& flow, int index) {
  const Draft& draft = flow.draft();
  const Norm& found = *flow.Get<Norm>(index);
  const View& clamped = found.addends[0].values;
  const auto* step = flow.Producer<Elementwise>(clamped);
  if (step == nullptr || found.sum.has_value() || !draft.IsWhole(clamped))
    return;
  const auto x = std::ranges::find_if(step->inputs, IsDense);
  if (x == step->inputs.end()) return;
  Norm norm = found;
  norm.sum = clamped;
  norm.addends[0].values = Reshape(*x, clamped.dims).value();
  if (!MayClamp(norm)) return;
  // The kernel reports no overflow.
  for (const View* view : {&clamped, &found.out}) {
    if (draft.buffers[view->buffer].narrowed) return;
  }
  for (const std::optional<View>& parameter : {norm.scale, norm.shift}) {
    // One that a step computes might not be ready there.
    if (parameter.has_value() && draft.Is(BufferKind::kScratch, *parameter))
      return;
  }
  const std::optional<Clamp> clamp = ClampOf(flow, *step, *x);
  if (!clamp.has_value()) return;
  norm.clamp = *clamp;
  flow.Replace(flow.ProducerIndex(clamped), std::move(norm));
  flow.Remove(index);
}

}  // namespace

void FuseClamps(Draft& draft, const PlannerOptions& /*options*/) {
  const auto takes_a_minimum = [](const Step& step) {
    const auto* map = std::get_if<Elementwise>(&step.operation);
    return map != nullptr && map->out.type == kHalf &&
           std::ranges::count(map->expression, Opcode::kMin,
                              &Instruction::opcode) > 0;
  };
  if (std::ranges::none_of(draft.steps, takes_a_minimum)) return;
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    if (flow.Get<Norm>(index) != nullptr) MoveClamp(flow, index);
  }
}

}  // namespace graphlease::model
