#include "src/kernels/attention/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/kernels/attention/attention_kernel.h"
#include "src/kernels/attention/decode.h"
#include "src/kernels/attention/pipelined.h"
#include "src/kernels/attention/short.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/tensor_maps.h"
#include "src/kernels/launch/traversal.h"
#include "src/tensor/step_limits.h"

namespace graphlease::kernels {
namespace {

constexpr int kThreads = kAttentionWarps * kWarpSize;
// The kernels count in 32 bits, and round extents up.
constexpr int64_t kMaxExtent = int64_t{1} << 30;
constexpr int kMinPaddedSize = 32;

absl::Status Check(const Target& target, const Attention& attention) {
  constexpr Expected::Kind kFloat = Expected::Kind::kFloat;
  const Checker checker(target, "Attention");
  const DataType type = attention.q.type;
  GL_RETURN_IF_ERROR(
      checker.Check("query", attention.q, {.kind = kFloat, .rank = 4}));
  GL_RETURN_IF_ERROR(
      checker.Check("value", attention.v, {.type = type, .rank = 4}));
  const Dims& q = attention.q.dims;
  const Dims& v = attention.v.dims;
  GL_RETURN_IF_ERROR(
      checker.Check("key", attention.k,
                    {.type = type, .dims = Dims{q[0], v[1], v[2], q[3]}}));
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", attention.out,
      {.kind = kFloat,
       .type = type == DataType::kFloat32 ? attention.out.type : type,
       .dims = Dims{v[0], q[1], q[2], v[3]}}));
  Dims scores = {q[0], q[1], q[2], v[2]};
  if (const std::optional<View>& mask = attention.mask;
      mask.has_value() && mask->rank() == 4 && q[0] > 0 && q[2] > 1 &&
      mask->dims[0] > 0 && q[0] % mask->dims[0] == 0)
    scores[0] = mask->dims[0];
  GL_RETURN_IF_ERROR(
      checker.Check("mask", attention.mask, {.kind = kFloat, .dims = scores}));
  if (attention.fill_threshold.has_value() &&
      (!attention.mask.has_value() ||
       attention.mask->type != DataType::kFloat32))
    return checker.Refuse("fills need an fp32 mask");
  GL_RETURN_IF_ERROR(CheckExtras(checker, attention.extras, q[0], q[1]));
  if (attention.extras && attention.extras->window > 0 && !attention.causal)
    return checker.Refuse("a window must be causal");
  if (q[0] != v[0])
    return checker.Refuse(absl::StrCat("`value` has a batch of ", v[0],
                                       ", but `query` of ", q[0]));
  if (q[1] > 0 && (v[1] == 0 || q[1] % v[1] != 0)) {
    return checker.Refuse(absl::StrCat(
        v[1], " key and value heads do not divide ", q[1], " query heads"));
  }
  if (std::max(std::ranges::max(q), std::ranges::max(v)) > kMaxExtent) {
    return checker.Refuse(absl::StrCat("no extent may exceed ", kMaxExtent));
  }
  return absl::OkStatus();
}

AttentionParams::Tensor TensorOf(const View& view) {
  return {ByteOffset(view), ByteStride(view, 0), ByteStride(view, 1),
          ByteStride(view, 2), ByteStride(view, 3)};
}

AttentionParams ParamsOf(const Attention& attention) {
  const Dims& q = attention.q.dims;
  const Dims& v = attention.v.dims;
  AttentionParams params = {
      .type = attention.q.type,
      .output_type = attention.out.type,
      .causal = attention.causal,
      // A sum over no values is zero.
      .rules = RulesOf(attention.fill_threshold,
                       v[2] == 0 ? ZeroRows::kMasked : attention.zero_rows),
      .scale = attention.scale,
      .batch = static_cast<int>(q[0]),
      .heads = static_cast<int>(q[1]),
      .heads_per_kv_head = static_cast<int>(q[1] / v[1]),
      .queries = static_cast<int>(q[2]),
      .keys = static_cast<int>(v[2]),
      .head_size = static_cast<int>(q[3]),
      .value_size = static_cast<int>(v[3]),
      .query = TensorOf(attention.q),
      .key = TensorOf(attention.k),
      .value = TensorOf(attention.v),
      .output = TensorOf(attention.out),
      .extras = kernels::ParamsOf(attention.extras)};
  if (attention.mask.has_value()) {
    params.has_mask = true;
    params.mask_type = attention.mask->type;
    params.mask = TensorOf(*attention.mask);
    params.mask_period = Divisor(attention.mask->dims[0]);
  }
  return params;
}

// Null if there is none.
const char* ObstacleToTensorCores(const Target& target,
                                  const Attention& attention) {
  // So narrow a head would leave most of a tile empty, and the general kernel
  // does not round the probabilities.
  if (attention.q.dims.back() < kMinPaddedSize / 2)
    return "flash attention needs a head size of at least 16";
  if (attention.mask.has_value() &&
      !std::in_range<int32_t>(ByteStride(*attention.mask, -1)))
    return "flash attention needs a mask whose keys are less than 2 GiB apart";
  for (const View* view :
       {&attention.q, &attention.k, &attention.v, &attention.out}) {
    const int64_t size = view->dims.back();
    if (view->count() == 0) return "there are no keys";
    if (size > kMaxFlashHeadSize)
      return "flash attention needs a head size of at most 256";
    if (size * SizeOf(view->type) % kChunkBytes != 0)
      return "flash attention needs heads that are a multiple of 16 bytes";
    if (!HasAlignedRows(target, *view, kChunkBytes))
      return "flash attention needs contiguous heads that are aligned to 16 "
             "bytes";
  }
  return nullptr;
}

AttentionTiling TilingWith(int splits, int row_bytes) {
  return {.splits = splits,
          .tile_keys = std::max(splits * AttentionTiling::kStepKeys,
                                AttentionTiling::LeastTileKeys(row_bytes)),
          .stages = 1};
}

int QueryBlocks(const AttentionParams& params, const AttentionTiling& tiling) {
  return static_cast<int>(DivideRoundingUp(
      params.queries,
      AttentionTiling::kWarpQueries * kAttentionWarps / tiling.splits));
}

int64_t BlockCount(const AttentionParams& params, int query_blocks) {
  return int64_t{params.batch} * params.heads * query_blocks;
}

size_t SharedBytes(const AttentionParams& params, const AttentionTiling& tiling,
                   int padded_size) {
  const int pitch =
      padded_size * SizeOf(params.type) + AttentionTiling::kRowPaddingBytes;
  return std::max(tiling.stages * 2 * tiling.tile_keys * pitch,
                  16 * (padded_size / 8 + 1) * kThreads);
}

// Splits the keys while multiprocessors or warps would otherwise be idle.
AttentionTiling ChooseTiling(const AttentionParams& params, int padded_size,
                             const Card& device) {
  const auto fits = [&](const AttentionTiling& tiling) {
    return SharedBytes(params, tiling, padded_size) <=
           device.max_shared_bytes_per_block;
  };
  const int row_bytes = padded_size * SizeOf(params.type);
  AttentionTiling tiling = TilingWith(1, row_bytes);
  while (tiling.splits < kAttentionWarps &&
         tiling.splits * AttentionTiling::kStepKeys < params.keys) {
    const AttentionTiling finer = TilingWith(2 * tiling.splits, row_bytes);
    const bool idle = BlockCount(params, QueryBlocks(params, tiling)) <
                          device.multiprocessors ||
                      QueryBlocks(params, finer) == 1;
    if (!idle || !fits(finer)) break;
    tiling = finer;
  }
  AttentionTiling pipelined = tiling;
  pipelined.stages = 2;
  return params.keys > tiling.tile_keys && fits(pipelined) ? pipelined : tiling;
}

int PaddedSize(const AttentionParams& params) {
  return static_cast<int>(std::bit_ceil<unsigned>(
      std::max({params.head_size, params.value_size, kMinPaddedSize})));
}

// Each of these completes `params` for its kernel.

absl::StatusOr<LaunchShape> ShapeForWarps(const Card& device,
                                          AttentionParams& params) {
  params.tiling = ChooseTiling(params, PaddedSize(params), device);
  params.query_blocks = QueryBlocks(params, params.tiling);
  GL_ASSIGN_OR_RETURN(
      LaunchShape shape,
      BlockShape(BlockCount(params, params.query_blocks), kThreads));
  shape.shared_bytes = SharedBytes(params, params.tiling, PaddedSize(params));
  return shape;
}

absl::StatusOr<LaunchShape> ShapeForWarpgroups(const Target& target,
                                               const std::optional<View>& mask,
                                               AttentionParams& params) {
  constexpr int kQueries = WarpgroupAttentionTiling::kQueries;
  constexpr int kKeys = WarpgroupAttentionTiling::kKeys;
  params.query_blocks =
      static_cast<int>(DivideRoundingUp(params.queries, kQueries));
  GL_ASSIGN_OR_RETURN(
      LaunchShape shape,
      BlockShape(BlockCount(params, params.query_blocks), kThreads));
  shape.shared_bytes =
      (kQueries + 2 * kKeys) * PaddedSize(params) * SizeOf(params.type);
  if (!mask.has_value()) return shape;

  // The padding starts each of a warp's rows in other banks.
  const int pitch = (kKeys + 8) * SizeOf(params.mask_type);
  const bool has_rows = params.queries > 1 && params.mask.row_stride != 0;
  params.warpgroup = {
      .mask_pitch = has_rows ? pitch : 0,
      .mask_has_chunks = HasAlignedRows(target, *mask, kChunkBytes)};
  shape.shared_bytes += (has_rows ? kQueries : 1) * pitch;
  return shape;
}

Offer OfferOf(const Attention& attention, AttentionKernel kernel,
              const absl::StatusOr<LaunchShape>& shape,
              const AttentionParams& params) {
  return {[=, &attention](Frame& frame) -> absl::Status {
    GL_RETURN_IF_ERROR(shape.status());
    AttentionParams watched = params;
    watched.overflow = frame.OverflowFlag(attention.out);
    return frame.recorder().Launch(
        "attention", kernel, *shape, frame.Read(attention.q),
        frame.Read(attention.k), frame.Read(attention.v),
        frame.Read(attention.mask), ReadLengths(frame, attention.extras),
        ReadSinks(frame, attention.extras), frame.Write(attention.out),
        watched);
  }};
}

template <auto kOffer>
Offer OnTensorCores(const Target& target, const Attention& attention) {
  if (const char* obstacle = ObstacleToTensorCores(target, attention))
    return Decline(obstacle);
  return kOffer(target, attention, ParamsOf(attention));
}

Offer OfferWarpgroups(const Target& target, const Attention& attention) {
  if (const char* obstacle = ObstacleToTensorCores(target, attention))
    return Decline(obstacle);
  AttentionParams params = ParamsOf(attention);
  if (!HasWarpgroups(target.device()) || SizeOf(params.type) != 2)
    return Decline("WGMMA needs compute capability 9.0 and a 16-bit type");
  if (attention.extras || PaddedSize(params) > 128) return Decline();
  if (params.has_mask && params.mask_type != params.type &&
      params.mask_type != DataType::kFloat32)
    return Decline("the mask has another 16-bit type than the queries");
  const absl::StatusOr<LaunchShape> shape =
      ShapeForWarpgroups(target, attention.mask, params);
  return OfferOf(
      attention,
      WarpgroupAttentionKernel(
          params.type, PaddedSize(params),
          params.has_mask && !std::isnan(params.rules.fill_threshold)),
      shape, params);
}

Offer OfferOneTile(const Target& target, const Attention& attention,
                   AttentionParams params) {
  constexpr int kKeys = WarpgroupAttentionTiling::kKeys;
  const bool has_rows = params.queries > 1 && params.mask.row_stride != 0;
  if (!HasWarpgroups(target.device()) || SizeOf(params.type) != 2 ||
      attention.extras || attention.fill_threshold.has_value() || has_rows ||
      params.keys > kKeys || PaddedSize(params) > 64)
    return Decline();
  absl::StatusOr<LaunchShape> shape =
      ShapeForWarpgroups(target, std::nullopt, params);
  if (shape.ok()) shape->shared_bytes += kKeys * sizeof(float);
  Offer offer = OfferOf(attention,
                        OneTileAttentionKernel(params.type, PaddedSize(params)),
                        shape, params);
  offer.variant = "one tile";
  return offer;
}

Offer OfferWarps(const Target& target, const Attention& attention) {
  if (const char* obstacle = ObstacleToTensorCores(target, attention))
    return Decline(obstacle);
  AttentionParams params = ParamsOf(attention);
  const absl::StatusOr<LaunchShape> shape =
      ShapeForWarps(target.device(), params);
  return OfferOf(
      attention,
      TensorCoreAttentionKernel(params.type, target.options().allow_tf32,
                                PaddedSize(params)),
      shape, params);
}

Offer OfferGeneral(const Target& /*target*/, const Attention& attention) {
  const AttentionParams params = ParamsOf(attention);
  absl::StatusOr<LaunchShape> shape = FlatShape(
      int64_t{params.batch} * params.heads * params.queries * kWarpSize);
  if (shape.ok())
    shape->grid.y =
        DivideRoundingUp(params.value_size, kGeneralAttentionColumns);
  return OfferOf(attention, GeneralAttentionKernel(), shape, params);
}

}  // namespace

absl::Status CheckExtras(const Checker& checker,
                         const Boxed<AttentionExtras>& extras, int64_t batch,
                         int64_t heads) {
  if (!extras) return absl::OkStatus();
  GL_RETURN_IF_ERROR(
      checker.Check("lengths", extras->lengths,
                    {.type = DataType::kInt32, .dims = Dims{batch}}));
  return checker.Check("sinks", extras->sinks,
                       {.kind = Expected::Kind::kFloat, .dims = Dims{heads}});
}

ExtrasParams ParamsOf(const Boxed<AttentionExtras>& extras) {
  if (!extras) return {};
  ExtrasParams params = {
      .window = static_cast<int>(std::min(extras->window, kMaxExtent)),
      .softcap = extras->softcap};
  if (const std::optional<View>& lengths = extras->lengths) {
    params.has_lengths = true;
    params.lengths_start = ByteOffset(*lengths);
    params.lengths_stride = ByteStride(*lengths, 0);
  }
  if (const std::optional<View>& sinks = extras->sinks) {
    params.has_sinks = true;
    params.sink_type = sinks->type;
    params.sinks_start = ByteOffset(*sinks);
    params.sinks_stride = ByteStride(*sinks, 0);
  }
  return params;
}

In<std::byte> ReadLengths(const Frame& frame,
                          const Boxed<AttentionExtras>& extras) {
  return extras ? frame.Read(extras->lengths) : In<std::byte>();
}

In<std::byte> ReadSinks(const Frame& frame,
                        const Boxed<AttentionExtras>& extras) {
  return extras ? frame.Read(extras->sinks) : In<std::byte>();
}

SoftmaxRules RulesOf(std::optional<float> fill_threshold, ZeroRows zero_rows) {
  return {fill_threshold.value_or(std::numeric_limits<float>::quiet_NaN()),
          zero_rows != ZeroRows::kNone, zero_rows == ZeroRows::kAllNan};
}

absl::StatusOr<Choice> Choose(const Target& target,
                              const Attention& attention) {
  static constexpr Candidate<Attention> kCandidates[] = {
      {"flash decoding", OfferOneQuery},
      {"flash attention with mma.sync", OnTensorCores<OfferShortSequences>},
      {"flash attention with WGMMA", OnTensorCores<OfferOneTile>},
      {"flash attention with WGMMA", OnTensorCores<OfferPipelined>},
      {"flash attention with WGMMA", OfferWarpgroups},
      {"flash attention with mma.sync", OfferWarps},
      {"general attention", OfferGeneral, Tier::kGeneral}};
  GL_RETURN_IF_ERROR(Check(target, attention));
  return FirstThatApplies(kCandidates, target, attention);
}

}  // namespace graphlease::kernels
