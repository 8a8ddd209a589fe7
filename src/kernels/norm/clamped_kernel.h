// The norm of float16 rows that are clamped first.
//
// The bounds depend on whether any row has an infinity, but matter only to rows
// with huge elements, which are rare. So the first kernel takes each block's
// group of rows as if there were no others, and notes what it found. The second
// does again the groups for which that was wrong: nearly always none.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_CLAMPED_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_CLAMPED_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/norm/residual_kernel.h"

namespace graphlease::kernels {

// What a group of rows holds.
enum class Magnitude : uint8_t { kModerate, kHuge, kInfinite };

struct ClampedNormParams {
  // Its `first` is the input. It has no `second` and no `bias`.
  ResidualNormParams rows;
  // Without an infinity, and with one.
  float lows[2];
  float highs[2];
  // No bound changes an element of up to this magnitude.
  float moderate;
  int groups;
  // One for each group. Null if there is no second kernel.
  Magnitude* found;
};

using ClampedNormKernel = void (*)(const std::byte* input,
                                   const std::byte* scale,
                                   const std::byte* shift, std::byte* sum,
                                   std::byte* output, ClampedNormParams params);

// Launch it with RowShape(), and a thread for each `thread_chunks` of a row.
ClampedNormKernel ClampingKernelFor(int thread_chunks);
// Takes the same blocks, and any number of them.
ClampedNormKernel ReclampingKernelFor(int thread_chunks);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_CLAMPED_KERNEL_H_
