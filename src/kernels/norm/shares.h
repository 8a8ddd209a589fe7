// How the kernels of share.cuh divide a norm's rows among threads.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_SHARES_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_SHARES_H_

#include <optional>

#include "src/kernels/launch/cards.h"
#include "src/kernels/launch/target.h"
#include "src/kernels/norm/residual_kernel.h"
#include "src/tensor/steps/norm.h"

namespace graphlease::kernels {

// Without the tensors. The width is whole chunks.
ResidualNormParams RowParamsOf(const Norm& norm);

inline const View* PointerTo(const std::optional<View>& tensor) {
  return tensor.has_value() ? &*tensor : nullptr;
}

// Whether the tensor is absent, or of `type` with evenly spaced rows of chunks.
bool Describe(const Target& target, const View* tensor, DataType type,
              ResidualNormParams::Rows& rows);

// Whether the bandwidth of memory matters more than its latency.
bool HasManyRows(const ResidualNormParams& params, const Card& device);

// From 1 to kMaxThreadChunks, and 3 or 4 for many rows.
int ThreadChunks(const ResidualNormParams& params, bool many_rows);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_SHARES_H_
