// Dynamic quantization in two passes. Each block of the first finds the range
// of its part, and each block of the second merges those ranges.

#ifndef GRAPHLEASE_SRC_KERNELS_QUANTIZED_QUANTIZE_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_QUANTIZED_QUANTIZE_KERNEL_H_

#include <cstddef>
#include <cstdint>

namespace graphlease::kernels {

// Of both passes, and the most blocks that the first may have.
inline constexpr int kQuantizeThreads = 512;

// The starts are in bytes.
struct QuantizeParams {
  int64_t count;
  // How many groups of four are aligned, and so moved at once.
  int64_t quads;
  int ranges;
  int64_t input_start;
  int64_t ranges_start;
  int64_t output_start;
  int64_t scale_start;
  int64_t zero_start;
};

using RangeKernel = void (*)(const std::byte* input, std::byte* ranges,
                             QuantizeParams params);
using QuantizeKernel = void (*)(const std::byte* input, const std::byte* ranges,
                                std::byte* output, std::byte* scale,
                                std::byte* zero, QuantizeParams params);

RangeKernel GetRangeKernel();
QuantizeKernel GetQuantizeKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_QUANTIZED_QUANTIZE_KERNEL_H_
