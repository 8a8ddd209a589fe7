// What ONNX's and Microsoft's attention operators have in common.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_ATTENTION_CORE_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_ATTENTION_CORE_H_

#include <array>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"

namespace graphlease::model {

// [batch, length, heads * size] as [batch, heads, length, size]. A tensor of
// rank four is so already.
absl::StatusOr<View> SplitHeads(Lowering& op, const View& x, int64_t heads);
absl::StatusOr<View> MergeHeads(Lowering& op, const View& x);

// softmax(scale * q x transpose(k) + masks) x v, put together term by term.
class AttentionBuilder {
 public:
  // The scores when scaled, capped, masked and normalized.
  using Stages = std::array<View, 4>;

  // Takes [batch, heads, length, size] views. k and v may have fewer heads.
  static absl::StatusOr<AttentionBuilder> Create(Lowering& op, View q, View k,
                                                 View v);

  // [batch, heads, queries, keys], to which every mask must broadcast.
  const Dims& score_dims() const { return score_dims_; }

  absl::Status AddBias(const View& bias);
  // Adds `penalty` to the scores where `allowed` is false.
  absl::Status Allow(const View& allowed, double penalty);
  // Hides the keys more than `before` and `after` positions from a query's own,
  // which is its index plus `offset`. A negative bound is none.
  absl::Status Window(const View& offset, int64_t before, int64_t after);

  // Makes it causal over a cache, of which `extras` says what is present.
  void OverCache(AttentionExtras extras);

  // Reads the node's `scale` and `softcap`. Rows that are hidden throughout
  // give zeros. With `stages`, it keeps the scores too, in float32.
  absl::StatusOr<View> Finish(Stages* stages = nullptr);

 private:
  AttentionBuilder(Lowering& op, View q, View k, View v);

  absl::StatusOr<View> Fused(float scale, float softcap);
  absl::StatusOr<View> WrittenOut(float scale, float softcap, Stages& stages);
  // [batch, heads, m, k] x [batch, kv_heads, k, n].
  absl::StatusOr<View> MultiplyGroups(const View& a, const View& b,
                                      float alpha);
  absl::Status MaskWindow(const View& offset, int64_t before, int64_t after);

  Lowering& op_;
  View q_;
  View k_;
  View v_;
  Dims score_dims_;
  std::optional<View> mask_;
  bool causal_ = false;
  AttentionExtras extras_;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_ATTENTION_CORE_H_
