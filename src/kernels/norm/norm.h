// Layer and RMS normalization over the last axis, fused with the sum before it.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_NORM_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_NORM_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"
#include "src/kernels/norm/norm_kernel.h"

namespace graphlease::kernels {

// An input, a residual, a bias (zero strides on the leading axes), or rows of
// an embedding table.
struct NormAddend {
  // Has the output's dims, or with `indices` is a table [entries, width].
  Input values;
  // The table's entry for each row: the output's dims without the last. As in
  // Gather, they are int32 or int64, and may be negative.
  std::optional<Input> indices;
  // Promises that no work still queued writes `values`, which may then be read
  // while earlier kernels run.
  bool is_constant = false;
};

// output = normalize(sum of addends) * scale + shift, computed in fp32. Each
// tensor but the indices is fp32, fp16 or bf16; they may differ.
struct Norm {
  // False for RMS normalization.
  bool subtract_mean = true;
  float epsilon = 1e-5F;
  // One to kMaxNormAddends.
  std::vector<NormAddend> addends;
  // [width].
  std::optional<Input> scale;
  std::optional<Input> shift;
  Output output;
  // Receives the sum itself.
  std::optional<Output> sum;
  // As in Gather.
  int32_t* index_error = nullptr;
  // As an addend's `is_constant`, for the scale and the shift.
  bool affine_is_constant = false;
};

absl::Status Launch(Recorder& recorder, const Norm& norm);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_NORM_H_
