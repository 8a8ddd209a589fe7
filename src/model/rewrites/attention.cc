// Works back from the second product: probabilities, softmax, masks, scales,
// and the first product.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/host/emitter.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/number.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/term.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// How many steps are looked through between two parts of the pattern.
constexpr int kMaxDepth = 8;
// No term of a mask comes near this, so a fill this low can be told from them.
constexpr double kDistinctFill = -1e30;

// Without `fill`, `term` is added to the scores. With it, `term` is a
// condition, and scores where it differs from `keeps` become `fill`.
struct Masking {
  Operand term;
  std::optional<double> fill;
  bool keeps = true;
};

struct Scores {
  MatMul product;
  double scale = 1;
  double softcap = 0;             // As in AttentionExtras.
  std::vector<Masking> maskings;  // In the order applied.
};

bool IsPlain(const MatMul& product) {
  return !product.bias.has_value() && !product.residual.has_value() &&
         product.activation == Activation::kNone;
}

// Looks through one copy or cast between floating types.
std::optional<View> TraceCast(const Dataflow& flow, const View& view) {
  const std::optional<Formula> cast = Trace(flow, {view}, Opcode::kCast);
  if (!cast.has_value()) return std::nullopt;
  const std::optional<View>& source = cast->operands[0].view;
  return source.has_value() && IsComputeFloat(source->type) ? source
                                                            : std::nullopt;
}

// Whether values lose digits when they pass through `type` on their way.
bool Rounds(DataType type, DataType values) {
  return type != values && SizeOf(type) <= SizeOf(values);
}

// The ways in which `view` could be masked scores: the scores and the masking.
std::vector<std::pair<View, Masking>> TraceMaskings(const Dataflow& flow,
                                                    const View& view) {
  std::vector<std::pair<View, Masking>> ways;
  const std::optional<Formula> formula = Trace(flow, view);
  if (!formula.has_value()) return ways;
  const auto& [a, b, c] = formula->operands;
  if (formula->opcode == Opcode::kAdd && a.view && b.view) {
    ways = {{*a.view, {b}}, {*b.view, {a}}};
  } else if (formula->opcode == Opcode::kAdd && a.view) {
    ways = {{*a.view, {b}}};
  } else if (formula->opcode == Opcode::kSelect && a.view) {
    if (b.view && c.constant) ways = {{*b.view, {a, c.constant, true}}};
    if (c.view && b.constant) ways = {{*c.view, {a, b.constant, false}}};
  }
  return ways;
}

std::optional<Scores> TraceScores(const Dataflow& flow, const View& view,
                                  int depth) {
  if (const auto* product = flow.Producer<MatMul>(view)) {
    if (!IsPlain(*product) || !flow.draft().IsWhole(view) ||
        flow.SoleReader(view) < 0 ||
        !std::equal(view.dims.end() - 2, view.dims.end(),
                    product->out.dims.end() - 2))
      return std::nullopt;
    return Scores{*product, product->alpha};
  }
  if (depth == kMaxDepth) return std::nullopt;
  if (const std::optional<View> source = TraceCast(flow, view)) {
    std::optional<Scores> scores = TraceScores(flow, *source, depth + 1);
    if (scores.has_value() && Rounds(view.type, scores->product.a.type))
      return std::nullopt;
    return scores;
  }
  if (const std::optional<Scaled> scaled = TraceScale(flow, view)) {
    std::optional<Scores> scores = TraceScores(flow, scaled->view, depth + 1);
    if (!scores.has_value() || !scores->maskings.empty()) return std::nullopt;
    scores->scale *= scaled->factor;
    scores->softcap *= scaled->factor;
    return scores->softcap < 0 ? std::nullopt : scores;
  }
  if (const auto capped = Trace(flow, {view}, Opcode::kTanh);
      capped.has_value() && capped->operands[0].view.has_value()) {
    std::optional<Scores> scores =
        TraceScores(flow, *capped->operands[0].view, depth + 1);
    if (!scores.has_value() || !scores->maskings.empty() || scores->softcap > 0)
      return std::nullopt;
    scores->softcap = 1;
    return scores;
  }
  for (const auto& [unmasked, masking] : TraceMaskings(flow, view)) {
    if (std::optional<Scores> scores = TraceScores(flow, unmasked, depth + 1)) {
      if (masking.term.constant != 0) scores->maskings.push_back(masking);
      return scores;
    }
  }
  return std::nullopt;
}

// Some models merge the batch and the heads into one axis, and part them only
// to apply a mask. This gives `logits` the shape that they had then.
std::optional<View> WithHeadsApart(const Dataflow& flow, const View& logits) {
  const View* view = &logits;
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    const auto* step = flow.Producer<Elementwise>(*view);
    if (step == nullptr || step->out.count() != logits.count()) break;
    const Dims& dims = step->out.dims;
    if (step->out.rank() > logits.rank() &&
        std::equal(dims.end() - 2, dims.end(), logits.dims.end() - 2))
      return Reshape(logits, dims);
    const auto scores = std::ranges::find_if(step->inputs, [&](const View& in) {
      return flow.draft().IsWhole(in) && flow.ProducerIndex(in) >= 0;
    });
    if (scores == step->inputs.end()) break;
    view = &*scores;
  }
  return std::nullopt;
}

// The p such that `view` is where(is_nan(p), 0, p), which is how PyTorch
// exports its rule for rows that are masked throughout.
std::optional<View> TraceNanGuard(const Dataflow& flow, const View& view) {
  const std::optional<Formula> select = Trace(flow, {view}, Opcode::kSelect);
  if (!select.has_value() || select->operands[1].constant != 0)
    return std::nullopt;
  const std::optional<Formula> test =
      Trace(flow, select->operands[0], Opcode::kIsNan);
  if (!test.has_value()) return std::nullopt;
  const std::optional<View>& tested = test->operands[0].view;
  const std::optional<View>& kept = select->operands[2].view;
  return tested && kept && SameElements(*tested, *kept) ? kept : std::nullopt;
}

// The scores whose softmax `view` is.
std::optional<View> TraceSoftmax(const Dataflow& flow, View view,
                                 ZeroRows& zero_rows, DataType& narrowest) {
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    if (Rounds(view.type, narrowest)) narrowest = view.type;
    if (const auto* softmax = flow.Producer<Softmax>(view)) {
      if (!flow.draft().IsWhole(view) ||
          softmax->in.dims.back() != view.dims.back())
        return std::nullopt;
      return Reshape(softmax->in, view.dims);
    }
    std::optional<View> inner = TraceCast(flow, view);
    if (!inner.has_value()) {
      inner = TraceNanGuard(flow, view);
      if (!inner.has_value()) break;
      zero_rows = ZeroRows::kAllNan;
    }
    view = *std::move(inner);
  }
  return std::nullopt;
}

// Looks through copies, and scales if `scale` is not null, as far back as the
// last stride stays one.
View StripOperand(const Dataflow& flow, const View& view, double* scale) {
  Scaled best{view};
  Scaled current{view};
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    std::optional<Scaled> inner =
        scale == nullptr ? std::nullopt : TraceScale(flow, current.view);
    if (const std::optional<View> source = TraceCast(flow, current.view))
      inner = Scaled{*source};
    if (!inner.has_value() || inner->view.type != view.type) break;
    current = {inner->view, current.factor * inner->factor};
    if (current.view.strides.back() == 1) best = current;
  }
  if (scale != nullptr) *scale *= best.factor;
  return best.view;
}

// Some 16-bit models widen queries and keys so that scores cannot overflow.
// Attention's scores are float32 anyway, so it may read what they were.
void UndoWidening(const Dataflow& flow, DataType type, MatMul& product) {
  const auto source = [&](const View& view) {
    std::optional<View> found = view;
    for (int depth = 0; depth < kMaxDepth; ++depth) {
      if (found.has_value() && found->type == DataType::kFloat32)
        found = TraceCast(flow, *found);
    }
    return found.has_value() && found->type == type ? found : std::nullopt;
  };
  const std::optional<View> queries = source(product.a);
  const std::optional<View> keys = source(product.b);
  if (!queries.has_value() || !keys.has_value()) return;
  product.a = *queries;
  product.b = *keys;
}

// One mask with the effect of all of `maskings`, in the form that Attention
// takes: what is added to a score, or the negation of what replaces it.
std::optional<View> CombineMasks(const std::vector<Masking>& maskings,
                                 const Dims& dims, Emitter& emitter,
                                 std::optional<float>& fill_threshold) {
  constexpr DataType kType = DataType::kFloat32;
  const auto number = [&](double value) {
    return Term(emitter, emitter.Scalar(kType, value));
  };
  std::optional<Term> mask;
  // Minus one where a fill has replaced the score, and else one.
  std::optional<Term> sign;
  for (const Masking& masking : maskings) {
    const Term term = masking.term.view
                          ? Term(emitter, *masking.term.view)
                          : number(masking.term.constant.value_or(0));
    if (!masking.fill.has_value()) {
      mask = !mask.has_value() ? term
                               : mask->As(kType) + (sign ? *sign * term : term);
      continue;
    }
    const double limit = maskings.size() == 1 ? -1 : kDistinctFill;
    if (std::isnan(*masking.fill) || *masking.fill > limit) return std::nullopt;
    fill_threshold = static_cast<float>(-limit / 2);
    const auto filled = [&](const Term& kept, double fill) {
      return masking.keeps ? Where(term, kept, number(fill))
                           : Where(term, number(fill), kept);
    };
    mask = filled(mask ? mask->As(kType) : number(0), -*masking.fill);
    if (&masking != &maskings.back())
      sign = filled(sign.value_or(number(1)), -1);
  }
  if (!mask.has_value() || !mask->view().ok()) return std::nullopt;
  return Broadcast(*mask->view(), dims);
}

// The part of a mask that is left without its repeats along the first axes of
// the batch, as for shifted windows.
View FirstPeriod(View mask) {
  for (int axis = 0; axis + 3 < mask.rank(); ++axis) {
    if (mask.dims[axis] > 1 && mask.strides[axis] != 0) break;
    mask.dims[axis] = 1;
  }
  return mask;
}

// Whether attention with such heads is better than the steps that it replaces.
bool SuitsHeads(const MatMul& first, const MatMul& mix) {
  // From here on, that is so even if the heads must be padded first.
  constexpr int64_t kManyScores = 256 * 256;
  const int64_t head_size = first.a.dims.back();
  const int64_t value_size = mix.b.dims.back();
  const int64_t queries = mix.a.dims[mix.a.rank() - 2];
  if (std::max(head_size, value_size) >
      MaxFusedHeadSize(SizeOf(mix.b.type), queries, mix.a.dims.back()))
    return false;
  return (head_size % 8 == 0 && head_size == value_size) ||
         (queries > 1 && queries * mix.a.dims.back() >= kManyScores);
}

// Appends to `emitter` the steps that the result needs before it.
std::optional<Attention> MatchAttention(const Dataflow& flow, const MatMul& mix,
                                        Emitter& emitter) {
  if (!IsPlain(mix) || mix.alpha != 1) return std::nullopt;
  Attention attention;
  DataType weights_type = mix.a.type;
  const std::optional<View> logits =
      TraceSoftmax(flow, mix.a, attention.zero_rows, weights_type);
  if (!logits.has_value()) return std::nullopt;
  Dims dims = logits->dims;
  std::optional<Scores> scores = TraceScores(flow, *logits, 0);
  if (const std::optional<View> apart =
          scores.has_value() ? std::nullopt : WithHeadsApart(flow, *logits)) {
    dims = apart->dims;
    scores = TraceScores(flow, *apart, 0);
  }
  if (!scores.has_value() || !SuitsHeads(scores->product, mix))
    return std::nullopt;
  if (mix.b.type != scores->product.a.type)
    UndoWidening(flow, mix.b.type, scores->product);
  // In a 16-bit model, a float32 mask makes PyTorch's legacy exporter widen all
  // that follows it, the values included.
  const DataType type = scores->product.a.type;
  const std::optional<View> values =
      mix.b.type == type ? mix.b : TraceCast(flow, mix.b);
  if (!values.has_value() || values->type != type ||
      Rounds(weights_type, type) ||
      (mix.b.type != type && mix.b.type != DataType::kFloat32))
    return std::nullopt;

  const size_t rank = dims.size();
  const int64_t keys = dims[rank - 1];
  const int64_t queries = dims[rank - 2];
  const int64_t heads = rank > 2 ? dims[rank - 3] : 1;
  const int64_t batch = mix.a.count() / (heads * queries * keys);
  double scale = scores->scale;
  const auto dense = [&](const View& view) {
    return emitter
        .Emit(MakeCopy(view, emitter.draft().AddScratch(view.type, view.dims)))
        .value();
  };
  const auto operand = [&](const View& view, int64_t length, double* factor) {
    std::optional<View> result =
        Reshape(view, {batch, heads, length, view.dims.back()});
    if (result.has_value()) result = StripOperand(flow, *result, factor);
    if (result.has_value() && result->strides.back() != 1)
      result = dense(*result);
    return result;
  };
  const std::optional<View> q = operand(scores->product.a, queries, &scale);
  const std::optional<View> k =
      operand(TransposeMatrix(scores->product.b), keys, &scale);
  const std::optional<View> v = operand(*values, keys, nullptr);
  if (!q.has_value() || !k.has_value() || !v.has_value()) return std::nullopt;
  if (!scores->maskings.empty()) {
    const std::optional<View> mask =
        CombineMasks(scores->maskings, dims, emitter, attention.fill_threshold);
    if (!mask.has_value() ||
        (mask->type != DataType::kFloat32 && mask->type != q->type))
      return std::nullopt;
    attention.mask = Reshape(*mask, {batch, heads, queries, keys});
    if (!attention.mask.has_value()) {
      const View period = queries > 1 ? FirstPeriod(*mask) : *mask;
      const Dims own = {period.count() / (heads * queries * keys), heads,
                        queries, keys};
      attention.mask = Reshape(period, own);
      if (!attention.mask.has_value())
        attention.mask = Reshape(dense(period), own);
    }
  }
  attention.q = *q;
  attention.k = *k;
  attention.v = *v;
  attention.scale = static_cast<float>(scale);
  if (scores->softcap > 0) {
    attention.extras =
        AttentionExtras{.softcap = static_cast<float>(scores->softcap)};
  }
  attention.out = Reshape(mix.out, {batch, heads, queries, v->dims[3]}).value();
  return attention;
}

}  // namespace

void FuseAttention(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* mix = flow.Get<MatMul>(index);
    if (mix == nullptr) continue;
    std::vector<Step> preparation;
    Emitter emitter(draft, preparation, draft.steps[index].name);
    std::optional<Attention> attention = MatchAttention(flow, *mix, emitter);
    if (!attention.has_value()) continue;
    for (Step& step : preparation) flow.InsertBefore(index, std::move(step));
    if (attention->out.type == attention->q.type) {
      flow.Replace(index, *std::move(attention));
      continue;
    }
    const View wide = attention->out;
    attention->out = draft.AddScratch(attention->q.type, wide.dims);
    flow.InsertBefore(index, {draft.steps[index].name, *attention});
    flow.Replace(index, MakeCopy(attention->out, wide));
  }
}

}  // namespace graphlease::model
