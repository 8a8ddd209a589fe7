// Exporters write the phase of a Fourier bin as
//   a = atan(imaginary / real)
//   real < 0 ? (imaginary > 0 ? a + pi : a - pi) : a
// That is atan2 unless `imaginary` is exactly zero, as it is in the first bin
// of every real signal. Those cases get atan2's values, which models are
// trained on.

#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// Looks through the few casts, copies and gathers that pick out a part.
bool IsOfSpectrum(const Dataflow& flow, const Operand& operand) {
  constexpr int kMaxMoves = 8;
  const View* view = operand.view ? &*operand.view : nullptr;
  for (int i = 0; view != nullptr && i < kMaxMoves; ++i) {
    if (flow.Producer<Fourier>(*view) != nullptr) return true;
    const auto* copy = flow.Producer<Elementwise>(*view);
    const auto* gather = flow.Producer<Gather>(*view);
    view = copy != nullptr && IsCopy(*copy) ? &copy->inputs[0]
           : gather != nullptr              ? &gather->data
                                            : nullptr;
  }
  return false;
}

struct Bin {
  View imaginary;
  View real;
};

std::optional<Bin> MatchAngle(const Dataflow& flow, const Operand& operand) {
  const auto angle = Trace(flow, operand, Opcode::kAtan);
  if (!angle.has_value()) return std::nullopt;
  const auto slope = Trace(flow, angle->operands[0], Opcode::kDiv);
  if (!slope.has_value()) return std::nullopt;
  const auto& [imaginary, real, unused] = slope->operands;
  if (!IsOfSpectrum(flow, imaginary) || !IsOfSpectrum(flow, real))
    return std::nullopt;
  return Bin{*imaginary.view, *real.view};
}

// imaginary >= 0 ? a + pi : a - pi, if `out` is the same with > for >=.
std::optional<Elementwise> HalfTurn(const Dataflow& flow, const View& out) {
  using enum Opcode;
  const auto choice = Trace(flow, {out}, kSelect);
  if (!choice.has_value()) return std::nullopt;
  const auto& [condition, upper, lower] = choice->operands;
  const auto test = Trace(flow, condition, kLess);
  const auto sum = Trace(flow, upper, kAdd);
  if (!test || !sum || !lower.view || test->operands[0].constant != 0 ||
      !test->operands[1].view)
    return std::nullopt;
  const std::optional<Bin> bin = MatchAngle(flow, sum->operands[0]);
  if (!bin || !SameElements(bin->imaginary, *test->operands[1].view))
    return std::nullopt;
  return Elementwise{{bin->imaginary, *upper.view, *lower.view},
                     {{kInput, out.type, {0}},
                      {kInput, out.type, {1}},
                      {kInput, out.type, {2}},
                      {kConstant, out.type},
                      {kLessOrEqual, DataType::kBool, {3, 0}},
                      {kSelect, out.type, {4, 1, 2}}},
                     out};
}

// imaginary == 0 && real == 0 ? 0 : atan(imaginary / real)
Elementwise Angle(const Bin& bin, const View& out) {
  using enum Opcode;
  constexpr DataType kBool = DataType::kBool;
  return {{bin.imaginary, bin.real},
          {{kInput, out.type, {0}},
           {kInput, out.type, {1}},
           {kConstant, out.type},
           {kEqual, kBool, {0, 2}},
           {kEqual, kBool, {1, 2}},
           {kAnd, kBool, {3, 4}},
           {kDiv, out.type, {0, 1}},
           {kAtan, out.type, {6}},
           {kSelect, out.type, {5, 2, 7}}},
          out};
}

}  // namespace

void DefinePhases(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<Fourier>(draft)) return;
  Dataflow flow(draft);
  // Backwards, so that a choice still finds its angle as it was written.
  for (int index = flow.size() - 1; index >= 0; --index) {
    const auto* step = flow.Get<Elementwise>(index);
    if (step == nullptr || flow.ProducerIndex(step->out) != index) continue;
    if (const std::optional<Bin> bin = MatchAngle(flow, {step->out})) {
      flow.Replace(index, Angle(*bin, step->out));
    } else if (std::optional<Elementwise> turn = HalfTurn(flow, step->out)) {
      flow.Replace(index, *std::move(turn));
    }
  }
}

}  // namespace graphlease::model
