#include "src/model/operators/attention_core.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/product.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

constexpr DataType kScore = DataType::kFloat32;
constexpr DataType kIndex = DataType::kInt64;
constexpr double kHidden = -std::numeric_limits<double>::infinity();

}  // namespace

absl::StatusOr<View> SplitHeads(Lowering& op, const View& x, int64_t heads) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || heads <= 0 || x.dims[2] % heads != 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot split ", FormatDims(x.dims), " into ", heads, " heads"));
  }
  GL_ASSIGN_OR_RETURN(
      const View split,
      op.Reshaped(x, {x.dims[0], x.dims[1], heads, x.dims[2] / heads}));
  return Permute(split, {0, 2, 1, 3});
}

absl::StatusOr<View> MergeHeads(Lowering& op, const View& x) {
  return op.Reshaped(Permute(x, {0, 2, 1, 3}),
                     {x.dims[0], x.dims[2], x.dims[1] * x.dims[3]});
}

absl::StatusOr<AttentionBuilder> AttentionBuilder::Create(Lowering& op, View q,
                                                          View k, View v) {
  if (k.dims[0] != q.dims[0] || k.dims[1] == 0 || q.dims[1] % k.dims[1] != 0 ||
      k.dims[3] != q.dims[3] ||
      v.dims != Dims{k.dims[0], k.dims[1], k.dims[2], v.dims[3]}) {
    return absl::InvalidArgumentError(absl::StrCat(
        "queries ", FormatDims(q.dims), ", keys ", FormatDims(k.dims),
        " and values ", FormatDims(v.dims), " do not fit together"));
  }
  AttentionBuilder builder(op, std::move(q), std::move(k), std::move(v));
  GL_RETURN_IF_ERROR(CheckDims(builder.score_dims_));
  return builder;
}

AttentionBuilder::AttentionBuilder(Lowering& op, View q, View k, View v)
    : op_(op),
      q_(std::move(q)),
      k_(std::move(k)),
      v_(std::move(v)),
      score_dims_({q_.dims[0], q_.dims[1], q_.dims[2], k_.dims[2]}) {}

absl::Status AttentionBuilder::AddBias(const View& bias) {
  const std::optional<View> full = Broadcast(bias, score_dims_);
  if (!full.has_value()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a mask of ", FormatDims(bias.dims),
                     " does not fit scores of ", FormatDims(score_dims_)));
  }
  GL_ASSIGN_OR_RETURN(
      mask_, mask_.has_value()
                 ? op_.Map(Opcode::kAdd, kScore, {*mask_, *full})
                 : op_.Cast(*full, bias.type == q_.type ? q_.type : kScore));
  return absl::OkStatus();
}

absl::Status AttentionBuilder::Allow(const View& allowed, double penalty) {
  GL_ASSIGN_OR_RETURN(const View bias, op_.Map(Opcode::kSelect, kScore,
                                               {allowed, op_.Scalar(kScore, 0),
                                                op_.Scalar(kScore, penalty)}));
  return AddBias(bias);
}

absl::Status AttentionBuilder::Window(const View& offset, int64_t before,
                                      int64_t after) {
  if (after == 0 && offset.count() == 1 && op_.IsOnHost(offset) &&
      op_.Element(offset, 0).integer == score_dims_[3] - score_dims_[2]) {
    causal_ = true;
    after = -1;
  }
  return MaskWindow(offset, before, after);
}

void AttentionBuilder::OverCache(AttentionExtras extras) {
  causal_ = true;
  extras_ = std::move(extras);
}

absl::Status AttentionBuilder::MaskWindow(const View& offset, int64_t before,
                                          int64_t after) {
  if (before < 0 && after < 0) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(View queries, Positions(op_, {score_dims_[2]}, 0).view());
  GL_ASSIGN_OR_RETURN(
      queries, op_.Map(Opcode::kAdd, kIndex, {InsertAxis(queries, 1), offset}));
  GL_ASSIGN_OR_RETURN(const View keys,
                      Positions(op_, {score_dims_[3]}, 0).view());
  const auto limit = [&](const View& later, const View& earlier,
                         int64_t most) -> absl::Status {
    if (most < 0) return absl::OkStatus();
    GL_ASSIGN_OR_RETURN(const View distance,
                        op_.Map(Opcode::kSub, kIndex, {later, earlier}));
    GL_ASSIGN_OR_RETURN(
        const View near,
        op_.Map(Opcode::kLessOrEqual, kIndex,
                {distance, op_.Scalar(kIndex, static_cast<double>(most))}));
    return Allow(near, kHidden);
  };
  GL_RETURN_IF_ERROR(limit(queries, keys, before));
  return limit(keys, queries, after);
}

absl::StatusOr<View> AttentionBuilder::Finish(Stages* stages) {
  const int64_t size = q_.dims[3];
  float scale = AttributeOr(op_.node(), "scale", 0.0F);
  if (scale == 0) scale = 1 / std::sqrt(static_cast<float>(size));
  const float softcap = AttributeOr(op_.node(), "softcap", 0.0F);
  if (extras_.lengths.has_value() ||
      (stages == nullptr && k_.count() > 0 && v_.count() > 0 &&
       (size == v_.dims[3] || q_.dims[2] > 1) &&
       std::max(size, v_.dims[3]) <=
           MaxFusedHeadSize(SizeOf(q_.type), q_.dims[2], k_.dims[2])))
    return Fused(scale, softcap);
  Stages unwanted;
  return WrittenOut(scale, softcap, stages == nullptr ? unwanted : *stages);
}

absl::StatusOr<View> AttentionBuilder::Fused(float scale, float softcap) {
  for (View* operand : {&q_, &k_, &v_}) {
    if (operand->strides.back() == 1) continue;
    GL_ASSIGN_OR_RETURN(
        *operand, op_.Emit(MakeCopy(*operand, op_.draft().AddScratch(
                                                  q_.type, operand->dims))));
  }
  Boxed<AttentionExtras> extras;
  extras_.softcap = std::max(softcap, 0.0F);
  if (extras_.lengths.has_value() || softcap > 0) extras = extras_;
  const Dims dims = {q_.dims[0], q_.dims[1], q_.dims[2], v_.dims[3]};
  return op_.Emit(Attention{.q = q_,
                            .k = k_,
                            .v = v_,
                            .scale = scale,
                            .mask = mask_,
                            .causal = causal_,
                            .zero_rows = ZeroRows::kMasked,
                            .extras = std::move(extras),
                            .out = op_.draft().AddScratch(q_.type, dims)});
}

absl::StatusOr<View> AttentionBuilder::MultiplyGroups(const View& a,
                                                      const View& b,
                                                      float alpha) {
  GL_ASSIGN_OR_RETURN(
      const View groups,
      op_.Reshaped(a, {a.dims[0], b.dims[1], a.dims[1] / b.dims[1] * a.dims[2],
                       a.dims[3]}));
  GL_ASSIGN_OR_RETURN(const View product, Multiply(op_, groups, b, alpha));
  return op_.Reshaped(product, {a.dims[0], a.dims[1], a.dims[2], b.dims[3]});
}

absl::StatusOr<View> AttentionBuilder::WrittenOut(float scale, float softcap,
                                                  Stages& stages) {
  if (causal_) {
    const auto offset = static_cast<double>(score_dims_[3] - score_dims_[2]);
    GL_RETURN_IF_ERROR(MaskWindow(op_.Scalar(kIndex, offset), -1, 0));
  }
  GL_ASSIGN_OR_RETURN(View x, MultiplyGroups(q_, TransposeMatrix(k_), scale));
  GL_ASSIGN_OR_RETURN(x, op_.Cast(x, kScore));
  stages[0] = x;
  if (softcap > 0) {
    const View cap = op_.Scalar(kScore, softcap);
    GL_ASSIGN_OR_RETURN(x, op_.Map(Opcode::kDiv, kScore, {x, cap}));
    GL_ASSIGN_OR_RETURN(x, op_.Map(Opcode::kTanh, kScore, {x}));
    GL_ASSIGN_OR_RETURN(x, op_.Map(Opcode::kMul, kScore, {x, cap}));
  }
  stages[1] = x;
  if (mask_.has_value()) {
    GL_ASSIGN_OR_RETURN(x, op_.Map(Opcode::kAdd, kScore, {x, *mask_}));
  }
  stages[2] = x;
  GL_ASSIGN_OR_RETURN(
      x, op_.Emit(Softmax{x, op_.draft().AddScratch(kScore, x.dims)}));
  if (mask_.has_value()) {
    GL_ASSIGN_OR_RETURN(
        const View hidden,
        op_.Map(Opcode::kEqual, kScore, {*mask_, op_.Scalar(kScore, kHidden)}));
    GL_ASSIGN_OR_RETURN(x, op_.Map(Opcode::kSelect, kScore,
                                   {hidden, op_.Scalar(kScore, 0), x}));
  }
  stages[3] = x;
  GL_ASSIGN_OR_RETURN(x, op_.Cast(x, v_.type));
  return MultiplyGroups(x, v_, 1);
}

}  // namespace graphlease::model
