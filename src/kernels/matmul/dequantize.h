// Unpacking of quantized weights, for a GEMM or after a gather.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_DEQUANTIZE_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_DEQUANTIZE_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/matmul/packing_params.h"
#include "src/tensor/steps/matmul.h"

namespace graphlease::kernels {

absl::StatusOr<Choice> Choose(const Target& target, const Dequantize& step);

// That each row of `bytes` holds `length` elements.
absl::Status CheckPacking(const Checker& checker, const View& bytes,
                          const Packing& packing, int64_t length);
PackingParams ParamsOf(const Packing& packing);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_DEQUANTIZE_H_
