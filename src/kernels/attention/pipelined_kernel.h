// 16-bit attention over many queries on compute capability 9.0, in the manner
// of FlashAttention-3. A block stays on its multiprocessor and takes one job
// after another: some queries of one head. One warpgroup, the producer, copies
// queries, keys and values to shared memory. Each of the others, the consumers,
// has 64 queries, and their softmax overlaps the others' products.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/attention_kernel.h"
#include "src/kernels/attention/mask_tiles_kernel.h"
#include "src/kernels/device/divisor.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// The sizes that heads are padded to.
inline constexpr int kPipelinedSizes[] = {48, 64, 96, 128, 192, 256};

// What the registers and the shared memory hold for a padded size.
struct Pipeline {
  static constexpr int kQueries = MaskTiles::kQueries;
  static constexpr int kGroupThreads = 4 * kWarpSize;
  // Operands lie in panels of this many columns.
  static constexpr int kPanelColumns = 64;
  static constexpr int kRunBytes = 2 * kPanelColumns;
  // For the barriers and the messages.
  static constexpr int kControlBytes = 1024;

  explicit constexpr Pipeline(int size)
      : panels((size + kPanelColumns - 1) / kPanelColumns),
        keys(panels <= 2 ? 128 : 64),
        max_consumers(panels == 1 ? 3 : 2),
        query_slots(panels == 1   ? 3
                    : panels <= 3 ? 2
                                  : 1),
        tile_slots(panels == 1 ? 8 : 5),
        query_bytes(panels * kQueries * kRunBytes),
        tile_bytes(panels * keys * kRunBytes),
        operand_bytes(query_slots * max_consumers * query_bytes +
                      tile_slots * tile_bytes) {}

  int panels;
  // In a tile.
  int keys;
  int max_consumers;
  // Each has the queries of one job.
  int query_slots;
  // Each has a tile of keys or of values.
  int tile_slots;
  // Of one consumer.
  int query_bytes;
  int tile_bytes;
  int operand_bytes;
};

// Jobs come in sections of heads, whose keys stay in the L2 cache meanwhile.
// Within a section the last queries come first: under a causal mask they have
// the most work.
struct JobOrder {
  int jobs;
  Divisor section_jobs;
  Divisor section_heads;
  // The last section has the heads that remain.
  uint32_t last_section;
  Divisor last_section_heads;
  Divisor heads;
  Divisor heads_per_kv_head;
};

struct PipelinedParams {
  // Its scale is positive. Of its mask, only `has_mask` counts.
  AttentionParams attention;
  int kv_heads;
  int consumers;
  JobOrder order;
  MaskTiles mask;
  // [batch, kv_heads, key tiles], from FindUnusualTiles. Null if the mask hides
  // no tile.
  const uint8_t* unusual;
};

using PipelinedKernel = void (*)(const std::byte* query, const std::byte* key,
                                 const std::byte* value,
                                 const std::byte* lengths,
                                 const std::byte* sinks, std::byte* output,
                                 PipelinedParams params);

// All rows must consist of aligned 16-byte chunks, and be less than 2 GiB
// apart. A block has a warpgroup for each consumer and one more.
PipelinedKernel PipelinedAttentionKernel(DataType type, int padded_size);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_KERNEL_H_
