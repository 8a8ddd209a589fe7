// Which products on packed weights take more than kMaxProductRows rows.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_PACKED_ROWS_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_PACKED_ROWS_H_

#include <algorithm>
#include <cstdint>

#include "src/tensor/data_type.h"
#include "src/tensor/step_limits.h"
#include "src/tensor/steps/matmul.h"

namespace graphlease {

inline constexpr int kMaxInt4ProductRows = 32;
// A row must fit in shared memory.
inline constexpr int64_t kMaxInt4ProductTerms = int64_t{1} << 15;

// Whether the weights, with rows of `k` elements, suit the int4 GEMV.
inline bool SuitsInt4Gemv(const Packing& packing, int64_t k) {
  return packing.bits == 4 && packing.block >= 32 && k % 32 == 0 &&
         k <= kMaxInt4ProductTerms && SizeOf(packing.scales.type) == 2;
}

// The int4 GEMV passes over the weights once for each group of rows that fits
// in shared memory. Past this many rows, unpacking the weights for a GEMM is
// quicker.
inline int64_t MaxPackedProductRows(const Packing& packing, int64_t k) {
  constexpr int64_t kMaxElements = int64_t{1} << 19;
  return SuitsInt4Gemv(packing, k)
             ? std::min<int64_t>(kMaxInt4ProductRows,
                                 kMaxElements / std::max<int64_t>(k, 1))
             : kMaxProductRows;
}

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_PACKED_ROWS_H_
