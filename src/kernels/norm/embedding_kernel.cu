#include "src/kernels/norm/embedding_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/norm/share.cuh"

namespace graphlease::kernels {
namespace {

using Params = EmbeddingNormParams;
constexpr int kChunks = Params::kThreadChunks;

// The bits of an index, or zero. With no branch, several are in flight at once.
__device__ uint2 LoadIndexBits(const std::byte* address, int bytes) {
  uint2 bits = {};
  asm volatile(
      "{ .reg .pred any, wide;\n"
      "  setp.ne.u32 any, %3, 0;\n"
      "  setp.eq.u32 wide, %3, 8;\n"
      "  @any ld.global.u32 %0, [%2];\n"
      "  @wide ld.global.u32 %1, [%2 + 4]; }"
      : "+r"(bits.x), "+r"(bits.y)
      : "l"(address), "r"(bytes)
      : "memory");
  return bits;
}

template <DataType kType>
__global__ void __launch_bounds__(ResidualNormParams::kMaxThreads, 2)
    NormalizeEmbeddings(const std::byte* values0, const std::byte* values1,
                        const std::byte* values2, const std::byte* values3,
                        const std::byte* indices0, const std::byte* indices1,
                        const std::byte* indices2, const std::byte* indices3,
                        const std::byte* scale, const std::byte* shift,
                        std::byte* sum, std::byte* output,
                        const __grid_constant__ Params params) {
  using Row = Share<kType, kChunks>;
  constexpr int kCount = kChunks * kShareChunkElements;
  const std::byte* const values[] = {values0, values1, values2, values3};
  const std::byte* const indices[] = {indices0, indices1, indices2, indices3};
  const ResidualNormParams& rows = params.rows;
  AwaitPredecessor();
  const int64_t row = RowIndex();
  const bool active = row < rows.row_count;
  const int chunks = active ? ChunksWithin<kChunks>(rows.row_chunks) : 0;
  auto sequence = static_cast<uint32_t>(row);
  const uint32_t token = params.tokens.TakeRemainder(sequence);

  int64_t offsets[kMaxNormAddends];
  uint2 index_bits[kMaxNormAddends];
#pragma unroll
  for (int i = 0; i < kMaxNormAddends; ++i) {
    const Params::Addend& addend = params.addends[i];
    offsets[i] = addend.start + sequence * addend.sequence_stride +
                 token * addend.token_stride;
    const int bytes = addend.table.index_type == DataType::kInt32 ? 4 : 8;
    index_bits[i] = LoadIndexBits(indices[i] + offsets[i],
                                  active && addend.table.present ? bytes : 0);
  }
  Row scales;
  Row shifts;
  scales.Load(scale + Row::Start(rows.scale, 0),
              rows.scale.present ? chunks : 0, 1);
  shifts.Load(shift + Row::Start(rows.shift, 0),
              rows.shift.present ? chunks : 0, 0);

  Row addends[kMaxNormAddends];
  bool strays = false;
#pragma unroll
  for (int i = 0; i < kMaxNormAddends; ++i) {
    const NormParams::Table& table = params.addends[i].table;
    const auto [low, high] = index_bits[i];
    int64_t entry = table.index_type == DataType::kInt32
                        ? static_cast<int32_t>(low)
                        : static_cast<int64_t>(uint64_t{high} << 32 | low);
    if (entry < 0) entry += table.entries;
    const bool is_outside =
        table.present && (entry < 0 || entry >= table.entries);
    strays |= is_outside;
    const int64_t start =
        table.present
            ? table.start + (is_outside ? 0 : entry) * table.entry_stride
            : offsets[i];
    addends[i].Load(values[i] + Row::Start({.start = start}, 0),
                    i < params.addend_count && !is_outside ? chunks : 0, 0);
  }
  // Keeps the loads ahead of the first use of any.
  __syncwarp();
  float x[kCount];
#pragma unroll
  for (int j = 0; j < kCount; ++j) {
    x[j] = addends[0][j];
#pragma unroll
    for (int i = 1; i < kMaxNormAddends; ++i) x[j] += addends[i][j];
  }
  if (rows.sum.present) Row::Store(x, sum + Row::Start(rows.sum, row), chunks);
  const float factor = CenterRow<kChunks>(rows, chunks, x);
#pragma unroll
  for (int j = 0; j < kCount; ++j)
    x[j] = fmaf(x[j] * factor, scales[j], shifts[j]);
  Row::Store(x, output + Row::Start(rows.output, row), chunks);
  if (strays && active && params.index_error != nullptr)
    *params.index_error = 1;
}

}  // namespace

EmbeddingNormKernel EmbeddingNormKernelFor(DataType type) {
  return type == DataType::kFloat16 ? NormalizeEmbeddings<DataType::kFloat16>
                                    : NormalizeEmbeddings<DataType::kBFloat16>;
}

}  // namespace graphlease::kernels
