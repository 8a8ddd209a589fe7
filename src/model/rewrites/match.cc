#include "src/model/rewrites/match.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

bool Commutes(Opcode opcode) {
  return opcode == Opcode::kAdd || opcode == Opcode::kMul;
}

// The formula of `step`, for the elements of its output that `reader` visits.
std::optional<Formula> FormulaOf(const Elementwise& step, const View& reader) {
  const bool is_copy = IsCopy(step);
  const Instruction root =
      is_copy ? Instruction{Opcode::kCast} : step.expression.back();
  if (OperandCount(root.opcode) == 0) return std::nullopt;
  Formula formula{root.opcode};
  for (int i = 0; i < OperandCount(root.opcode); ++i) {
    const Instruction& leaf = step.expression[root.operands[i]];
    Operand& operand = formula.operands[i];
    if (leaf.opcode == Opcode::kInput) {
      operand.view = Compose(step.inputs[leaf.operands[0]], reader);
    } else if (leaf.opcode == Opcode::kConstant && IsFloat(leaf.type)) {
      operand.constant = leaf.real;
    }
    if (!operand.view.has_value() && !operand.constant.has_value())
      return std::nullopt;
  }
  if (Commutes(formula.opcode) && formula.operands[0].constant.has_value())
    std::swap(formula.operands[0], formula.operands[1]);
  return formula;
}

}  // namespace

std::optional<Formula> Trace(const Dataflow& flow, const View& view) {
  const auto* step = flow.Producer<Elementwise>(view);
  return step == nullptr ? std::nullopt : FormulaOf(*step, view);
}

std::optional<Formula> Trace(const Dataflow& flow, const Operand& operand,
                             Opcode opcode) {
  if (!operand.view.has_value()) return std::nullopt;
  const auto* step = flow.Producer<Elementwise>(*operand.view);
  if (step == nullptr ||
      (IsCopy(*step) ? Opcode::kCast : step->expression.back().opcode) !=
          opcode)
    return std::nullopt;
  return FormulaOf(*step, *operand.view);
}

std::optional<Scaled> TraceScale(const Dataflow& flow, const View& view) {
  for (const Opcode opcode : {Opcode::kMul, Opcode::kDiv}) {
    const std::optional<Formula> formula = Trace(flow, {view}, opcode);
    if (!formula.has_value()) continue;
    const std::optional<View>& x = formula->operands[0].view;
    const std::optional<double> constant = formula->operands[1].constant;
    if (x.has_value() && constant.has_value() && std::isnormal(*constant)) {
      return Scaled{*x, opcode == Opcode::kMul ? *constant : 1 / *constant};
    }
  }
  return std::nullopt;
}

Scaled StripScales(const Dataflow& flow, const View& view) {
  constexpr int kMaxScales = 3;
  Scaled result{view};
  for (int i = 0; i < kMaxScales; ++i) {
    const std::optional<Scaled> inner = TraceScale(flow, result.view);
    if (!inner.has_value()) break;
    result = {inner->view, result.factor * inner->factor};
  }
  return result;
}

std::optional<Follower> SoleFollower(const Dataflow& flow, const View& out) {
  const int index = flow.SoleReader(out);
  const auto* step = flow.Get<Elementwise>(index);
  if (step == nullptr || flow.ProducerIndex(step->out) != index ||
      !flow.draft().Is(BufferKind::kScratch, step->out) ||
      step->out.count() != out.count())
    return std::nullopt;
  View result = DenseView(step->out.buffer, step->out.type, out.dims);
  std::optional<Formula> formula = FormulaOf(*step, result);
  if (!formula.has_value() || OperandCount(formula->opcode) > 2)
    return std::nullopt;
  const auto is_out = [&out](const Operand& operand) {
    return operand.view.has_value() && SameElements(*operand.view, out);
  };
  auto& [first, second, unused] = formula->operands;
  if (Commutes(formula->opcode) && !is_out(first)) std::swap(first, second);
  if (!is_out(first) || is_out(second)) return std::nullopt;
  return Follower{index, formula->opcode, std::move(second), std::move(result)};
}

bool LiesChannelsLast(const View& view) {
  if (view.rank() < 3 || view.dims[1] == 1 || view.strides[1] != 1)
    return false;
  for (int axis = 2; axis < view.rank(); ++axis) {
    if (view.dims[axis] > 1 && view.strides[axis] != 0) return true;
  }
  return false;
}

std::optional<View> AsRows(const View& view, const Dims& dims) {
  if (view.count() != ElementCount(dims)) return std::nullopt;
  std::optional<View> rows = Reshape(view, dims);
  if (!rows.has_value()) return std::nullopt;
  if (dims.back() == 1) rows->strides.back() = 1;
  return rows->strides.back() == 1 ? rows : std::nullopt;
}

Dims MemoryOrder(const View& view) {
  Dims order(view.dims.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&view](int64_t axis) { return view.strides[axis]; });
  return order;
}

std::optional<View> Destination(const Draft& draft, const Elementwise& copy) {
  const View& from = copy.inputs[0];
  const Dims order = MemoryOrder(from);
  if (!draft.IsWhole(Permute(from, order))) return std::nullopt;
  return Permute(copy.out, order);
}

}  // namespace graphlease::model
