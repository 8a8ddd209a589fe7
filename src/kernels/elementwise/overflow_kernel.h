// Looks for an overflow in an fp16 result that a library has written.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_OVERFLOW_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_OVERFLOW_KERNEL_H_

#include <cstddef>
#include <cstdint>

namespace graphlease::kernels {

struct OverflowScanParams {
  static constexpr int kSources = 4;
  static constexpr int kThreads = 256;

  // In elements. A source is a whole buffer.
  int64_t result_start;
  int64_t result_count;
  int64_t source_counts[kSources];
  int32_t* flag;
};

// Raises the flag if the result has an infinity or NaN, and no source has. The
// grid may have any size.
using OverflowScanKernel = void (*)(const std::byte* result,
                                    const std::byte* source0,
                                    const std::byte* source1,
                                    const std::byte* source2,
                                    const std::byte* source3,
                                    OverflowScanParams params);

OverflowScanKernel GetOverflowScanKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_OVERFLOW_KERNEL_H_
