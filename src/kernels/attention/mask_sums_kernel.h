// Adds up rows of integers, with a block for each.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_SUMS_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_SUMS_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/tensor/data_type.h"

namespace graphlease::kernels {

inline constexpr int kMaskSumThreads = 512;

using MaskSumKernel = void (*)(const std::byte* mask, int64_t width,
                               std::byte* sums);

// For int32 or int64.
MaskSumKernel MaskSumKernelFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_SUMS_KERNEL_H_
