#include "tests/model/plan_contract.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/ir/weight.h"
#include "src/model/rewrites/match.h"
#include "src/tensor/expression.h"
#include "src/tensor/row_pitch.h"
#include "src/tensor/step_limits.h"
#include "src/tensor/steps/clamp_limits.h"
#include "src/tensor/steps/gemv_limits.h"

namespace graphlease::model {
namespace {

bool Holds(const Elementwise& step) {
  for (size_t i = 0; i < step.expression.size(); ++i) {
    const Instruction& instruction = step.expression[i];
    for (int j = 0; j < OperandCount(instruction.opcode); ++j) {
      if (instruction.operands[j] >= i) return false;
    }
  }
  return step.inputs.size() <= kMaxExpressionInputs &&
         step.expression.size() <= kMaxExpressionLength &&
         std::ranges::all_of(step.inputs, [&](const View& in) {
           return in.dims == step.out.dims;
         });
}

bool Holds(const Conditional& step) {
  return step.flag.type == DataType::kBool && step.flag.count() == 1 &&
         step.bodies == nullptr && step.operands.empty() &&
         step.results.empty() && (!step.max_rounds || step.else_steps == 0);
}

bool Holds(const Gather& step) {
  return IsDense(step.out) && step.out.type == step.data.type;
}

bool Holds(const Reduce& step) {
  return IsDense(step.out) &&
         (step.out.type == step.in.type ||
          (step.in.type == DataType::kBool && !IsFloat(step.out.type))) &&
         step.out.dims == Dims(step.in.dims.begin(), step.in.dims.end() - 1);
}

bool Holds(const Scan& step) {
  return step.out.type == step.in.type && step.out.dims == step.in.dims;
}

bool Holds(const TopK& step) {
  return IsDense(step.out) && step.out.type == DataType::kInt64 &&
         step.out.dims.back() <= step.in.dims.back();
}

bool Holds(const GatherElements& step) {
  return IsDense(step.out) && step.out.type == step.data.type &&
         step.out.dims == step.indices.dims &&
         step.data.rank() == step.indices.rank();
}

bool Holds(const Scatter& step) {
  return step.out.type == step.data.type &&
         step.out.type == step.updates.type &&
         step.out.dims == step.data.dims &&
         step.updates.dims == step.indices.dims &&
         (!step.reduction || SizeOf(step.out.type) >= 4);
}

bool Holds(const Softmax& step) {
  return IsDense(step.out) && step.out.type == step.in.type &&
         step.out.dims == step.in.dims;
}

bool Holds(const LogSoftmax& step) { return Holds(Softmax{step.in, step.out}); }

bool Holds(const MatMul& step) {
  if (step.out.rank() != 3) return false;
  Dims dims = step.out.dims;
  if (step.gating != Gating::kNone) {
    if (step.scale || step.residual) return false;
    dims[2] *= 2;
  }
  if (step.scale &&
      (step.scale->type != step.out.type || step.scale->dims != Dims{dims[2]} ||
       !IsDense(*step.scale)))
    return false;
  const int64_t k = step.a.dims.back();
  const auto fits = [&](const View& view, const Dims& expected) {
    return view.type == step.out.type && view.dims == expected;
  };
  const auto is_blas = [](const View& view) {
    return view.strides[0] >= 0 &&
           ((view.strides[2] == 1 && view.strides[1] >= view.dims[2]) ||
            (view.strides[1] == 1 && view.strides[2] >= view.dims[1]));
  };
  return k > 0 && RowPitch(step.out) && step.a.type == step.b.type &&
         (step.out.type == step.a.type ||
          step.out.type == DataType::kFloat32) &&
         step.a.dims == Dims{dims[0], dims[1], k} &&
         step.b.dims == Dims{dims[0], k, dims[2]} && is_blas(step.a) &&
         is_blas(step.b) &&
         (!step.bias || (fits(*step.bias, {dims[2]}) && IsDense(*step.bias))) &&
         (!step.residual ||
          (fits(*step.residual, dims) && RowPitch(*step.residual)));
}

bool Holds(const Norm& step) {
  const Dims& dims = step.out.dims;
  const auto fits = [](const std::optional<View>& view, const Dims& expected) {
    return !view || (IsComputeFloat(view->type) && view->dims == expected);
  };
  for (const auto& [values, indices] : step.addends) {
    if (!fits(values, indices ? Dims{values.dims[0], dims.back()} : dims))
      return false;
    if (indices && indices->dims != Dims(dims.begin(), dims.end() - 1))
      return false;
  }
  if (step.clamp && !MayClamp(step)) return false;
  return step.addends.size() <= kMaxNormAddends && IsDense(step.out) &&
         fits(step.scale, {dims.back()}) && fits(step.shift, {dims.back()}) &&
         fits(step.sum, dims) && (!step.sum || IsDense(*step.sum));
}

bool Holds(const Attention& step) {
  for (const View* view : {&step.q, &step.k, &step.v, &step.out}) {
    const bool converts =
        view == &step.out && step.q.type == DataType::kFloat32;
    if (view->rank() != 4 || (view->type != step.q.type && !converts) ||
        view->strides[3] != 1)
      return false;
  }
  Dims scores = step.q.dims;
  scores[3] = step.k.dims[2];
  const bool has_queries = step.q.dims[2] > 1;
  if (step.mask && has_queries && scores[0] % step.mask->dims[0] == 0)
    scores[0] = step.mask->dims[0];
  const auto resized = [](Dims dims, const View& like) {
    dims[3] = like.dims[3];
    return dims;
  };
  return step.out.dims == resized(step.q.dims, step.v) &&
         step.k.dims == resized(step.v.dims, step.q) &&
         (has_queries || step.k.dims == step.v.dims) &&
         (!step.mask || (step.mask->dims == scores &&
                         (step.mask->type == DataType::kFloat32 ||
                          step.mask->type == step.q.type)));
}

bool HasRows(const std::optional<View>& view, const Dims& dims) {
  return !view || (IsComputeFloat(view->type) && view->dims == dims &&
                   (dims.back() == 1 || view->strides.back() == 1));
}

bool Holds(const RowProduct& step) {
  const int64_t m = step.a.dims[0];
  const int64_t k = step.a.dims[1];
  const int64_t n = ColumnCount(step);
  if (step.packing ? k % 16 != 0 || step.packing->bits == 2
                   : step.b.dims[0] != k)
    return false;
  const bool norm_holds = step.norm ? HasRows(step.norm->scale, {k}) &&
                                          HasRows(step.norm->shift, {k}) &&
                                          MayNormalizeRows(step)
                                    : step.a.type == FactorType(step);
  return norm_holds && m <= MaxRowsOf(step) && HasRows(step.a, {m, k}) &&
         HasRows(step.bias, {n}) && HasRows(step.residual, {m, n}) &&
         HasRows(step.out, {m, step.gating == Gating::kNone ? n : n / 2});
}

template <typename Step>
  requires std::is_same_v<Step, Dequantize> || std::is_same_v<Step, Fourier> ||
           std::is_same_v<Step, Random> || std::is_same_v<Step, Recurrence> ||
           std::is_same_v<Step, Suppression> ||
           std::is_same_v<Step, DynamicQuantize>
bool Holds(const Step& step) {
  const Operation operation = step;
  return IsDense(step.out) &&
         std::ranges::all_of(Reads(operation),
                             [](const View* view) { return IsDense(*view); });
}

bool Holds(const IntegerProduct& step) {
  return step.a.rank() == 7 && step.b.rank() == 3 && step.zeros &&
         IsDense(step.out) &&
         step.out.type ==
             (step.rescaling ? DataType::kFloat32 : DataType::kInt32);
}

bool Holds(const CachedAttention& step) {
  const Dims& dims = step.keys->present.dims;
  for (const CacheUpdate* cache : {&*step.keys, &*step.values}) {
    const int64_t past_keys = step.position ? dims[2] : dims[2] - 1;
    if (!HasRows(cache->entry, {dims[0], dims[1], dims[3]}) ||
        !HasRows(cache->past, {dims[0], dims[1], past_keys, dims[3]}) ||
        !HasRows(cache->present, dims))
      return false;
    for (const View* view : {&cache->entry, &cache->past, &cache->present}) {
      if (view->type != step.q.type) return false;
    }
  }
  if (const auto& norms = step.norms;
      norms && !(HasRows(norms->query_scale, {dims[3]}) &&
                 HasRows(norms->key_scale, {dims[3]}) &&
                 norms->query_scale.type == norms->key_scale.type))
    return false;
  if (const auto& rotation = step.rotation) {
    const Dims angles = {dims[0], 2,
                         std::min(rotation->cos.dims.back(), dims[3] / 2)};
    if (rotation->cos.dims != angles || rotation->sin.dims != angles)
      return false;
  }
  const int64_t heads = step.q.dims[1];
  return dims[3] % 8 == 0 && HasRows(step.q, {dims[0], heads, dims[3]}) &&
         HasRows(step.out, step.q.dims) &&
         (!step.position || step.position->dims == Dims{dims[0]}) &&
         (!step.mask || step.mask->dims == Dims{dims[0], heads, dims[2]});
}

bool Holds(const RotaryEmbedding& step) {
  for (size_t i = 0; i < step.parts.size(); ++i) {
    const auto& [in, past, turns] = step.parts[i];
    const View& out = step.OutOf(i);
    if (in.type != step.parts[0].in.type || out.type != step.out.type ||
        out.dims != (past ? past->dims : in.dims) ||
        (past && !step.positions) || (turns && !step.rotation))
      return false;
    if (!step.rotation) continue;
    const Dims angles = {in.dims[0], in.dims[2], 2, step.rotation->cos.dims[3]};
    if (step.rotation->cos.dims != angles || step.rotation->sin.dims != angles)
      return false;
  }
  return step.parts.size() <= RotaryEmbedding::kMaxParts;
}

// Whether all that a step may touch while earlier ones run is safe to.
bool StartsSafely(const Plan& plan, const Operation& operation,
                  bool& has_waited) {
  const auto is = [&plan](BufferKind kind, const std::optional<View>& view) {
    return !view || plan.buffers[view->buffer].kind == kind;
  };
  using enum BufferKind;
  if (const auto* rows = std::get_if<RowProduct>(&operation)) {
    const RowNorm norm = rows->norm ? *rows->norm : RowNorm();
    if (rows->packing && !(is(kWeight, rows->packing->scales) &&
                           is(kWeight, rows->packing->zeros)))
      return false;
    return is(kWeight, rows->b) && is(kWeight, rows->bias) &&
           is(kWeight, norm.scale) && is(kWeight, norm.shift);
  }
  const auto* cached = std::get_if<CachedAttention>(&operation);
  if (cached == nullptr) return true;
  has_waited |= !cached->caches_are_idle;
  return !cached->caches_are_idle ||
         (has_waited && is(kInput, cached->keys->past) &&
          is(kInput, cached->values->past) &&
          is(kOutput, cached->keys->present) &&
          is(kOutput, cached->values->present));
}

bool AreImages(const View& in, const View& out, size_t spatial_axes) {
  return in.dims.size() == spatial_axes + 2 && in.rank() == out.rank() &&
         IsComputeFloat(in.type) && in.type == out.type;
}

bool Holds(const Convolution& step) {
  const auto fits = [&](const std::optional<View>& view) {
    return !view || (view->type == step.out.type &&
                     (IsDepthwise(step) || IsDense(*view)));
  };
  const auto has_rows = [&](const std::optional<View>& view) {
    return !view || (view->type == step.out.type && RowPitch(*view));
  };
  const bool has_small_pixels = step.in.dims.back() * SizeOf(step.in.type) < 16;
  return AreImages(step.in, step.out, step.form.window.size()) &&
         (IsDepthwise(step) || has_small_pixels || has_rows(step.in)) &&
         fits(step.filter) && fits(step.bias) && has_rows(step.residual) &&
         has_rows(step.out) &&
         (!step.bias || step.bias->dims == Dims{step.out.dims.back()}) &&
         (!step.residual || step.residual->dims == step.out.dims);
}

bool Holds(const RoiAlign& step) {
  return AreImages(step.in, step.out, 2) && IsDense(step.out);
}

bool Holds(const GroupStatistics& step) {
  if (step.in.rank() != 3) return false;
  const int64_t batch = step.in.dims[0];
  const int64_t channels = step.in.dims[2];
  return channels % step.groups == 0 && IsDense(step.out) &&
         step.out.type == DataType::kFloat32 &&
         step.out.dims == Dims{3, batch, channels} &&
         step.terms.size() <= GroupStatistics::kMaxTerms &&
         std::ranges::all_of(step.terms, [&](const ChannelTerm& term) {
           return term.values.dims == Dims{batch, channels} ||
                  term.values.dims == Dims{batch, step.groups};
         });
}

bool Holds(const Pool& step) {
  return AreImages(step.in, step.out, step.window.size());
}

bool Holds(const Resample& step) {
  return AreImages(step.in, step.out, step.axes.size()) &&
         std::ranges::all_of(step.axes, [](const Taps& taps) {
           return taps.sources.type == DataType::kInt32 &&
                  taps.weights.type == DataType::kFloat32 &&
                  taps.sources.dims == taps.weights.dims;
         });
}

bool StaysInside(const View& view, const Buffer& buffer) {
  int64_t first = view.offset;
  int64_t last = view.offset;
  for (int axis = 0; axis < view.rank(); ++axis) {
    (view.strides[axis] < 0 ? first : last) +=
        view.strides[axis] * (view.dims[axis] - 1);
  }
  return view.count() > 0 && first >= 0 &&
         static_cast<size_t>((last + 1) * SizeOf(view.type)) <= buffer.bytes;
}

// Of a buffer that has other parts still to be written.
bool IsWrittenBefore(const Plan& plan, const Step& reader, const View& view) {
  std::vector<bool> written(plan.buffers[view.buffer].bytes);
  for (const Step* step = plan.steps.data(); step != &reader; ++step) {
    for (const View* part : Writes(step->operation)) {
      if (part->buffer != view.buffer) continue;
      for (int64_t i = 0; i < part->count(); ++i)
        written[PositionOf(*part, i)] = true;
    }
  }
  for (int64_t i = 0; i < view.count(); ++i) {
    if (!written[PositionOf(view, i)]) return false;
  }
  return true;
}

absl::Status CheckScratch(const Plan& plan) {
  std::vector<int> first(plan.buffers.size(), -1);
  std::vector<int> last(plan.buffers.size(), -1);
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const auto note = [&](const View* view) {
      if (first[view->buffer] < 0) first[view->buffer] = i;
      last[view->buffer] = i;
    };
    std::ranges::for_each(Reads(plan.steps[i].operation), note);
    std::ranges::for_each(Writes(plan.steps[i].operation), note);
  }
  // What is used on both sides of a loop's edge lives through all of it.
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const auto* loop = std::get_if<Conditional>(&plan.steps[i].operation);
    if (loop == nullptr || !loop->max_rounds) continue;
    const int end = i + static_cast<int>(loop->body_steps);
    for (size_t id = 0; id < first.size(); ++id) {
      if (first[id] <= i && last[id] >= i) last[id] = std::max(last[id], end);
      if (first[id] <= end && last[id] > end)
        first[id] = std::min(first[id], i);
    }
  }
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& a = plan.buffers[i];
    if (a.kind != BufferKind::kScratch) continue;
    if (a.scratch_offset % kScratchAlignment != 0 ||
        a.scratch_offset + a.bytes > plan.scratch_bytes) {
      return absl::InternalError(absl::StrCat("buffer ", i, " is misplaced"));
    }
    for (size_t j = 0; j < i; ++j) {
      const Buffer& b = plan.buffers[j];
      if (b.kind == BufferKind::kScratch && first[i] <= last[j] &&
          first[j] <= last[i] &&
          a.scratch_offset < b.scratch_offset + b.bytes &&
          b.scratch_offset < a.scratch_offset + a.bytes) {
        return absl::InternalError(
            absl::StrCat("live buffers ", i, " and ", j, " overlap"));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckContract(const Plan& plan) {
  std::vector<size_t> bytes_written(plan.buffers.size());
  bool has_waited = false;
  // A body may write what the other branch or the round before has written.
  std::vector<bool> is_rewritten(plan.buffers.size());
  size_t conditional_steps = 0;
  for (const Step& step : plan.steps) {
    const bool is_in_body = conditional_steps > 0;
    if (is_in_body) {
      --conditional_steps;
    } else if (const auto* outer = std::get_if<Conditional>(&step.operation)) {
      conditional_steps = outer->body_steps + outer->else_steps;
    }
    const auto* scatter = std::get_if<Scatter>(&step.operation);
    bool holds = std::visit(
        [](const auto& operation) { return Holds(operation); }, step.operation);
    holds &= StartsSafely(plan, step.operation, has_waited);
    for (const View* view : Reads(step.operation)) {
      const Buffer& buffer = plan.buffers[view->buffer];
      holds &= StaysInside(*view, buffer) &&
               (buffer.kind != BufferKind::kOutput ||
                !std::holds_alternative<MatMul>(step.operation));
      if (is_in_body && IsOneOf<MatMul, Convolution>(step.operation))
        holds &= buffer.kind != BufferKind::kInput;
      // Each round adds a row to a scan output.
      if (is_in_body && scatter != nullptr &&
          view->buffer == scatter->out.buffer)
        continue;
      if (buffer.kind == BufferKind::kScratch ||
          buffer.kind == BufferKind::kOutput)
        holds &= bytes_written[view->buffer] == buffer.bytes ||
                 (is_rewritten[view->buffer] &&
                  bytes_written[view->buffer] > buffer.bytes) ||
                 (holds && buffer.kind == BufferKind::kScratch &&
                  IsWrittenBefore(plan, step, *view));
      if (buffer.kind == BufferKind::kWeight)
        holds &= WeightBytes(plan.weights[buffer.index]) == buffer.bytes &&
                 plan.weights[buffer.index].type == view->type;
    }
    for (const View* view : Writes(step.operation)) {
      const Buffer& buffer = plan.buffers[view->buffer];
      holds &=
          StaysInside(*view, buffer) && (buffer.kind == BufferKind::kOutput ||
                                         buffer.kind == BufferKind::kScratch);
      if (is_in_body) is_rewritten[view->buffer] = true;
      bytes_written[view->buffer] += view->count() * SizeOf(view->type);
    }
    if (!holds)
      return absl::InternalError(absl::StrCat(
          "step '", step.name, "' breaks the contract:\n", DescribePlan(plan)));
  }
  return CheckScratch(plan);
}

}  // namespace graphlease::model
