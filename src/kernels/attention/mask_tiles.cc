#include "src/kernels/attention/mask_tiles.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

// A model has few masks that return: a global and a local one, or those of self
// and cross attention. Others belong to one layer, and give up their memory.
constexpr size_t kKeptMasks = 3;

// One if the mask repeats itself along the axis.
int64_t DistinctAlong(const View& mask, int axis) {
  return mask.strides[axis] == 0 ? 1 : mask.dims[axis];
}

MaskTiles LayOut(const Attention& attention, int keys) {
  const View& mask = *attention.mask;
  MaskTiles tiles = {
      .wide = mask.type == DataType::kFloat32,
      .keys = keys,
      .key_tiles = static_cast<int>(DivideRoundingUp(mask.dims[3], keys)),
      .query_tiles = static_cast<int>(
          DivideRoundingUp(DistinctAlong(mask, 2), MaskTiles::kQueries)),
      .heads = static_cast<int>(DistinctAlong(mask, 1))};
  tiles.hides = tiles.key_tiles > 1 && !attention.causal &&
                !(attention.extras && attention.extras->lengths);
  const int64_t head_tiles = int64_t{tiles.query_tiles} * tiles.key_tiles;
  if (tiles.query_tiles > 1) tiles.query_stride = tiles.key_tiles;
  if (tiles.heads > 1) tiles.head_stride = head_tiles;
  if (DistinctAlong(mask, 0) > 1) tiles.batch_stride = tiles.heads * head_tiles;
  return tiles;
}

bool IsSame(const View& a, const View& b) {
  return a.buffer == b.buffer && a.type == b.type && a.offset == b.offset &&
         a.dims == b.dims && a.strides == b.strides;
}

// That of the mask that was used longest ago, if it is to go and large enough.
absl::StatusOr<std::span<std::byte>> TakeMemory(Frame& frame, size_t bytes) {
  std::vector<Frame::Derived>& kept = frame.derived;
  if (kept.size() >= kKeptMasks) {
    const auto spare = std::ranges::find_if(
        kept.begin(), kept.end() - (kKeptMasks - 1),
        [bytes](const auto& entry) { return entry.memory.size() >= bytes; });
    if (spare != kept.end() - (kKeptMasks - 1)) {
      const std::span<std::byte> memory = spare->memory;
      kept.erase(spare);
      return memory;
    }
  }
  GL_ASSIGN_OR_RETURN(std::byte* const data,
                      frame.recorder().Scratch<std::byte>(bytes));
  return std::span(data, bytes);
}

}  // namespace

absl::StatusOr<MaskTiles> TilesOfMask(Frame& frame, const Attention& attention,
                                      const AttentionParams& params, int keys) {
  const View& mask = *attention.mask;
  MaskTiles tiles = LayOut(attention, keys);
  const int64_t rows = DistinctAlong(mask, 0) * tiles.heads * tiles.query_tiles;
  const int64_t count = rows * tiles.key_tiles;
  const uint64_t form =
      uint64_t{std::bit_cast<uint32_t>(params.rules.fill_threshold)} << 32 |
      keys << 1 | static_cast<int>(tiles.hides);

  std::vector<Frame::Derived>& kept = frame.derived;
  const auto found = std::ranges::find_if(kept, [&](const auto& entry) {
    return entry.form == form && IsSame(entry.source, mask);
  });
  const bool is_new = found == kept.end();
  if (is_new) {
    GL_ASSIGN_OR_RETURN(
        const std::span<std::byte> memory,
        TakeMemory(frame, count * (tiles.TileBytes() + sizeof(uint32_t))));
    kept.push_back({mask, form, memory});
  } else {
    std::rotate(found, found + 1, kept.end());
  }
  tiles.terms = kept.back().memory.data();
  tiles.classes =
      reinterpret_cast<uint32_t*>(tiles.terms + count * tiles.TileBytes());
  if (!is_new) return tiles;

  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      BlockShape(rows * (MaskTiles::kQueries / MaskTiles::kWarpQueries),
                 std::min(tiles.key_tiles, kMaxCuttingWarps) * kWarpSize));
  const bool has_pairs =
      params.keys % 2 == 0 &&
      HasAlignedRows(frame, mask, 2 * SizeOf(mask.type));
  GL_RETURN_IF_ERROR(frame.recorder().Launch("cut_mask", CutMaskKernelFor(tiles.wide, has_pairs),
                                             shape, frame.Read(mask), params,
                                             tiles));
  return tiles;
}

absl::StatusOr<const uint8_t*> FindUnusualTiles(Frame& frame,
                                                const Attention& attention,
                                                const AttentionParams& params,
                                                const MaskTiles& tiles) {
  // As many as run at once, since all may have nothing to do.
  constexpr int64_t kBlocksPerMultiprocessor = 4;
  const int64_t kv_heads = attention.k.dims[1];
  const int64_t columns = int64_t{params.batch} * tiles.key_tiles;
  GL_ASSIGN_OR_RETURN(uint8_t* const unusual,
                      frame.recorder().Scratch<uint8_t>(columns * kv_heads));
  GL_ASSIGN_OR_RETURN(LaunchShape shape,
                      BlockShape(columns, kUnusualTilesThreads));
  shape.grid.y = std::clamp<int64_t>(
      kBlocksPerMultiprocessor * frame.device().multiprocessors / columns, 1,
      kv_heads);
  GL_RETURN_IF_ERROR(frame.recorder().Launch(
      "find_unusual_tiles", GetFindUnusualTilesKernel(), shape,
      frame.Read(attention.k), frame.Read(attention.v), unusual, params,
      tiles));
  return unusual;
}

}  // namespace graphlease::kernels
