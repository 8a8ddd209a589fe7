// The sums of the rows of an attention mask, whose width a replay may change.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_SUMS_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_SUMS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "graphlease/bindings.h"
#include "graphlease/recorder.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// `type` is int32 or int64. `mask` starts a dense matrix with `width` columns
// and a row for each of `sums`.
absl::Status SumRows(Recorder& recorder, DataType type,
                     const In<std::byte>& mask, const Scalar<int64_t>& width,
                     const Out<std::byte>& sums);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_SUMS_H_
