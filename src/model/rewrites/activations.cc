// SiLU, HardSwish and ReLU6 take several opcodes, which exporters arrange in
// many ways. So this reads a fused program for the function that it computes.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/activation.h"
#include "src/tensor/expression.h"
#include "src/tensor/step_limits.h"

namespace graphlease::model {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// clamp(slope * x + intercept, low, high), then maybe its sigmoid, then maybe
// times x. The slope is positive.
struct Curve {
  double slope = 1;
  double intercept = 0;
  double low = -kInfinity;
  double high = kInfinity;
  bool sigmoid = false;
  bool times_x = false;
};

// Within the rounding of a float32 constant.
bool operator==(const Curve& a, const Curve& b) {
  const auto near = [](double x, double y) {
    return x == y || std::abs(x - y) < 1e-6 * std::abs(y);
  };
  return near(a.slope, b.slope) && near(a.intercept, b.intercept) &&
         near(a.low, b.low) && near(a.high, b.high) && a.sigmoid == b.sigmoid &&
         a.times_x == b.times_x;
}

std::optional<Curve> WithConstant(Curve curve, Opcode opcode, double constant) {
  if (curve.sigmoid || !std::isfinite(constant)) return std::nullopt;
  if ((opcode == Opcode::kMul || opcode == Opcode::kDiv) && constant > 0) {
    for (double* each :
         {&curve.slope, &curve.intercept, &curve.low, &curve.high})
      *each *= opcode == Opcode::kMul ? constant : 1 / constant;
    return curve;
  }
  if (curve.times_x) return std::nullopt;
  // A large term may be there to round.
  if (opcode == Opcode::kAdd && std::abs(constant) <= 6) {
    for (double* each : {&curve.intercept, &curve.low, &curve.high})
      *each += constant;
  } else if (opcode == Opcode::kMax && constant <= curve.high) {
    curve.low = std::max(curve.low, constant);
  } else if (opcode == Opcode::kMin && constant >= curve.low) {
    curve.high = std::min(curve.high, constant);
  } else {
    return std::nullopt;
  }
  return curve;
}

// Empty unless `line` is a multiple of x.
std::optional<Curve> Times(const Curve& line, Curve curve) {
  if (line != Curve{.slope = line.slope} || curve.times_x) return std::nullopt;
  curve.times_x = true;
  return line.slope == 1 ? curve
                         : WithConstant(curve, Opcode::kMul, line.slope);
}

std::optional<Curve> CurveOf(const Expression& expression,
                             const std::vector<std::optional<Curve>>& known,
                             const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  if (!IsFloat(instruction.type) || opcode == Opcode::kConstant)
    return std::nullopt;
  if (opcode == Opcode::kInput) return Curve();
  auto [first, second, unused] = instruction.operands;
  const bool commutes = opcode == Opcode::kAdd || opcode == Opcode::kMul ||
                        opcode == Opcode::kMin || opcode == Opcode::kMax;
  if (commutes && !known[first].has_value()) std::swap(first, second);
  std::optional<Curve> curve = known[first];
  if (!curve.has_value()) return std::nullopt;
  if (opcode == Opcode::kCast) return curve;
  if (opcode == Opcode::kRelu) return WithConstant(*curve, Opcode::kMax, 0);
  if (opcode == Opcode::kSigmoid && *curve == Curve())
    return Curve{.sigmoid = true};
  if (OperandCount(opcode) != 2) return std::nullopt;
  if (expression[second].opcode == Opcode::kConstant)
    return WithConstant(*curve, opcode, expression[second].real);
  if (opcode != Opcode::kMul || !known[second].has_value()) return std::nullopt;
  const std::optional<Curve> product = Times(*curve, *known[second]);
  return product.has_value() ? product : Times(*known[second], *curve);
}

// Of the step's only input, or else kNone.
Activation ActivationOf(const Elementwise& step) {
  std::vector<std::optional<Curve>> known;
  for (const Instruction& instruction : step.expression) {
    // A cast may round as the result will, and no more.
    if (instruction.opcode == Opcode::kCast && SizeOf(instruction.type) == 2 &&
        instruction.type != step.out.type)
      return Activation::kNone;
    known.push_back(CurveOf(step.expression, known, instruction));
  }
  const Instruction& last = step.expression.back();
  if ((last.opcode == Opcode::kGelu || last.opcode == Opcode::kGeluTanh) &&
      known[last.operands[0]] == Curve()) {
    return last.opcode == Opcode::kGelu ? Activation::kGelu
                                        : Activation::kGeluTanh;
  }
  const std::optional<Curve>& curve = known.back();
  if (curve == Curve{.sigmoid = true, .times_x = true})
    return Activation::kSilu;
  if (curve == Curve{1.0 / 6, 0.5, 0, 1, false, true})
    return Activation::kHardSwish;
  if (curve == Curve{.low = 0, .high = 6}) return Activation::kRelu6;
  return curve == Curve{.low = 0} ? Activation::kRelu : Activation::kNone;
}

Activation* EpilogueOf(Operation& operation) {
  if (auto* product = std::get_if<MatMul>(&operation)) {
    // A few rows may become a RowProduct, which has other epilogues.
    const int64_t rows = product->out.count() / product->out.dims.back();
    return rows > kMaxProductRows ? &product->activation : nullptr;
  }
  auto* convolution = std::get_if<Convolution>(&operation);
  return convolution != nullptr ? &convolution->form.activation : nullptr;
}

}  // namespace

void FuseActivations(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* step = flow.Get<Elementwise>(index);
    if (step == nullptr || step->inputs.size() != 1) continue;
    const View& x = step->inputs[0];
    const int producer = flow.ProducerIndex(x);
    if (producer < 0 || flow.SoleReader(x) != index || !draft.IsWhole(x) ||
        !draft.Is(BufferKind::kScratch, x) ||
        !draft.Is(BufferKind::kScratch, step->out) || !IsDense(step->out) ||
        step->out.type != x.type)
      continue;
    // Only a narrowed result is checked for overflow.
    if (draft.buffers[x.buffer].narrowed &&
        !draft.buffers[step->out.buffer].narrowed)
      continue;
    const Activation* const present =
        EpilogueOf(draft.steps[producer].operation);
    if (present == nullptr || *present != Activation::kNone) continue;
    const Activation activation = ActivationOf(*step);
    if (activation == Activation::kNone) continue;
    Operation fused = draft.steps[producer].operation;
    *EpilogueOf(fused) = activation;
    View& out = *Writes(fused)[0];
    out = Reshape(step->out, out.dims).value();
    draft.steps[index].name = draft.steps[producer].name;
    flow.Replace(index, std::move(fused));
  }
}

}  // namespace graphlease::model
