#include "src/kernels/sequence/fourier_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

__global__ void TransformPass(const std::byte* input, std::byte* output,
                              const __grid_constant__ FourierParams params) {
  const int64_t position = GlobalThreadIndex();
  const int64_t earlier_span = params.span / params.radix;
  int64_t row = position;
  int64_t group = TakeRemainder(row, params.length);
  const int64_t frequency = TakeRemainder(group, params.span);
  const float* term = &At<float>(input + params.input_start) +
                      2 * (row * params.length + group * earlier_span +
                           frequency % earlier_span);
  const int64_t stride = 2 * (params.length / params.radix);
  AwaitPredecessor();
  if (position >= params.count) return;

  float real = 0;
  float imaginary = 0;
  // Counted in integers, so that the angle's error does not grow.
  int64_t turn = 0;
  for (int64_t i = 0; i < params.radix; ++i, term += stride) {
    float sine;
    float cosine;
    sincospif(params.sign * 2 * turn / params.span, &sine, &cosine);
    real += term[0] * cosine - term[1] * sine;
    imaginary += term[0] * sine + term[1] * cosine;
    turn += frequency;
    if (turn >= params.span) turn -= params.span;
  }
  float* const result = &At<float>(output + params.output_start) + 2 * position;
  result[0] = real * params.scale;
  result[1] = imaginary * params.scale;
}

}  // namespace

FourierKernel GetFourierKernel() { return TransformPass; }

}  // namespace graphlease::kernels
