#include "src/kernels/attention/short.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/kernels/attention/short_kernel.h"
#include "src/kernels/launch/launch_shapes.h"

namespace graphlease::kernels {
namespace {

using Params = ShortAttentionParams;

absl::Status LaunchShort(Frame& frame, const Attention& attention,
                         Params params) {
  const AttentionParams& own = params.attention;
  // So many entries of the batch differ in their mask.
  const int period = own.mask.batch_stride == 0
                         ? 1
                         : static_cast<int>(own.mask_period.value());
  const bool repeats_heads = period == own.batch && own.mask.head_stride == 0 &&
                             own.heads_per_kv_head == 1;
  params.distinct_heads = repeats_heads ? 1 : own.heads;
  params.repeats = repeats_heads ? own.heads : own.batch / period;
  int64_t* step = params.steps;
  for (const auto* tensor : {&own.query, &own.key, &own.value, &own.output})
    *step++ = repeats_heads ? tensor->head_stride : period * tensor->batch_stride;

  const int size = std::max(own.head_size, own.value_size) <= 32 ? 32 : 64;
  const int64_t masks =
      int64_t{period} * params.distinct_heads * own.query_blocks;
  GL_ASSIGN_OR_RETURN(LaunchShape shape,
                      BlockShape(masks, kAttentionWarps * kWarpSize));
  shape.grid.y = std::clamp<int64_t>(
      Params::kBlocksPerMultiprocessor * frame.device().multiprocessors / masks,
      1, params.repeats);
  shape.shared_bytes = size_t{1} * Params::Stages(size) * Params::StageBytes(size);
  return frame.recorder().Launch(
      "attention", ShortAttentionKernelFor(own.type, size), shape,
      frame.Read(attention.q), frame.Read(attention.k), frame.Read(attention.v),
      frame.Read(attention.mask), frame.Write(attention.out), params);
}

}  // namespace

Offer OfferShortSequences(const Target& target, const Attention& attention,
                          const AttentionParams& params) {
  Params all = {params};
  all.attention.query_blocks =
      static_cast<int>(DivideRoundingUp(params.queries, Params::kRows));
  if (const char* c = getenv("GL_SHORT"); c != nullptr && *c == '0') return Decline();
  if (SizeOf(params.type) != 2 || attention.extras || params.queries == 1 ||
      params.keys > Params::kRows ||
      std::max(params.head_size, params.value_size) > Params::kMaxSize ||
      int64_t{params.batch} * params.heads * all.attention.query_blocks <
          target.device().multiprocessors)
    return Decline();
  return {[&attention, all](Frame& frame) {
            return LaunchShort(frame, attention, all);
          },
          "short sequences"};
}

}  // namespace graphlease::kernels
