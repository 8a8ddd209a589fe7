// Attention with a running softmax, so that the scores never reach memory.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_ATTENTION_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_ATTENTION_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/extras_params.h"
#include "src/kernels/attention/softmax_rules.h"
#include "src/kernels/device/divisor.h"
#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

inline constexpr int kAttentionWarps = 4;

// How the tensor-core kernel divides its work. Each warp takes kWarpQueries
// queries, and kStepKeys keys at a time. `splits` warps share the same queries
// and take turns at the keys, which spreads a small problem over more blocks.
struct AttentionTiling {
  static constexpr int kWarpQueries = 16;
  static constexpr int kStepKeys = 32;
  // After each row in shared memory, so that rows start in different banks.
  static constexpr int kRowPaddingBytes = 16;

  // Two steps of the widest rows would not fit a small card's shared memory.
  static constexpr int LeastTileKeys(int row_bytes) {
    return (row_bytes > 512 ? 1 : 2) * kStepKeys;
  }

  // 1, 2 or 4.
  int splits;
  // Keys in shared memory at once: a step for each split, or LeastTileKeys().
  int tile_keys;
  // With two, the next tile loads while this one is used.
  int stages;
};

// A block of the warpgroup kernel takes kQueries queries, and kKeys keys at a
// time.
struct WarpgroupAttentionTiling {
  static constexpr int kQueries = 64;
  static constexpr int kKeys = 128;

  // Of the mask in shared memory. Zero if all queries share a row.
  int mask_pitch;
  // Whether the mask's rows can be copied in aligned 16-byte chunks.
  bool mask_has_chunks;
};

struct AttentionParams {
  struct Tensor {
    int64_t start;
    int64_t batch_stride;
    int64_t head_stride;
    int64_t row_stride;
    int64_t column_stride;
  };

  DataType type;
  DataType mask_type;
  DataType output_type;
  bool has_mask;
  bool causal;
  SoftmaxRules rules;
  float scale;
  int batch;
  int heads;
  int heads_per_kv_head;
  int queries;
  int keys;
  int head_size;
  int value_size;
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor mask;
  Tensor output;
  // After so many entries of the batch, the mask repeats.
  Divisor mask_period;
  int32_t* overflow;
  // For each head.
  int query_blocks;
  AttentionTiling tiling;
  WarpgroupAttentionTiling warpgroup;
  ExtrasParams extras;
};

using AttentionKernel = void (*)(const std::byte* query, const std::byte* key,
                                 const std::byte* value, const std::byte* mask,
                                 const std::byte* lengths,
                                 const std::byte* sinks, std::byte* output,
                                 AttentionParams params);

// For a `padded_size`, a power of two from 32 to kMaxFlashHeadSize, that both
// head sizes fit in. There must be keys, and all rows but the mask's must
// consist of aligned 16-byte chunks. The mask's column stride must fit in 32
// bits. Its shared memory holds the tiles, and then 16 * (padded_size / 8 + 1)
// bytes for each thread.
AttentionKernel TensorCoreAttentionKernel(DataType type, bool allow_tf32,
                                          int padded_size);

// The same for 16-bit heads of up to 128 on compute capability 9.0, with no
// extras, and a mask that is fp32 or of `type`. Its shared memory holds the
// queries, a tile of keys, one of values and one of the mask.
// `fills` says that the mask has a fill threshold.
AttentionKernel WarpgroupAttentionKernel(DataType type, int padded_size,
                                         bool fills);

// The same for heads of up to 64 and one tile of keys. All queries share the
// mask's row, which has no fills. Shared memory holds it as fp32, or zeros.
AttentionKernel OneTileAttentionKernel(DataType type, int padded_size);

// Takes any sizes and strides. A warp computes this many columns of one row of
// the output, and the grid's y counts such groups of columns.
inline constexpr int kGeneralAttentionColumns = 4 * kWarpSize;
AttentionKernel GeneralAttentionKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_ATTENTION_KERNEL_H_
