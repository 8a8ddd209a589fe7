// One pass of Stockham's FFT, for any radix. A thread computes one element.

#ifndef GRAPHLEASE_SRC_KERNELS_SEQUENCE_FOURIER_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_SEQUENCE_FOURIER_KERNEL_H_

#include <cstddef>
#include <cstdint>

namespace graphlease::kernels {

// Launched with FlatShape(count). The starts are in bytes.
struct FourierParams {
  int64_t count;
  int64_t length;
  int64_t radix;
  // The product of this pass's radix and all earlier ones.
  int64_t span;
  int64_t input_start;
  int64_t output_start;
  float sign;  // Of the exponent.
  float scale;
};

using FourierKernel = void (*)(const std::byte* input, std::byte* output,
                               FourierParams params);

FourierKernel GetFourierKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_SEQUENCE_FOURIER_KERNEL_H_
