// Both norms are d / sqrt(mean(d * d) + epsilon) along the last dimension. For
// a layer norm, d is x - mean(x).

#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// The x such that each row of `operand` repeats the mean of x's row.
std::optional<View> TraceRowMean(const Dataflow& flow, const Operand& operand) {
  if (!operand.view.has_value()) return std::nullopt;
  const View& means = *operand.view;
  const auto* reduce = flow.Producer<Reduce>(means);
  if (reduce == nullptr || reduce->reduction != Reduction::kMean ||
      reduce->in.dims.back() != means.dims.back())
    return std::nullopt;
  const View per_row =
      Broadcast(InsertAxis(reduce->out, reduce->out.rank()), reduce->in.dims)
          .value();
  if (!SameElements(per_row, means)) return std::nullopt;
  return Reshape(reduce->in, means.dims);
}

// The x such that `view` is x - mean(x).
std::optional<View> TraceCentered(const Dataflow& flow, const View& view) {
  const std::optional<Formula> difference = Trace(flow, {view}, Opcode::kSub);
  if (!difference.has_value()) return std::nullopt;
  const std::optional<View>& x = difference->operands[0].view;
  const std::optional<View> averaged =
      TraceRowMean(flow, difference->operands[1]);
  return x.has_value() && averaged.has_value() && SameElements(*x, *averaged)
             ? x
             : std::nullopt;
}

// The v such that `operand` is sqrt(v).
std::optional<Operand> TraceRoot(const Dataflow& flow, const Operand& operand) {
  if (const auto root = Trace(flow, operand, Opcode::kSqrt))
    return root->operands[0];
  const auto power = Trace(flow, operand, Opcode::kPow);
  if (power.has_value() && power->operands[1].constant == 0.5)
    return power->operands[0];
  return std::nullopt;
}

// The v such that `operand` is 1 / sqrt(v).
std::optional<Operand> TraceInverseRoot(const Dataflow& flow,
                                        const Operand& operand) {
  const auto quotient = Trace(flow, operand, Opcode::kDiv);
  if (quotient.has_value() && quotient->operands[0].constant == 1)
    return TraceRoot(flow, quotient->operands[1]);
  const auto power = Trace(flow, operand, Opcode::kPow);
  if (power.has_value() && power->operands[1].constant == -0.5)
    return power->operands[0];
  return std::nullopt;
}

// The source of `view`, if that is a cast of one of `bytes` an element.
std::optional<View> TraceCastFrom(const Dataflow& flow, const View& view,
                                  int bytes) {
  const std::optional<Formula> cast = Trace(flow, {view}, Opcode::kCast);
  const std::optional<View> source =
      cast.has_value() ? cast->operands[0].view : std::nullopt;
  return source.has_value() && IsFloat(source->type) &&
                 SizeOf(source->type) == bytes
             ? source
             : std::nullopt;
}

// Matches numerator / sqrt(radicand).
std::optional<Norm> MatchQuotient(const Dataflow& flow,
                                  const Operand& numerator,
                                  const std::optional<Operand>& radicand,
                                  const View& out) {
  if (!numerator.view.has_value() || !radicand.has_value()) return std::nullopt;
  const std::optional<Formula> sum = Trace(flow, *radicand, Opcode::kAdd);
  if (!sum.has_value()) return std::nullopt;
  const std::optional<double> epsilon = sum->operands[1].constant;
  const std::optional<Formula> square =
      Trace(flow, {TraceRowMean(flow, sum->operands[0])}, Opcode::kMul);
  if (!epsilon.has_value() || !square.has_value()) return std::nullopt;

  const std::optional<View> d = numerator.view->type == DataType::kFloat64
                                    ? TraceCastFrom(flow, *numerator.view, 2)
                                    : numerator.view;
  if (!d.has_value()) return std::nullopt;
  const std::optional<View> x = TraceCentered(flow, *d);
  for (const int side : {0, 1}) {
    const std::optional<View>& factor = square->operands[side].view;
    if (!factor.has_value()) return std::nullopt;
    if (SameElements(*factor, *numerator.view)) continue;
    // Some exporters subtract the mean once for each use.
    const std::optional<View> twin = TraceCentered(flow, *factor);
    if (!x.has_value() || !twin.has_value() || !SameElements(*x, *twin))
      return std::nullopt;
  }
  return Norm{.addends = {{x.value_or(*d)}},
              .subtract_mean = x.has_value(),
              .epsilon = static_cast<float>(*epsilon),
              .out = out};
}

std::optional<Norm> MatchNorm(const Dataflow& flow, const View& out) {
  // PyTorch's legacy exporter takes a 16-bit variance in float64, for its
  // range. Float32 has enough.
  const View value = TraceCastFrom(flow, out, 8).value_or(out);
  if (const auto quotient = Trace(flow, {value}, Opcode::kDiv)) {
    return MatchQuotient(flow, quotient->operands[0],
                         TraceRoot(flow, quotient->operands[1]), out);
  }
  if (const auto product = Trace(flow, {value}, Opcode::kMul)) {
    for (const int side : {0, 1}) {
      if (auto norm = MatchQuotient(
              flow, product->operands[side],
              TraceInverseRoot(flow, product->operands[1 - side]), out))
        return norm;
    }
  }
  return std::nullopt;
}

}  // namespace

void FuseNorms(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* step = flow.Get<Elementwise>(index);
    if (step == nullptr || !IsComputeFloat(step->out.type) ||
        step->out.rank() == 0 || flow.ProducerIndex(step->out) != index)
      continue;
    if (std::optional<Norm> norm = MatchNorm(flow, step->out))
      flow.Replace(index, *std::move(norm));
  }
}

}  // namespace graphlease::model
