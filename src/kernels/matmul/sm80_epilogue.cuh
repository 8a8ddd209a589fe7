// The end of a tiled product: adds up the partial sums in shared memory,
// applies the epilogue, and writes the output.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_EPILOGUE_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_EPILOGUE_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/matmul/sm80_kernel.h"
#include "src/tensor/activation.h"

namespace graphlease::kernels {

// Of a power of two.
__device__ inline int Log2(int value) { return 31 - __clz(value); }

// A block's place in the product.
struct MatMulTile {
  __device__ explicit MatMulTile(const TiledMatMulParams& params)
      : first_row(blockIdx.y * params.tiling.rows()),
        first_column((blockIdx.x >> Log2(params.tiling.k_blocks)) *
                     params.tiling.columns()),
        rows(min(params.tiling.rows(), params.m - first_row)),
        columns(min(params.tiling.columns(), params.n - first_column)),
        rank(blockIdx.x & (params.tiling.k_blocks - 1)) {}

  const int first_row;
  const int first_column;
  const int rows;
  const int columns;
  // In the cluster.
  const int rank;
};

// The offset of a run of adjacent elements in this block's matrix of the batch.
__device__ inline int64_t RunOffset(const TiledMatMulParams::Matrix& matrix,
                                    int run) {
  return matrix.start + blockIdx.z * matrix.batch_stride + run * matrix.pitch;
}

// The blocks of a cluster take the tile's rows in turn, and a thread takes the
// same four columns of every few of its block's rows.
template <DataType kType>
class MatMulEpilogue {
 public:
  __device__ MatMulEpilogue(const TiledMatMulParams& params,
                            const MatMulTile& tile, const std::byte* bias,
                            const std::byte* residual, std::byte* output)
      : params_(params) {
    const int quads = params.tiling.columns() / 4;
    const int column = (threadIdx.x & (quads - 1)) * 4;
    const int own_row = threadIdx.x >> Log2(quads);
    const int own_step = blockDim.x >> Log2(quads);
    const int row = own_row * params.tiling.k_blocks + tile.rank;
    row_step_ = own_step * params.tiling.k_blocks;
    columns_ = tile.columns - column;
    rows_left_ = columns_ > 0 ? tile.rows - row : 0;
    sums_offset_ = params.shared.sums_start +
                   own_row * params.shared.sums_pitch + 4 * column;
    sums_step_ = own_step * params.shared.sums_pitch;

    const int byte = (tile.first_column + column) * ElementBytes();
    bias_ = bias + params.bias.start + byte;
    residual_ =
        residual + RunOffset(params.residual, tile.first_row + row) + byte;
    output_ = output + RunOffset(params.output, tile.first_row + row) + byte;
  }

  // Called early, so that the product hides their latency.
  __device__ void StartLoads() {
    bias_bits_ = Load(bias_, params_.has_bias && rows_left_ > 0);
    residual_bits_ = Load(residual_, params_.has_residual && rows_left_ > 0);
  }

  __device__ void Finish(const std::byte* shared) {
    const Quad bias = QuadFromBits(bias_bits_, Type());
#pragma unroll 1
    while (rows_left_ > 0) {
      const Quad residual = QuadFromBits(residual_bits_, Type());
      rows_left_ -= row_step_;
      if (params_.has_residual) {
        residual_ += row_step_ * params_.residual.pitch;
        residual_bits_ = Load(residual_, rows_left_ > 0);
      }
      Quad quad = AddParts(shared + sums_offset_);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        quad[i] = params_.alpha * quad[i] + bias[i] + residual[i];
      ApplyActivation<SizeOf(kType) == 2>(params_.activation, quad.values);
      Store(quad);
      sums_offset_ += sums_step_;
      output_ += row_step_ * params_.output.pitch;
    }
  }

 private:
  __device__ DataType Type() const {
    return params_.has_fp32_result ? DataType::kFloat32 : kType;
  }
  __device__ int ElementBytes() const {
    return Type() == DataType::kFloat32 ? 4 : 2;
  }

  __device__ uint4 Load(const std::byte* address, bool wanted) const {
    if (params_.whole_quads) return LoadQuadBits(address, Type(), wanted);
    uint32_t bits[4] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (wanted && i < columns_)
        bits[i] = LoadFloatBits(address + i * ElementBytes(), Type());
    }
    if (Type() == DataType::kFloat32)
      return {bits[0], bits[1], bits[2], bits[3]};
    return {bits[0] | bits[1] << 16, bits[2] | bits[3] << 16, 0, 0};
  }

  __device__ Quad AddParts(const std::byte* first) const {
    const int parts = params_.tiling.k_blocks * params_.tiling.k_warps;
    if (parts == 1) return At<Quad>(first);
    Quad sum = {};
#pragma unroll 2
    for (int part = 0; part < parts; part += 2) {
      const Quad a = At<Quad>(first + part * params_.shared.sums_stride);
      const Quad b = At<Quad>(first + (part + 1) * params_.shared.sums_stride);
#pragma unroll
      for (int i = 0; i < 4; ++i) sum[i] += a[i] + b[i];
    }
    return sum;
  }

  __device__ void Store(const Quad& quad) const {
    if (params_.whole_quads) {
      CheckOverflow(quad.values, params_.overflow);
      return StoreQuad(output_, Type(), quad);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i >= columns_) break;
      CheckOverflow(quad[i], params_.overflow);
      StoreFloat(output_ + i * ElementBytes(), Type(), quad[i]);
    }
  }

  const TiledMatMulParams& params_;
  const std::byte* bias_;
  const std::byte* residual_;
  std::byte* output_;
  uint4 bias_bits_;
  uint4 residual_bits_;
  int columns_;
  int rows_left_;
  int row_step_;
  int sums_offset_;
  int sums_step_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_EPILOGUE_CUH_
