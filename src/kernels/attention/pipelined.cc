#include "src/kernels/attention/pipelined.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/kernels/attention/attention.h"
#include "src/kernels/attention/mask_tiles.h"
#include "src/kernels/attention/pipelined_kernel.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/tensor_maps.h"

namespace graphlease::kernels {
namespace {

int PaddedSize(const AttentionParams& params) {
  return *std::ranges::lower_bound(
      kPipelinedSizes, std::max(params.head_size, params.value_size));
}

int64_t HeadsOf(const AttentionParams& params) {
  return int64_t{params.batch} * params.heads;
}

int64_t QueryBlocks(const AttentionParams& params, int consumers) {
  return DivideRoundingUp(params.queries,
                          int64_t{consumers} * Pipeline::kQueries);
}

// A third consumer keeps the multiprocessor busier, and makes the jobs coarser.
int ChooseConsumers(const AttentionParams& params, const Card& device) {
  if (Pipeline(PaddedSize(params)).max_consumers == 2) return 2;
  if (const char* c = getenv("GL_CONSUMERS")) return atoi(c);
  const auto rounds = [&](int consumers) {
    return DivideRoundingUp(HeadsOf(params) * QueryBlocks(params, consumers),
                            device.multiprocessors);
  };
  return 4 * rounds(3) <= 3 * rounds(2) ? 3 : 2;
}

JobOrder OrderOf(const AttentionParams& params) {
  // A part of the L2 cache.
  constexpr int64_t kSectionBytes = 16 << 20;
  const int64_t heads = HeadsOf(params);
  int64_t section_heads = 1;
  if (params.causal || (params.has_mask && params.mask.row_stride != 0)) {
    const int64_t head_bytes = int64_t{params.keys} * SizeOf(params.type) *
                               (params.head_size + params.value_size);
    section_heads = std::min(std::max<int64_t>(kSectionBytes / head_bytes, 1) *
                                 params.heads_per_kv_head,
                             heads);
  }
  const int64_t last_section = (heads - 1) / section_heads;
  return {.jobs = static_cast<int>(heads * params.query_blocks),
          .section_jobs = Divisor(section_heads * params.query_blocks),
          .section_heads = Divisor(section_heads),
          .last_section = static_cast<uint32_t>(last_section),
          .last_section_heads = Divisor(heads - last_section * section_heads),
          .heads = Divisor(params.heads),
          .heads_per_kv_head = Divisor(params.heads_per_kv_head)};
}

absl::Status LaunchPipelined(Frame& frame, const Attention& attention,
                             PipelinedParams params) {
  const int size = PaddedSize(params.attention);
  const Pipeline pipeline(size);
  if (attention.mask.has_value()) {
    GL_ASSIGN_OR_RETURN(
        params.mask,
        TilesOfMask(frame, attention, params.attention, pipeline.keys));
  }
  GL_ASSIGN_OR_RETURN(
      LaunchShape shape,
      BlockShape(std::min(params.order.jobs, frame.device().multiprocessors),
                 (params.consumers + 1) * Pipeline::kGroupThreads));
  shape.shared_bytes = pipeline.operand_bytes + Pipeline::kControlBytes;
  return frame.recorder().ScratchScope([&](Recorder& recorder) -> absl::Status {
    if (params.mask.hides) {
      GL_ASSIGN_OR_RETURN(
          params.unusual,
          FindUnusualTiles(frame, attention, params.attention, params.mask));
    }
    return recorder.Launch(
        "attention", PipelinedAttentionKernel(attention.q.type, size), shape,
        frame.Read(attention.q), frame.Read(attention.k),
        frame.Read(attention.v), ReadLengths(frame, attention.extras),
        ReadSinks(frame, attention.extras), frame.Write(attention.out), params);
  });
}

bool CanCutMask(const AttentionParams& params) {
  if (!params.has_mask) return true;
  // The tiles of a single column would grow with the square of the tokens.
  const bool is_column =
      params.mask.column_stride == 0 && params.mask.row_stride != 0;
  return !is_column && (params.mask_type == params.type ||
                        params.mask_type == DataType::kFloat32);
}

// A small problem is done sooner by many small blocks.
bool IsLarge(const AttentionParams& params, const Card& device) {
  if (const char* c = getenv("GL_PIPE")) return atoi(c) != 0;
  return params.queries >= Pipeline::kQueries &&
         (params.queries > Pipeline::kQueries || params.keys > 256) &&
         HeadsOf(params) * QueryBlocks(params, 1) >=
             device.multiprocessors / (params.keys > 128 ? 4 : 1);
}

}  // namespace

Offer OfferPipelined(const Target& target, const Attention& attention,
                     const AttentionParams& params) {
  constexpr int64_t kMaxJobs = int64_t{1} << 30;
  const Card& device = target.device();
  if (!HasWarpgroups(device) || SizeOf(params.type) != 2 ||
      !std::isnormal(params.scale) || params.scale < 0 ||
      !CanCutMask(params) ||
      !IsLarge(params, device) ||
      !std::in_range<int32_t>(params.query.row_stride) ||
      !std::in_range<int32_t>(params.key.row_stride) ||
      !std::in_range<int32_t>(params.value.row_stride) ||
      HeadsOf(params) * QueryBlocks(params, 1) > kMaxJobs)
    return Decline();
  PipelinedParams all = {.attention = params,
                         .kv_heads = params.heads / params.heads_per_kv_head,
                         .consumers = ChooseConsumers(params, device)};
  all.attention.query_blocks =
      static_cast<int>(QueryBlocks(params, all.consumers));
  all.order = OrderOf(all.attention);
  return {[&attention, all](Frame& frame) {
            return LaunchPipelined(frame, attention, all);
          },
          "pipelined"};
}

}  // namespace graphlease::kernels
