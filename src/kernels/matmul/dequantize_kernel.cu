#include "src/kernels/matmul/dequantize_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/matmul/int4_unpacker.cuh"
#include "src/kernels/matmul/packing.cuh"

namespace graphlease::kernels {
namespace {

template <DataType kType>
__global__ void UnpackRows(const std::byte* input, const std::byte* scales,
                           const std::byte* zeros, std::byte* output,
                           const __grid_constant__ DequantizeParams params) {
  constexpr int kCount = kDequantizedElements;
  const PackingParams& packing = params.packing;
  const int bits = packing.bits;
  int64_t row = GlobalThreadIndex();
  const int64_t first = kCount * TakeRemainder(row, params.threads_per_row);
  const int64_t block = first >> packing.block_shift;
  const int count = min(params.row_length - first, int64_t{kCount});
  input +=
      params.input_start + row * params.input_stride + first / kCount * bits;
  output +=
      params.output_start + row * params.output_stride + first * SizeOf(kType);
  AwaitPredecessor();
  if (GlobalThreadIndex() >= params.threads) return;

  uint64_t integers = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (8 * i < count * bits)
      integers |= uint64_t{At<uint8_t>(input + i)} << 8 * i;
  }
  const float scale =
      FloatFromBits(LoadScaleBits<kType>(packing, scales, row, block), kType);
  const float zero =
      packing.zeros == PackingParams::Zeros::kFloats
          ? LoadFloat(zeros + packing.zeros_start + row * packing.zeros_stride +
                          block * SizeOf(kType),
                      kType)
          : ZeroIn(packing, LoadZeroByte(packing, zeros, row, block), block);
  float values[kCount];
#pragma unroll
  for (float& value : values) {
    value = (static_cast<float>(static_cast<uint32_t>(integers) &
                                ((1U << bits) - 1)) -
             zero) *
            scale;
    integers >>= bits;
  }
  if (!params.in_chunks) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < count) StoreFloat(output + i * SizeOf(kType), kType, values[i]);
    }
  } else if constexpr (kType == DataType::kFloat32) {
    At<Quad>(output) = {values[0], values[1], values[2], values[3]};
    At<Quad>(output + sizeof(Quad)) = {values[4], values[5], values[6],
                                       values[7]};
  } else {
    Chunk chunk;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      chunk[i] = PackPair(values[2 * i], values[2 * i + 1], kType);
    At<Chunk>(output) = chunk;
  }
}

template <DataType kType>
__global__ void UnpackInt4Rows(
    const std::byte* input, const std::byte* scales, const std::byte* zeros,
    std::byte* output, const __grid_constant__ DequantizeParams params) {
  constexpr int kInFlight = 4;
  const PackingParams& packing = params.packing;
  const int64_t row = GlobalThreadIndex() / kWarpSize;
  const int words = params.row_length / 8;
  input += params.input_start + row * params.input_stride;
  output += params.output_start + row * params.output_stride;
  AwaitPredecessor();
  if (GlobalThreadIndex() >= params.threads) return;

  for (int first = threadIdx.x % kWarpSize; first < words;
       first += kInFlight * kWarpSize) {
    uint32_t integers[kInFlight];
    uint32_t scale_bits[kInFlight];
    uint32_t zero_bytes[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int word = min(first + i * kWarpSize, words - 1);
      const int block = word * 8 >> packing.block_shift;
      integers[i] = At<uint32_t>(input + word * 4);
      scale_bits[i] = LoadScaleBits<kType>(packing, scales, row, block);
      zero_bytes[i] = LoadZeroByte(packing, zeros, row, block);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int word = first + i * kWarpSize;
      if (word >= words) break;
      const Int4Unpacker<kType> unpack(
          scale_bits[i],
          ZeroIn(packing, zero_bytes[i], word * 8 >> packing.block_shift));
      uint32_t pairs[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) pairs[j] = unpack(integers[i], j);
      At<Chunk>(output + word * kChunkBytes) = {
          LowHalves(pairs[0], pairs[1]), LowHalves(pairs[2], pairs[3]),
          HighHalves(pairs[0], pairs[1]), HighHalves(pairs[2], pairs[3])};
    }
  }
}

}  // namespace

DequantizeKernel DequantizeInt4KernelFor(DataType type) {
  return type == DataType::kFloat16 ? UnpackInt4Rows<DataType::kFloat16>
                                    : UnpackInt4Rows<DataType::kBFloat16>;
}

DequantizeKernel DequantizeKernelFor(DataType type) {
  if (type == DataType::kFloat16) return UnpackRows<DataType::kFloat16>;
  if (type == DataType::kBFloat16) return UnpackRows<DataType::kBFloat16>;
  return UnpackRows<DataType::kFloat32>;
}

}  // namespace graphlease::kernels
