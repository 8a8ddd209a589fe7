// A Packing as the kernels take it. Offsets and strides are in bytes.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_PACKING_PARAMS_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_PACKING_PARAMS_H_

#include <cstdint>

namespace graphlease::kernels {

struct PackingParams {
  enum class Zeros : uint8_t { kMiddle, kPacked, kFloats };

  int bits;
  int block_shift;
  Zeros zeros;
  int64_t scales_start;
  int64_t scales_stride;
  int64_t zeros_start;
  int64_t zeros_stride;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_PACKING_PARAMS_H_
