// Looks for an overflow in an fp16 result that a library has written.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_OVERFLOW_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_OVERFLOW_KERNEL_H_

#include <cstddef>
#include <cstdint>

namespace graphlease::kernels {

struct OverflowScanParams {
  static constexpr int kSources = 4;
  static constexpr int kThreads = 256;

  // In elements.
  struct Rows {
    int64_t start;
    int64_t width;
    int64_t count;
    int64_t pitch;
  };

  Rows result;
  Rows sources[kSources];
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
