#include "src/kernels/attention/decode.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>

#include "src/base/status_macros.h"
#include "src/core/recorder/library_support.h"
#include "src/kernels/attention/decode_kernel.h"
#include "src/kernels/device/indexer.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/tensor/step_limits.h"

namespace graphlease::kernels {
namespace {

using Params = CachedAttentionParams;
using Cache = CachedAttention::Cache;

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

absl::StatusOr<Sizes> SizesOf(const Checker& checker,
                              const CachedAttention& attention) {
  GL_RETURN_IF_ERROR(
      checker.Check("query", attention.query, {.kind = kFloat, .rank = 3}));
  GL_RETURN_IF_ERROR(
      checker.Check("present", attention.keys.present, {.rank = 4}));
  const Dims& query = attention.query.layout.dims;
  const Dims& cache = attention.keys.present.layout.dims;
  const Sizes sizes = {.type = attention.query.layout.type,
                       .batch = query[0],
                       .heads = query[1],
                       .kv_heads = cache[1],
                       .keys = cache[2],
                       .past_keys = cache[2] - (attention.position ? 0 : 1),
                       .head_size = query[2]};
  if (sizes.head_size % 8 != 0 || sizes.head_size > kMaxAttentionHeadSize)
    return checker.Refuse("the head size must be a multiple of 8 up to 128");
  if (sizes.kv_heads == 0 || sizes.heads % sizes.kv_heads != 0)
    return checker.Refuse("the caches' heads must divide the query's");
  if (sizes.keys == 0 || sizes.keys > kMaxCachedKeys ||
      std::max(sizes.batch, sizes.heads) > kMaxCachedAttentionExtent)
    return checker.Refuse(
        "it takes 1 to 2^30 keys, and up to 65535 batches and heads");
  return sizes;
}

template <typename Tensor>
absl::Status CheckHeads(const Checker& checker, const char* name,
                        const Tensor& tensor, std::optional<DataType> type,
                        const Dims& dims) {
  GL_RETURN_IF_ERROR(checker.Check(
      name, tensor, {.kind = kFloat, .type = type, .dims = dims}));
  return tensor.layout.strides.back() == 1
             ? absl::OkStatus()
             : checker.Refuse("a head's elements must be adjacent");
}

absl::Status CheckOperands(const Checker& checker,
                           const CachedAttention& attention,
                           const Sizes& sizes) {
  const auto [type, batch, heads, kv_heads, keys, past_keys, size] = sizes;
  const Dims dims = {batch, heads, size};
  GL_RETURN_IF_ERROR(CheckHeads(checker, "query", attention.query, type, dims));
  GL_RETURN_IF_ERROR(CheckHeads(checker, "output", attention.output, {}, dims));
  for (const Cache* cache : {&attention.keys, &attention.values}) {
    GL_RETURN_IF_ERROR(CheckHeads(checker, "entry", cache->entry, type,
                                  {batch, kv_heads, size}));
    GL_RETURN_IF_ERROR(CheckHeads(checker, "present", cache->present, type,
                                  {batch, kv_heads, keys, size}));
    if (!cache->past.has_value()) continue;
    GL_RETURN_IF_ERROR(CheckHeads(checker, "past", *cache->past, type,
                                  {batch, kv_heads, past_keys, size}));
  }
  if (attention.rotation.has_value()) {
    const Input& cos = attention.rotation->cos;
    GL_RETURN_IF_ERROR(checker.Check("cos", cos, {.rank = 3}));
    const Expected angles = {
        .kind = kFloat,
        .dims = Dims{batch, 2, std::min(cos.layout.dims[2], size / 2)}};
    GL_RETURN_IF_ERROR(checker.Check("cos", cos, angles));
    GL_RETURN_IF_ERROR(checker.Check("sin", attention.rotation->sin, angles));
  }
  GL_RETURN_IF_ERROR(
      checker.Check("position", attention.position,
                    {.kind = Expected::Kind::kIndex, .dims = Dims{batch}}));
  return checker.Check("mask", attention.mask,
                       {.kind = kFloat, .dims = Dims{batch, heads, keys}});
}

Params::Tensor TensorOf(const Layout& layout) {
  const auto stride = [&layout](int axis) {
    return axis < std::ssize(layout.dims) ? ByteStride(layout, axis) : 0;
  };
  return {ByteOffset(layout), stride(0), stride(1), stride(2)};
}

Input PastOf(const Cache& cache) {
  return cache.past.value_or(Input{cache.present.buffer, cache.present.layout});
}

Params ParamsOf(Recorder& recorder, const CachedAttention& attention,
                const Sizes& sizes) {
  const int64_t group = sizes.heads / sizes.kv_heads;
  const int64_t clusters = DivideRoundingUp(group, Params::kMaxBlockHeads);
  Params params = {
      .query = TensorOf(attention.query.layout),
      .output = TensorOf(attention.output.layout),
      .index_error = attention.index_error,
      .heads_per_kv_head = static_cast<int>(group),
      .clusters_per_kv_head = static_cast<int>(clusters),
      .block_heads = static_cast<int>(DivideRoundingUp(group, clusters)),
      .head_size = static_cast<int>(sizes.head_size),
      .keys = static_cast<int>(sizes.keys),
      .past_keys = static_cast<int>(sizes.past_keys),
      .scale = attention.scale,
      .output_type = attention.output.layout.type,
      .has_position = attention.position.has_value(),
      .has_mask = attention.mask.has_value(),
      .zero_masked_rows = attention.zero_masked_rows,
      .caches_are_idle = attention.caches_are_idle,
      .aligned = true};
  for (int i = 0; i < 2; ++i) {
    const Cache& cache = i == 0 ? attention.keys : attention.values;
    const Input past = PastOf(cache);
    params.caches[i] = {TensorOf(cache.entry.layout), TensorOf(past.layout),
                        TensorOf(cache.present.layout), cache.past.has_value()};
    params.aligned =
        params.aligned &&
        HasAlignedRows(recorder, past.buffer, past.layout, kChunkBytes) &&
        HasAlignedRows(recorder, cache.present.buffer, cache.present.layout,
                       kChunkBytes);
  }
  if (attention.rotation.has_value()) {
    const auto& [cos, sin, pairing] = *attention.rotation;
    params.cos = TensorOf(cos.layout);
    params.sin = TensorOf(sin.layout);
    params.cos_type = cos.layout.type;
    params.sin_type = sin.layout.type;
    params.pairs = static_cast<int>(cos.layout.dims[2]);
    params.pair_step = pairing == Pairing::kHalves ? 1 : 2;
    params.pair_distance = pairing == Pairing::kHalves ? params.pairs : 1;
  }
  if (attention.position.has_value()) {
    params.position = TensorOf(attention.position->layout);
    params.position_type = attention.position->layout.type;
  }
  if (attention.mask.has_value()) {
    params.mask = TensorOf(attention.mask->layout);
    params.mask_type = attention.mask->layout.type;
  }
  return params;
}

// Enough to hold all keys at once, as far as the device has room for them.
int ClusterBlocks(const Params& params, int lines, int64_t clusters,
                  const internal::DeviceTraits& device) {
  if (device.architecture < 90) return 1;
  const uint64_t wanted = DivideRoundingUp(
      params.keys, int64_t{Params::kWarps} * Params::KeysPerWarp(lines));
  const uint64_t room =
      std::clamp<int64_t>(2 * int64_t{device.multiprocessors} / clusters, 1,
                          Params::kMaxClusterBlocks);
  return static_cast<int>(
      std::min(std::bit_ceil(wanted), std::bit_floor(room)));
}

}  // namespace

absl::Status Launch(Recorder& recorder, const CachedAttention& attention) {
  const Checker checker(recorder, "cached attention");
  GL_ASSIGN_OR_RETURN(const Sizes sizes, SizesOf(checker, attention));
  GL_RETURN_IF_ERROR(CheckOperands(checker, attention, sizes));
  if (ElementCount(attention.output.layout.dims) == 0) return absl::OkStatus();

  Params params = ParamsOf(recorder, attention, sizes);
  const int lines = static_cast<int>(std::bit_ceil<uint64_t>(DivideRoundingUp(
      sizes.head_size * SizeOf(sizes.type), Params::kLineBytes)));
  const int64_t per_batch = sizes.kv_heads * params.clusters_per_kv_head;
  const int blocks = ClusterBlocks(params, lines, per_batch * sizes.batch,
                                   internal::DeviceOf(recorder));
  const bool loops =
      !params.aligned ||
      params.keys > blocks * Params::kWarps * Params::KeysPerWarp(lines);
  const LaunchShape shape = {.grid = dim3(blocks, per_batch, sizes.batch),
                             .block = dim3(Params::kWarps * kWarpSize),
                             .shared_bytes = size_t{Params::kPartials} *
                                             params.block_heads *
                                             PartialBytes(sizes.type, lines),
                             .waits_on_predecessor = true,
                             .cluster = dim3(blocks)};
  const auto& [keys, values, rotation] =
      std::tie(attention.keys, attention.values, attention.rotation);
  return recorder.Launch(
      "cached_attention", CachedAttentionKernelFor(sizes.type, lines, loops),
      shape, attention.query.buffer, keys.entry.buffer, values.entry.buffer,
      PastOf(keys).buffer, PastOf(values).buffer,
      rotation ? rotation->cos.buffer : In<std::byte>(),
      rotation ? rotation->sin.buffer : In<std::byte>(),
      BufferOf(attention.position), BufferOf(attention.mask),
      keys.present.buffer, values.present.buffer, attention.output.buffer,
      params);
}

}  // namespace graphlease::kernels
