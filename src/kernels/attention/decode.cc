#include "src/kernels/attention/decode.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "src/base/status_macros.h"
#include "src/kernels/attention/attention.h"
#include "src/kernels/attention/decode_kernel.h"
#include "src/kernels/device/indexer.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/launch/traversal.h"
#include "src/tensor/step_limits.h"

namespace graphlease::kernels {
namespace {

using Params = CachedAttentionParams;

constexpr auto kFloat = Expected::Kind::kFloat;

struct Sizes {
  DataType type;
  int64_t batch;
  int64_t heads;
  int64_t kv_heads;
  int64_t keys;
  int64_t past_keys;
  int64_t head_size;
};

// Otherwise the step stands for an Attention, whose keys are all in place.
bool HasEntries(const CacheUpdate& cache) { return cache.entry.dims[1] > 0; }

Sizes SizesOf(const CachedAttention& attention) {
  const Dims& query = attention.q.dims;
  const Dims& cache = attention.keys->present.dims;
  const bool grows = HasEntries(*attention.keys) && !attention.position;
  return {.type = attention.q.type,
          .batch = query[0],
          .heads = query[1],
          .kv_heads = cache[1],
          .keys = cache[2],
          .past_keys = cache[2] - (grows ? 1 : 0),
          .head_size = query[2]};
}

absl::Status CheckSizes(const Checker& checker, const Sizes& sizes) {
  if (sizes.head_size % 8 != 0 || sizes.head_size > kMaxCachedHeadSize)
    return checker.Refuse("the head size must be a multiple of 8 up to 128");
  if (sizes.kv_heads == 0 || sizes.heads % sizes.kv_heads != 0)
    return checker.Refuse("the caches' heads must divide the query's");
  if (sizes.keys == 0 || sizes.keys > kMaxCachedKeys ||
      std::max(sizes.batch, sizes.heads) > kMaxCachedAttentionExtent)
    return checker.Refuse(
        "it takes 1 to 2^30 keys, and up to 65535 batches and heads");
  return absl::OkStatus();
}

absl::Status CheckHeads(const Checker& checker, const char* name,
                        const View& tensor, std::optional<DataType> type,
                        const Dims& dims) {
  GL_RETURN_IF_ERROR(checker.Check(
      name, tensor, {.kind = kFloat, .type = type, .dims = dims}));
  return tensor.strides.back() == 1
             ? absl::OkStatus()
             : checker.Refuse("a head's elements must be adjacent");
}

absl::Status CheckOperands(const Checker& checker,
                           const CachedAttention& attention,
                           const Sizes& sizes) {
  const auto [type, batch, heads, kv_heads, keys, past_keys, size] = sizes;
  const Dims dims = {batch, heads, size};
  GL_RETURN_IF_ERROR(CheckHeads(checker, "query", attention.q, type, dims));
  GL_RETURN_IF_ERROR(CheckHeads(checker, "output", attention.out, {}, dims));
  for (const CacheUpdate* cache : {&*attention.keys, &*attention.values}) {
    GL_RETURN_IF_ERROR(CheckHeads(checker, "entry", cache->entry, type,
                                  {batch, kv_heads, size}));
    GL_RETURN_IF_ERROR(CheckHeads(checker, "present", cache->present, type,
                                  {batch, kv_heads, keys, size}));
    GL_RETURN_IF_ERROR(checker.CheckOutput("present", cache->present));
    GL_RETURN_IF_ERROR(CheckHeads(checker, "past", cache->past, type,
                                  {batch, kv_heads, past_keys, size}));
  }
  if (const Boxed<HeadNorms>& norms = attention.norms) {
    for (const View* scale : {&norms->query_scale, &norms->key_scale}) {
      GL_RETURN_IF_ERROR(
          CheckHeads(checker, "scale", *scale, norms->key_scale.type, {size}));
    }
  }
  if (attention.rotation.has_value()) {
    const View& cos = attention.rotation->cos;
    GL_RETURN_IF_ERROR(checker.Check("cos", cos, {.rank = 3}));
    const Expected angles = {
        .kind = kFloat,
        .dims = Dims{batch, 2, std::min(cos.dims[2], size / 2)}};
    GL_RETURN_IF_ERROR(checker.Check("cos", cos, angles));
    GL_RETURN_IF_ERROR(checker.Check("sin", attention.rotation->sin, angles));
  }
  GL_RETURN_IF_ERROR(CheckExtras(checker, attention.extras, batch, heads));
  GL_RETURN_IF_ERROR(
      checker.Check("position", attention.position,
                    {.kind = Expected::Kind::kIndex, .dims = Dims{batch}}));
  return checker.Check("mask", attention.mask,
                       {.kind = kFloat, .dims = Dims{batch, heads, keys}});
}

Params::Tensor TensorOf(const View& view) {
  const auto stride = [&view](int axis) {
    return axis < std::ssize(view.dims) ? ByteStride(view, axis) : 0;
  };
  return {ByteOffset(view), stride(0), stride(1), stride(2)};
}

// The kernel copies only the keys that it reads.
bool SkipsKeys(const CachedAttention& attention) {
  const Boxed<AttentionExtras>& extras = attention.extras;
  return extras && (extras->lengths || extras->window > 0);
}

bool NeedsCopy(const Frame& frame, const CacheUpdate& cache) {
  return HasEntries(cache) && !frame.IsInPlace(cache.present);
}

const View& PastOf(const Frame& frame, const CachedAttention& attention,
                   const CacheUpdate& cache) {
  return !NeedsCopy(frame, cache) || SkipsKeys(attention) ? cache.present
                                                          : cache.past;
}

Params ParamsOf(const Frame& frame, const CachedAttention& attention,
                const Sizes& sizes) {
  const int64_t group = sizes.heads / sizes.kv_heads;
  const int64_t clusters = DivideRoundingUp(group, Params::kMaxBlockHeads);
  Params params = {
      .query = TensorOf(attention.q),
      .output = TensorOf(attention.out),
      .overflow = frame.OverflowFlag(attention.out),
      .heads_per_kv_head = static_cast<int>(group),
      .clusters_per_kv_head = static_cast<int>(clusters),
      .block_heads = static_cast<int>(DivideRoundingUp(group, clusters)),
      .head_size = static_cast<int>(sizes.head_size),
      .keys = static_cast<int>(sizes.keys),
      .past_keys = static_cast<int>(sizes.past_keys),
      .scale = attention.scale,
      .output_type = attention.out.type,
      .has_entries = HasEntries(*attention.keys),
      .has_position = attention.position.has_value(),
      .has_mask = attention.mask.has_value(),
      .rules = RulesOf(attention.fill_threshold, attention.zero_rows),
      .caches_are_idle = attention.caches_are_idle,
      .aligned = true,
      .extras = kernels::ParamsOf(attention.extras)};
  for (int i = 0; i < 2; ++i) {
    const CacheUpdate& cache = i == 0 ? *attention.keys : *attention.values;
    const View& past = PastOf(frame, attention, cache);
    params.caches[i] = {TensorOf(cache.entry), TensorOf(past),
                        TensorOf(cache.present), &past != &cache.present};
    params.aligned = params.aligned &&
                     HasAlignedRows(frame, past, kChunkBytes) &&
                     HasAlignedRows(frame, cache.present, kChunkBytes);
  }
  if (attention.rotation.has_value()) {
    const auto& [cos, sin, pairing] = *attention.rotation;
    params.cos = TensorOf(cos);
    params.sin = TensorOf(sin);
    params.cos_type = cos.type;
    params.sin_type = sin.type;
    params.pairs = static_cast<int>(cos.dims[2]);
    params.pair_step = pairing == Pairing::kHalves ? 1 : 2;
    params.pair_distance = pairing == Pairing::kHalves ? params.pairs : 1;
  }
  if (const Boxed<HeadNorms>& norms = attention.norms) {
    params.norms = {true, norms->key_scale.type, norms->epsilon,
                    ByteOffset(norms->query_scale),
                    ByteOffset(norms->key_scale)};
  }
  if (attention.position.has_value()) {
    params.position = TensorOf(*attention.position);
    params.index_error = frame.index_error();
    params.position_type = attention.position->type;
  }
  if (attention.mask.has_value()) {
    params.mask = TensorOf(*attention.mask);
    params.mask_type = attention.mask->type;
  }
  return params;
}

int LinesOf(const Sizes& sizes) {
  return static_cast<int>(std::bit_ceil<uint64_t>(DivideRoundingUp(
      sizes.head_size * SizeOf(sizes.type), Params::kLineBytes)));
}

// How many blocks share a head's keys, and whether they are split or a cluster.
struct Sharing {
  int blocks;
  bool splits;
};

// Enough to hold all keys at once, as far as the device has room for them.
Sharing SharingOf(const Sizes& sizes, const Card& device) {
  constexpr uint64_t kMaxSplits = 256;
  // The kernel that joins the splits takes about as long as two passes.
  constexpr uint64_t kPassesThatRepayASplit = 4;
  const int64_t groups =
      sizes.batch * sizes.kv_heads *
      DivideRoundingUp(sizes.heads / sizes.kv_heads, Params::kMaxBlockHeads);
  const uint64_t wanted =
      DivideRoundingUp(sizes.keys, int64_t{Params::kWarps} *
                                       Params::KeysPerWarp(LinesOf(sizes)));
  // One block on each multiprocessor starts beside the kernel before it. A
  // second has to wait for that, which only many passes repay.
  constexpr uint64_t kPassesThatRepayTwo = 4;
  const int64_t blocks_on_each =
      wanted * groups >= kPassesThatRepayTwo * device.multiprocessors ? 2 : 1;
  const uint64_t room =
      std::max<int64_t>(blocks_on_each * device.multiprocessors / groups, 1);
  const uint64_t split = std::min({wanted, room, kMaxSplits});
  const uint64_t cluster = std::min(
      std::bit_ceil(wanted), std::bit_floor(std::min<uint64_t>(
                                 room, std::min(Params::kMaxClusterBlocks,
                                                device.max_cluster_blocks))));
  const bool splits =
      split > cluster && wanted >= kPassesThatRepayASplit * cluster;
  return {static_cast<int>(splits ? split : cluster), splits};
}

size_t SharedBytes(const Sizes& sizes, const Params& params, DecodeMode mode) {
  const size_t stages = mode == DecodeMode::kPipelined ? Params::kWarps : 0;
  return stages * Params::kWarpStageBytes +
         size_t{Params::kPartials} * params.block_heads *
             PartialBytes(sizes.type, LinesOf(sizes));
}

DecodeMode ModeOf(const CachedAttention& attention, const Params& params,
                  Sharing sharing, const Card& device) {
  using enum DecodeMode;
  // For the token and the masks.
  constexpr size_t kStaticBytes = 16 << 10;
  if (!params.aligned) return kLoops;
  const Sizes sizes = SizesOf(attention);
  const bool holds_all_keys =
      sizes.keys <= int64_t{sharing.blocks} * Params::kWarps *
                        Params::KeysPerWarp(LinesOf(sizes));
  if (holds_all_keys && !sharing.splits && !attention.extras &&
      !attention.norms)
    return kOnePass;
  const bool fits = SizeOf(sizes.type) == 2 &&
                    SharedBytes(sizes, params, kPipelined) + kStaticBytes <=
                        device.max_shared_bytes_per_block;
  return fits && !holds_all_keys ? kPipelined : kLoops;
}

absl::Status Check(const Target& target, const CachedAttention& attention) {
  const Checker checker(target, "cached attention");
  GL_RETURN_IF_ERROR(
      checker.Check("query", attention.q, {.kind = kFloat, .rank = 3}));
  GL_RETURN_IF_ERROR(
      checker.Check("present", attention.keys->present, {.rank = 4}));
  GL_RETURN_IF_ERROR(checker.CheckOutput("output", attention.out));
  GL_RETURN_IF_ERROR(
      checker.Check("entry", attention.keys->entry, {.rank = 3}));
  const Sizes sizes = SizesOf(attention);
  GL_RETURN_IF_ERROR(CheckSizes(checker, sizes));
  return CheckOperands(checker, attention, sizes);
}

absl::Status LaunchDecode(Frame& frame, const CachedAttention& attention) {
  const Sizes sizes = SizesOf(attention);
  Params params = ParamsOf(frame, attention, sizes);
  for (const CacheUpdate* cache : {&*attention.keys, &*attention.values}) {
    if (!SkipsKeys(attention) || !NeedsCopy(frame, *cache)) continue;
    View earlier = cache->present;
    earlier.dims = cache->past.dims;
    GL_RETURN_IF_ERROR(Copy(frame, cache->past, earlier));
    params.caches_are_idle = false;
  }
  const int lines = LinesOf(sizes);
  const int partial_bytes = PartialBytes(sizes.type, lines);
  const int64_t per_batch = sizes.kv_heads * params.clusters_per_kv_head;
  const auto [blocks, splits] = SharingOf(sizes, frame.device());
  if (splits) {
    GL_ASSIGN_OR_RETURN(
        params.splits, frame.recorder().Scratch<std::byte>(
                           sizes.batch * sizes.heads * blocks * partial_bytes));
  }
  const DecodeMode mode =
      ModeOf(attention, params, {blocks, splits}, frame.device());
  const LaunchShape shape = {.grid = dim3(blocks, per_batch, sizes.batch),
                             .block = dim3(Params::kWarps * kWarpSize),
                             .shared_bytes = SharedBytes(sizes, params, mode),
                             .waits_on_predecessor = true,
                             .cluster = dim3(splits ? 1 : blocks)};
  const Boxed<HeadNorms>& norms = attention.norms;
  const auto written = [&frame](const CacheUpdate& cache) {
    return HasEntries(cache) ? frame.Write(cache.present) : Out<std::byte>();
  };
  const CacheUpdate& keys = *attention.keys;
  const CacheUpdate& values = *attention.values;
  const Boxed<Rotation>& rotation = attention.rotation;
  GL_RETURN_IF_ERROR(frame.recorder().Launch(
      "cached_attention", CachedAttentionKernelFor(sizes.type, lines, mode),
      shape, frame.Read(attention.q), frame.Read(keys.entry),
      frame.Read(values.entry), frame.Read(PastOf(frame, attention, keys)),
      frame.Read(PastOf(frame, attention, values)),
      rotation ? frame.Read(rotation->cos) : In<std::byte>(),
      rotation ? frame.Read(rotation->sin) : In<std::byte>(),
      frame.Read(attention.position), frame.Read(attention.mask),
      ReadLengths(frame, attention.extras), ReadSinks(frame, attention.extras),
      norms ? frame.Read(norms->query_scale) : In<std::byte>(),
      norms ? frame.Read(norms->key_scale) : In<std::byte>(), written(keys),
      written(values), frame.Write(attention.out), params));
  if (!splits) return absl::OkStatus();
  return frame.recorder().Launch("join_splits", GetJoinSplitsKernel(),
                                 {.grid = dim3(sizes.heads, sizes.batch),
                                  .block = dim3(sizes.head_size, kJoinParts),
                                  .waits_on_predecessor = true},
                                 frame.Write(attention.out), params, blocks,
                                 partial_bytes);
}

Offer OfferDecode(const Target& target, const CachedAttention& attention) {
  return InScratchScope(
      {[&attention](Frame& frame) { return LaunchDecode(frame, attention); },
       SharingOf(SizesOf(attention), target.device()).splits ? "split-KV"
                                                             : ""});
}

View WithoutAxis(View view, int axis) {
  view.dims.erase(view.dims.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  return view;
}

CachedAttention WithoutEntries(const Attention& attention) {
  const View q = WithoutAxis(attention.q, 2);
  // The kernel reads it all the same, for a head of the caches.
  View none = q;
  none.dims[1] = 0;
  CachedAttention cached = {
      .q = q,
      .keys = CacheUpdate{none, attention.k, attention.k},
      .values = CacheUpdate{none, attention.v, attention.v},
      .scale = attention.scale,
      .fill_threshold = attention.fill_threshold,
      .zero_rows = attention.zero_rows,
      .extras = attention.extras,
      .out = WithoutAxis(attention.out, 2)};
  if (attention.mask) cached.mask = WithoutAxis(*attention.mask, 2);
  return cached;
}

}  // namespace

Offer OfferOneQuery(const Target& target, const Attention& attention) {
  // With fewer, the kernels for many queries answer as soon.
  constexpr int64_t kLeastKeys = 256;
  const Dims& dims = attention.q.dims;
  const int64_t keys = attention.k.dims[2];
  if (dims[2] != 1 || dims[3] % 8 != 0 || dims[3] > kMaxCachedHeadSize ||
      attention.v.dims[3] != dims[3] || keys < kLeastKeys ||
      keys > kMaxCachedKeys ||
      std::max(dims[0], dims[1]) > kMaxCachedAttentionExtent)
    return Decline();
  const CachedAttention cached = WithoutEntries(attention);
  return InScratchScope(
      {[cached](Frame& frame) { return LaunchDecode(frame, cached); },
       SharingOf(SizesOf(cached), target.device()).splits ? "split-KV" : ""});
}

absl::StatusOr<Choice> Choose(const Target& target,
                              const CachedAttention& attention) {
  static constexpr Candidate<CachedAttention> kCandidates[] = {
      {"flash decoding", OfferDecode}};
  GL_RETURN_IF_ERROR(Check(target, attention));
  return FirstThatApplies(kCandidates, target, attention);
}

}  // namespace graphlease::kernels
