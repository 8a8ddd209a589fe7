// Dynamic quantization, and products of 8-bit integers.

#ifndef GRAPHLEASE_SRC_KERNELS_QUANTIZED_QUANTIZED_H_
#define GRAPHLEASE_SRC_KERNELS_QUANTIZED_QUANTIZED_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/quantized.h"

namespace graphlease::kernels {

absl::StatusOr<Choice> Choose(const Target& target,
                              const DynamicQuantize& step);
absl::StatusOr<Choice> Choose(const Target& target, const IntegerProduct& step);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_QUANTIZED_QUANTIZED_H_
