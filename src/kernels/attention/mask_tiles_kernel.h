// A mask cut into the tiles of pipelined attention, which then reads no mask
// where it is zero, and no keys where it leaves them no weight.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_TILES_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_TILES_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/attention_kernel.h"

namespace graphlease::kernels {

struct MaskTiles {
  static constexpr int kQueries = 64;
  static constexpr int kWarpQueries = 16;
  // A tile's class has one of these bytes for each warp's queries.
  static constexpr uint8_t kOpen = 0;
  static constexpr uint8_t kMixed = 1;
  static constexpr uint8_t kHidden = 2;
  // Added if the terms are those of the batch's first entry, and not stored. A
  // bias that is joined with a padding mask then stays in the L2 cache.
  static constexpr uint8_t kRepeats = 4;
  static constexpr uint32_t kEachWarp = 0x01010101;

  static constexpr bool IsOpen(uint32_t kind) {
    return (kind & ~(kRepeats * kEachWarp)) == kOpen;
  }
  static constexpr bool IsHidden(uint32_t kind) {
    return (kind & ~(kRepeats * kEachWarp)) == kHidden * kEachWarp;
  }
  // One for each warp, side by side.
  static constexpr uint32_t RepeatBits(uint32_t kind) {
    return (kind / kRepeats & kEachWarp) * 0x10204080 >> 28;
  }

  constexpr int64_t TileOf(int batch, int head, int query_tile) const {
    return batch * batch_stride + head * head_stride +
           query_tile * query_stride;
  }
  constexpr int TileBytes() const { return kQueries * keys * (wide ? 4 : 2); }

  uint32_t* classes;
  // Each tile's terms, in the order of the scores in a thread's registers. The
  // threads' 16-byte chunks take turns.
  std::byte* terms;
  // Whether the terms are fp32, and not of the queries' type.
  bool wide;
  // Whether any tile may be hidden. A query must otherwise see all keys.
  bool hides;
  // In a tile.
  int keys;
  int key_tiles;
  // These are one where the mask repeats itself.
  int query_tiles;
  int heads;
  // In tiles, and zero where the mask repeats itself.
  int64_t batch_stride;
  int64_t head_stride;
  int64_t query_stride;
};

// A block takes kWarpQueries queries, and its warps take turns at the tiles.
inline constexpr int kMaxCuttingWarps = 16;
using CutMaskKernel = void (*)(const std::byte* mask, AttentionParams params,
                               MaskTiles tiles);
// `has_pairs` says that each row consists of aligned pairs of terms.
CutMaskKernel CutMaskKernelFor(bool wide, bool has_pairs);

// A mask that is added does not hide NaN, infinity or a huge score. This marks
// the hidden tiles whose keys or values could give one, and attention does not
// skip those. The grid's x is the batch times the key tiles, and its y takes
// turns at the heads.
inline constexpr int kUnusualTilesThreads = 256;
using FindUnusualTilesKernel = void (*)(const std::byte* key,
                                        const std::byte* value,
                                        uint8_t* unusual,
                                        AttentionParams params,
                                        MaskTiles tiles);
FindUnusualTilesKernel GetFindUnusualTilesKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_TILES_KERNEL_H_
