// 16-bit attention over many short sequences, such as the windows of an image.
// All keys are one tile. A block keeps its part of the mask in registers, and
// goes through the entries of the batch, or the heads, that share it.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_SHORT_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_SHORT_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/attention_kernel.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// The grid's x counts blocks of queries, then heads, then entries of the batch,
// as far as they differ in their mask. Its y takes turns at the repeats.
struct ShortAttentionParams {
  // Of queries and of keys.
  static constexpr int kRows = 64;
  static constexpr int kMaxSize = 64;
  static constexpr int kBlocksPerMultiprocessor = 4;

  static constexpr int Stages(int size) { return size < kMaxSize ? 3 : 2; }
  // The padding starts each row in other banks.
  static constexpr int Pitch(int size) { return 2 * size + 16; }
  static constexpr int StageBytes(int size) { return 3 * kRows * Pitch(size); }

  AttentionParams attention;
  int distinct_heads;
  int repeats;
  // From one repeat to the next, in bytes: of the queries, the keys, the values
  // and the output.
  int64_t steps[4];
};

using ShortAttentionKernel = void (*)(const std::byte* query,
                                      const std::byte* key,
                                      const std::byte* value,
                                      const std::byte* mask, std::byte* output,
                                      ShortAttentionParams params);

// For a `padded_size` of 32 or 64, rows of aligned 16-byte chunks, and no
// extras. A block has kAttentionWarps warps.
ShortAttentionKernel ShortAttentionKernelFor(DataType type, int padded_size);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_SHORT_KERNEL_H_
