// These come after the passes for a few rows, whose products have no such
// epilogues, and after the merge that makes one product of a gate's two.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/buffer_uses.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/gates.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/moved_sum.h"
#include "src/model/rewrites/rewrites.h"
#include "src/model/rewrites/terms.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// With fewer, the norm's loads cost less than those at the end of a product.
constexpr int64_t kMinSumElements = int64_t{3} << 20;

// The product that wrote the view's buffer, if its epilogue has room for more.
const MatMul* OpenProduct(const Dataflow& flow, const View& view) {
  const auto* product = flow.Producer<MatMul>(view);
  const bool is_open = product != nullptr && SizeOf(product->a.type) == 2 &&
                       product->out.rank() == 2 && !product->residual &&
                       !product->scale && product->gating == Gating::kNone &&
                       flow.draft().Is(BufferKind::kScratch, view);
  return is_open ? product : nullptr;
}

// `view` in the dims of the product's result, if its epilogue can read it.
std::optional<View> AsOperand(const Draft& draft, const View& view,
                              const MatMul& product) {
  if (view.type != product.out.type || view.buffer == product.out.buffer ||
      draft.Is(BufferKind::kOutput, view))
    return std::nullopt;
  return AsRows(view, product.out.dims);
}

bool AbsorbResidual(const Draft& draft, const View& view, MatMul& product) {
  const std::optional<View> rows = AsOperand(draft, view, product);
  if (product.residual || !rows.has_value() || !IsDense(*rows)) return false;
  product.residual = rows;
  product.adds_residual_last = product.activation != Activation::kNone;
  return true;
}

std::optional<View> AsColumnVector(const Draft& draft, const View& view,
                                   const MatMul& product) {
  const std::optional<View> rows = AsOperand(draft, view, product);
  return rows.has_value() ? CommonRow(*rows) : std::nullopt;
}

bool AbsorbGate(const View& gate, const View& other, MatMul& product) {
  const int64_t half = product.out.dims[1] / 2;
  if (2 * half != product.out.dims[1]) return false;
  const View first = Slice(product.out, 1, 0, half);
  const View second = Slice(product.out, 1, half, half);
  if (SameElements(gate, first) && SameElements(other, second)) {
    product.gating = Gating::kFirstHalf;
  } else if (SameElements(gate, second) && SameElements(other, first)) {
    product.gating = Gating::kSecondHalf;
  } else {
    return false;
  }
  product.out.dims[1] = half;
  return true;
}

// Takes the result itself, scaled, activated or gated.
bool AbsorbTerm(const Draft& draft, const Elementwise& step, Monomial term,
                MatMul& product) {
  const auto is_result = [&](int input) {
    return SameElements(step.inputs[input], product.out);
  };
  if (const std::optional<Gated> gated = AsGated(term)) {
    if (std::exchange(product.activation, gated->activation) !=
        Activation::kNone)
      return false;
    return gated->other ? AbsorbGate(step.inputs[gated->gate],
                                     step.inputs[*gated->other], product)
                        : is_result(gated->gate);
  }
  auto& factors = term.factors;
  if (term.coefficient != 1 || factors.empty() || factors.size() > 2 ||
      std::ranges::any_of(factors, [](const Factor& factor) {
        return factor.opcode != Opcode::kInput;
      }))
    return false;
  if (!is_result(factors.front().input)) std::ranges::reverse(factors);
  if (!is_result(factors.front().input)) return false;
  if (factors.size() == 1) return true;
  const std::optional<View> scale =
      AsColumnVector(draft, step.inputs[factors.back().input], product);
  if (!scale.has_value() || product.activation != Activation::kNone)
    return false;
  product.scale = *scale;
  return true;
}

// The step's views are in the order in which it writes.
std::optional<MatMul> WithEnding(const Draft& draft, const Elementwise& step,
                                 Polynomial sum, MatMul product) {
  const auto is_residual = [&](const Monomial& term) {
    return term.coefficient == 1 && term.factors.size() == 1 &&
           term.factors[0].opcode == Opcode::kInput &&
           step.inputs[term.factors[0].input].buffer != product.out.buffer;
  };
  if (sum.size() == 2 && !is_residual(sum.back())) std::ranges::reverse(sum);
  if (!AbsorbTerm(draft, step, sum.front(), product)) return std::nullopt;
  if (sum.size() == 2 &&
      (product.gating != Gating::kNone || !is_residual(sum.back()) ||
       !AbsorbResidual(draft, step.inputs[sum.back().factors[0].input],
                       product)))
    return std::nullopt;
  product.out = Reshape(step.out, product.out.dims).value();
  return product;
}

// A polynomial leaves out the casts, which may round as the result will, and no
// more.
bool RoundsMore(const Elementwise& step) {
  return std::ranges::any_of(step.expression, [&](const Instruction& each) {
    return SizeOf(each.type) == 2 && each.type != step.out.type;
  });
}

void MoveEnding(Dataflow& flow, const BufferUses& uses, int index) {
  Draft& draft = flow.draft();
  const auto is_private_product = [&](const View& view) {
    return OpenProduct(flow, view) != nullptr && uses.IsReadOnlyBy(view, index);
  };
  if (std::ranges::none_of(flow.Get<Elementwise>(index)->inputs,
                           is_private_product))
    return;
  Elementwise step = *flow.Get<Elementwise>(index);
  const Dims order = MemoryOrder(step.out);
  step.out = Permute(step.out, order);
  for (View& view : step.inputs) view = Permute(view, order);
  const std::optional<Polynomial> sum = AsPolynomial(step);
  if (!sum.has_value() || sum->size() > 2 || IsCopy(step) ||
      !IsDense(step.out) || RoundsMore(step))
    return;
  for (const View& view : step.inputs) {
    // Only a narrowed result is checked for overflow.
    if (!is_private_product(view) || view.type != step.out.type ||
        (draft.buffers[view.buffer].narrowed &&
         !draft.buffers[step.out.buffer].narrowed))
      continue;
    if (std::optional<MatMul> fused =
            WithEnding(draft, step, *sum, *OpenProduct(flow, view))) {
      draft.steps[index].name = draft.steps[flow.ProducerIndex(view)].name;
      return flow.Replace(index, *std::move(fused));
    }
  }
}

// The product behind `own`, with all the norm's other addends in it.
std::optional<MatMul> WithOtherAddends(const Dataflow& flow, const Norm& norm,
                                       const Addend& own) {
  const MatMul* const found = OpenProduct(flow, own.values);
  if (found == nullptr || found->activation != Activation::kNone ||
      flow.SoleReader(own.values) < 0 || !SameElements(own.values, found->out))
    return std::nullopt;
  MatMul product = *found;
  for (const Addend& addend : norm.addends) {
    if (addend.indices.has_value()) return std::nullopt;
    if (&addend == &own) continue;
    const std::optional<View> row =
        AsColumnVector(flow.draft(), addend.values, product);
    if (row.has_value() && !product.bias.has_value()) {
      product.bias = row;
    } else if (!AbsorbResidual(flow.draft(), addend.values, product)) {
      return std::nullopt;
    }
  }
  return product;
}

void MoveSum(Dataflow& flow, int index) {
  Draft& draft = flow.draft();
  const Norm norm = *flow.Get<Norm>(index);
  for (const Addend& addend : norm.addends) {
    const DataType type = addend.values.type;
    // A sum that the norm keeps to itself has the range of float32.
    if (norm.sum.has_value() ? norm.sum->type != type ||
                                   !draft.Is(BufferKind::kScratch, *norm.sum)
                             : type != DataType::kFloat32)
      continue;
    std::optional<MatMul> product = WithOtherAddends(flow, norm, addend);
    if (!product.has_value()) continue;
    MoveSumInto(*std::move(product), addend.values, type, flow, index);
    return;
  }
}

}  // namespace

void FuseProductEndings(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<MatMul>(draft)) return;
  const BufferUses uses(draft);
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    if (flow.Get<Elementwise>(index) != nullptr) MoveEnding(flow, uses, index);
  }
}

void FuseProductSums(Draft& draft, const PlannerOptions& /*options*/) {
  const auto is_large = [](const Norm* norm) {
    return norm != nullptr && norm->addends.size() > 1 &&
           norm->out.count() >= kMinSumElements;
  };
  if (std::ranges::none_of(draft.steps, [&](const Step& step) {
        return is_large(std::get_if<Norm>(&step.operation));
      }))
    return;
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    if (is_large(flow.Get<Norm>(index))) MoveSum(flow, index);
  }
}

}  // namespace graphlease::model
