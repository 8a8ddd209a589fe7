// The product of a few rows of 16-bit values with a large constant matrix of
// that type or of 4-bit integers. A block takes up to 8 rows, or 16 of the
// latter.
//
// A block stays on its multiprocessor, with the rows in shared memory. A team
// of its warps takes a tile of 16 columns, and shares out its slices along k.
// Each warp streams those through stages of its own in shared memory, which it
// fills while the preceding kernel still runs. Where the rows are too long for
// shared memory, blocks split k, and a second kernel adds their sums.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_KERNEL_H_

#include <cstddef>

#include "src/kernels/matmul/gemv_kernel.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

struct PipelinedGemvParams {
  static constexpr int kMaxStages = 8;
  // A slice has a line of each of a tile's columns.
  static constexpr int kLineBytes = 128;
  static constexpr int kSliceBytes = 16 * kLineBytes;
  // After those of packed weights, a stage has two words of scales for each
  // lane, and then two of zeros if there are any.
  static constexpr int kLaneWordsBytes = 2 * 32 * 4;
  // Shared memory starts with two sums of each warp for the norm, some zeros,
  // and the threads' sums of two columns for each row that they have.
  static constexpr int kNormSumsBytes = 128;
  static constexpr int kZerosBytes = 256;
  static constexpr int kSumsStart = kNormSumsBytes + kZerosBytes;
  // Up to this many rows, packed weights are multiplied as integers.
  static constexpr int kFewRows = 2;

  static constexpr int WarpsFor(int rows) { return rows > 8 ? 16 : 8; }
  // So many stages in flight keep the memory busy.
  static constexpr int BusyStagesFor(bool packed, int rows) {
    return packed && rows > kFewRows ? 3 : 4;
  }
  static constexpr int SliceLength(bool packed) {
    return packed ? 2 * kLineBytes : kLineBytes / 2;
  }

  // Of a staged row. For packed weights, a chunk of padding follows each line.
  static constexpr int RowBytesOfSlice(bool packed) {
    return packed ? 4 * (kLineBytes + 16) : kLineBytes;
  }

  // Less its `sums_bytes` and `warps_per_row`.
  RowProductParams product;
  bool row_major;
  // Packed in blocks of 32, with no zeros, and not `refills_few_stages`.
  bool is_plain;
  // In bytes, between columns, or between rows if those are contiguous.
  int pitch;
  // In bytes, from one of a warp's slices to its next.
  int64_t slice_step;
  // The two halves of tile t start at the columns t * tile_step + starts[i]. A
  // gate is in the first.
  int tile_step;
  int starts[2];
  // A column of half i exists if it lies before starts[i] + half_ends[i].
  int half_ends[2];
  int tiles;
  // Of a block. The grid's y counts the groups.
  int group_rows;
  // While the rows are staged, each has 2^row_shift threads.
  int row_shift;
  // A team has 2^team_shift warps.
  int team_shift;
  int slices;
  // Of a block. The grid's z counts the splits, each of which has its own rows
  // of the output. Normalized rows are not split.
  int split_slices;
  int stages;
  // There are too few to keep the memory busy, and a warp has more slices.
  bool refills_few_stages;
  int stage_bytes;
  int stages_start;
};

using PipelinedGemvKernel = void (*)(
    const std::byte* a, const std::byte* scale, const std::byte* shift,
    const std::byte* b, const std::byte* b_scales, const std::byte* b_zeros,
    const std::byte* bias, const std::byte* residual, std::byte* output,
    PipelinedGemvParams params);

// For fp16 or bf16. All of `a`, `b`, `scale` and `shift` have aligned rows.
PipelinedGemvKernel PipelinedGemvKernelFor(DataType type, bool packed,
                                           int group_rows);

// Finishes a product from the fp32 sums [splits, m, columns], with a thread for
// each element of the output. The grid's y counts the rows.
using AddSplitsKernel = void (*)(const std::byte* sums, const std::byte* bias,
                                 const std::byte* residual, std::byte* output,
                                 RowProductParams product, int splits);
AddSplitsKernel GetAddSplitsKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_KERNEL_H_
