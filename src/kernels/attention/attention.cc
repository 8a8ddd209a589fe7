#include "src/kernels/attention/attention.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/recorder/library_support.h"
#include "src/kernels/attention/attention_kernel.h"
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

absl::Status Check(Recorder& recorder, const Attention& attention) {
  constexpr Expected::Kind kFloat = Expected::Kind::kFloat;
  const Checker checker(recorder, "Attention");
  const DataType type = attention.query.layout.type;
  GL_RETURN_IF_ERROR(
      checker.Check("query", attention.query, {.kind = kFloat, .rank = 4}));
  GL_RETURN_IF_ERROR(
      checker.Check("value", attention.value, {.type = type, .rank = 4}));
  const Dims& q = attention.query.layout.dims;
  const Dims& v = attention.value.layout.dims;
  GL_RETURN_IF_ERROR(
      checker.Check("key", attention.key,
                    {.type = type, .dims = Dims{q[0], v[1], v[2], q[3]}}));
  GL_RETURN_IF_ERROR(
      checker.Check("output", attention.output,
                    {.type = type, .dims = Dims{v[0], q[1], q[2], v[3]}}));
  GL_RETURN_IF_ERROR(
      checker.Check("mask", attention.mask,
                    {.kind = kFloat, .dims = Dims{q[0], q[1], q[2], v[2]}}));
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

AttentionParams::Tensor TensorOf(const Layout& layout) {
  return {ByteOffset(layout), ByteStride(layout, 0), ByteStride(layout, 1),
          ByteStride(layout, 2), ByteStride(layout, 3)};
}

AttentionParams ParamsOf(const Attention& attention) {
  const Dims& q = attention.query.layout.dims;
  const Dims& v = attention.value.layout.dims;
  AttentionParams params = {
      .type = attention.query.layout.type,
      .causal = attention.causal,
      // A sum over no values is zero.
      .zero_masked_rows = attention.zero_masked_rows || v[2] == 0,
      .scale = attention.scale,
      .batch = static_cast<int>(q[0]),
      .heads = static_cast<int>(q[1]),
      .heads_per_kv_head = static_cast<int>(q[1] / v[1]),
      .queries = static_cast<int>(q[2]),
      .keys = static_cast<int>(v[2]),
      .head_size = static_cast<int>(q[3]),
      .value_size = static_cast<int>(v[3]),
      .query = TensorOf(attention.query.layout),
      .key = TensorOf(attention.key.layout),
      .value = TensorOf(attention.value.layout),
      .output = TensorOf(attention.output.layout)};
  if (attention.mask.has_value()) {
    params.has_mask = true;
    params.mask_type = attention.mask->layout.type;
    params.mask = TensorOf(attention.mask->layout);
  }
  return params;
}

bool SuitsTensorCores(Recorder& recorder, const Attention& attention) {
  const auto suits = [&](const auto& tensor) {
    const int64_t size = tensor.layout.dims.back();
    return ElementCount(tensor.layout.dims) > 0 &&
           size <= kMaxAttentionHeadSize &&
           size * SizeOf(tensor.layout.type) % kChunkBytes == 0 &&
           HasAlignedRows(recorder, tensor.buffer, tensor.layout, kChunkBytes);
  };
  // So narrow a head would leave most of a tile empty, and the general kernel
  // does not round the probabilities.
  if (attention.query.layout.dims.back() < kMinPaddedSize / 2) return false;
  if (attention.mask.has_value() &&
      !std::in_range<int32_t>(ByteStride(attention.mask->layout, -1)))
    return false;
  return suits(attention.query) && suits(attention.key) &&
         suits(attention.value) && suits(attention.output);
}

AttentionTiling TilingWith(int splits) {
  return {.splits = splits,
          .tile_keys = std::max(splits, 2) * AttentionTiling::kStepKeys,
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
                             const internal::DeviceTraits& device) {
  const auto fits = [&](const AttentionTiling& tiling) {
    return SharedBytes(params, tiling, padded_size) <=
           device.max_shared_bytes_per_block;
  };
  AttentionTiling tiling = TilingWith(1);
  while (tiling.splits < kAttentionWarps &&
         tiling.splits * AttentionTiling::kStepKeys < params.keys) {
    const AttentionTiling finer = TilingWith(2 * tiling.splits);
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

bool SuitsWarpgroups(const AttentionParams& params,
                     const internal::DeviceTraits& device) {
  return HasWarpgroups(device) && SizeOf(params.type) == 2 &&
         (!params.has_mask || params.mask_type == params.type ||
          params.mask_type == DataType::kFloat32);
}

// Each of these completes `params` for its kernel.

absl::StatusOr<LaunchShape> ShapeForWarps(const internal::DeviceTraits& device,
                                          AttentionParams& params) {
  params.tiling = ChooseTiling(params, PaddedSize(params), device);
  params.query_blocks = QueryBlocks(params, params.tiling);
  GL_ASSIGN_OR_RETURN(
      LaunchShape shape,
      BlockShape(BlockCount(params, params.query_blocks), kThreads));
  shape.shared_bytes = SharedBytes(params, params.tiling, PaddedSize(params));
  return shape;
}

absl::StatusOr<LaunchShape> ShapeForWarpgroups(Recorder& recorder,
                                               const std::optional<Input>& mask,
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
  params.warpgroup = {.mask_pitch = has_rows ? pitch : 0,
                      .mask_has_chunks = HasAlignedRows(
                          recorder, mask->buffer, mask->layout, kChunkBytes)};
  shape.shared_bytes += (has_rows ? kQueries : 1) * pitch;
  return shape;
}

}  // namespace

absl::Status Launch(Recorder& recorder, const Attention& attention) {
  GL_RETURN_IF_ERROR(Check(recorder, attention));
  if (ElementCount(attention.output.layout.dims) == 0) return absl::OkStatus();

  const internal::DeviceTraits& device = internal::DeviceOf(recorder);
  AttentionParams params = ParamsOf(attention);
  AttentionKernel kernel = GeneralAttentionKernel();
  LaunchShape shape;
  if (!SuitsTensorCores(recorder, attention)) {
    GL_ASSIGN_OR_RETURN(shape, FlatShape(int64_t{params.batch} * params.heads *
                                         params.queries * kWarpSize));
    shape.grid.y =
        DivideRoundingUp(params.value_size, kGeneralAttentionColumns);
  } else if (SuitsWarpgroups(params, device)) {
    kernel = WarpgroupAttentionKernel(params.type, PaddedSize(params));
    GL_ASSIGN_OR_RETURN(shape,
                        ShapeForWarpgroups(recorder, attention.mask, params));
  } else {
    kernel = TensorCoreAttentionKernel(params.type, attention.allow_tf32,
                                       PaddedSize(params));
    GL_ASSIGN_OR_RETURN(shape, ShapeForWarps(device, params));
  }
  return recorder.Launch(
      "attention", kernel, shape, attention.query.buffer, attention.key.buffer,
      attention.value.buffer,
      params.has_mask ? attention.mask->buffer : In<std::byte>(),
      attention.output.buffer, params);
}

}  // namespace graphlease::kernels
