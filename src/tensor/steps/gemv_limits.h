// Which products a GEMV takes, beyond those of kMaxProductRows rows or fewer.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_GEMV_LIMITS_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_GEMV_LIMITS_H_

#include <cstdint>

#include "src/tensor/data_type.h"
#include "src/tensor/step_limits.h"
#include "src/tensor/steps/matmul.h"
#include "src/tensor/view.h"

namespace graphlease {

// The pipelined GEMV passes over the weights once for each group of this many
// rows.
inline constexpr int kGemvGroupRows = 16;
// Past this, unpacking the weights for a GEMM is quicker.
inline constexpr int kMaxInt4ProductRows = 2 * kGemvGroupRows;
// Its grid has a layer for every few thousand terms.
inline constexpr int64_t kMaxPipelinedTerms = 1 << 24;
// A GEMV reads a row-major weight in narrow strips, which cost more than fusing
// gains once it is this large.
inline constexpr int64_t kMaxRowMajorGemvBytes = 16 << 20;

// Whether packed weights, with rows of `k` elements, suit the pipelined GEMV.
inline bool SuitsInt4Gemv(const Packing& packing, int64_t k) {
  return packing.bits == 4 && packing.block >= 32 && k % 64 == 0 && k <= kMaxPipelinedTerms &&
         SizeOf(packing.scales.type) == 2 &&
         !(packing.zeros && IsFloat(packing.zeros->type));
}

// The same for a plain weight of [k, n], which it reads eight elements at a
// time.
inline bool SuitsPipelinedGemv(const View& b, Gating gating) {
  const auto is_pitch = [](int64_t stride) {
    return stride > 0 && stride % 8 == 0 && stride <= kMaxRowProductExtent;
  };
  if (SizeOf(b.type) != 2 || b.dims[0] % 8 != 0 || b.dims[0] > kMaxPipelinedTerms || b.offset % 8 != 0)
    return false;
  if (b.strides[0] == 1) return is_pitch(b.strides[1]);
  return b.strides[1] == 1 && is_pitch(b.strides[0]) &&
         b.dims[1] % (gating == Gating::kNone ? 8 : 16) == 0;
}

// The most rows that `step` may have, as its weights and its norm are.
inline int64_t MaxRowsOf(const RowProduct& step) {
  const int64_t k = step.a.dims[1];
  if (step.packing ? !SuitsInt4Gemv(*step.packing, k)
                   : !SuitsPipelinedGemv(step.b, step.gating))
    return kMaxProductRows;
  return step.packing && !step.norm ? kMaxInt4ProductRows : kGemvGroupRows;
}

// Whether a product of these rows may normalize them. Where shared memory is
// short, more than kMaxProductRows of them go in two groups.
inline bool MayNormalizeRows(const RowProduct& step) {
  const int64_t m = step.a.dims[0];
  return NormalizedRowsFit(m > kMaxProductRows ? (m + 1) / 2 : m,
                           step.a.dims[1], SizeOf(FactorType(step)));
}

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_GEMV_LIMITS_H_
