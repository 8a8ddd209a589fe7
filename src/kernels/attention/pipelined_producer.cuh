// The warpgroup of pipelined attention that picks the tiles and loads them. One
// warp's chain of address arithmetic would be slower than a short job, so each
// has a part: the choice of tiles, the queries, the keys or the values.
//
// It copies with cp.async. A tensor map holds an address, which a replay could
// not patch for a cache that the caller binds, and TMA would read the keys past
// a sequence's length.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_PRODUCER_CUH_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_PRODUCER_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/common.cuh"
#include "src/kernels/attention/pipelined_kernel.h"
#include "src/kernels/attention/pipelined_queues.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/device/warpgroup.cuh"

namespace graphlease::kernels {

struct Job {
  __device__ Job(const PipelinedParams& params, const std::byte* lengths,
                 uint32_t number) {
    const JobOrder& order = params.order;
    const AttentionParams& attention = params.attention;
    uint32_t section = number;
    uint32_t block = order.section_jobs.TakeRemainder(section);
    uint32_t heads = section * order.section_heads.value() +
                     (section == order.last_section ? order.last_section_heads
                                                    : order.section_heads)
                         .TakeRemainder(block);
    head = order.heads.TakeRemainder(heads);
    // The batch's end was written last, and is still in the L2 cache.
    batch = attention.batch - 1 - heads;
    first_query = (attention.query_blocks - 1 - block) * params.consumers *
                  Pipeline::kQueries;
    keys_present =
        KeysPresent(attention.extras, lengths, batch, attention.keys);
  }

  int batch;
  int head;
  int first_query;
  int keys_present;
};

// For a warp. Whatever lies past `rows` or `size` becomes zeros.
template <int kRows, int kSize>
__device__ void StartPanelCopies(std::byte* to, const std::byte* from,
                                 int row_stride, int rows, int size) {
  constexpr int kRun = Pipeline::kRunBytes;
  constexpr int kRowsAtOnce = kWarpSize * 16 / kRun;
  constexpr int kUnrolledRows = 64;
  const int lane_offset = threadIdx.x % kWarpSize * 16;
  const int row = lane_offset / kRun;
  // The swizzle repeats after eight rows.
  const int offsets[] = {
      Early(Swizzled(lane_offset, kRun)),
      Early(Swizzled(lane_offset + kRowsAtOnce * kRun, kRun))};
#pragma unroll 1
  for (int byte = lane_offset % kRun; byte < 2 * kSize; byte += kRun) {
    int rows_left = byte < 2 * size ? rows - row : 0;
    const std::byte* next = from + int64_t{row} * row_stride + byte;
#pragma unroll 1
    for (int first = 0; first < kRows; first += kUnrolledRows) {
#pragma unroll
      for (int i = 0; i < kUnrolledRows; i += kRowsAtOnce) {
        StartChunkCopy(to + offsets[i / kRowsAtOnce % 2] + i / 8 * 8 * kRun,
                       next, i < rows_left);
        next += int64_t{kRowsAtOnce} * row_stride;
      }
      to += kUnrolledRows * kRun;
      rows_left -= kUnrolledRows;
    }
  }
  __syncwarp();
}

template <int kSize>
__device__ void LoadQueries(const PipelinedParams& params,
                            const std::byte* query, const std::byte* lengths) {
  constexpr int kQueries = Pipeline::kQueries;
  const AttentionParams& attention = params.attention;
  const int stride = static_cast<int>(attention.query.row_stride);
  typename Queues<kSize>::Queries queue;
#pragma unroll 1
  for (uint32_t round = 0; JobNumber(round) < params.order.jobs; ++round) {
    const Job job(params, lengths, JobNumber(round));
    const std::byte* from = query +
                            HeadOffset(attention.query, job.batch, job.head) +
                            int64_t{job.first_query} * stride;
    const int rows =
        min(attention.queries - job.first_query, params.consumers * kQueries);
    queue.AwaitRoom();
#pragma unroll 1
    for (int i = 0; i * kQueries < rows; ++i) {
      StartPanelCopies<kQueries, kSize>(
          queue.slot() + i * Pipeline(kSize).query_bytes, from, stride,
          rows - i * kQueries, attention.head_size);
      from += int64_t{kQueries} * stride;
    }
    queue.Send(
        {job.head, job.first_query, job.keys_present,
         HeadOffset(attention.output, job.batch, job.head),
         params.mask.TileOf(MaskBatch(attention, job.batch), job.head, 0)});
  }
  FinishChunkCopies();
}

// Fills every other slot: the even ones with keys, or the odd ones with values.
template <int kSize>
__device__ void LoadTiles(const PipelinedParams& params, const std::byte* base,
                          bool values) {
  constexpr int kKeys = Pipeline(kSize).keys;
  const AttentionParams& attention = params.attention;
  const AttentionParams::Tensor& tensor =
      values ? attention.value : attention.key;
  const int stride = static_cast<int>(tensor.row_stride);
  const int size = values ? attention.value_size : attention.head_size;
  typename Queues<kSize>::Orders orders;
  typename Queues<kSize>::Tiles queue;
  if (values) queue.Advance();
#pragma unroll 1
  for (uint32_t round = 0; JobNumber(round) < params.order.jobs;) {
    orders.Await();
    const TileOrder order = orders.message();
    orders.Release();
    orders.Advance();
    const int first = order.note.tile * kKeys;
    const std::byte* const from =
        base + HeadOffset(tensor, order.batch, order.kv_head) +
        int64_t{first} * stride;
    queue.AwaitRoom();
    StartPanelCopies<kKeys, kSize>(queue.slot(), from, stride,
                                   order.keys_present - first, size);
    queue.Send(order.note);
    queue.Advance();
    if (__any_sync(kAllLanes, order.note.flags & TileNote::kLastOfJob)) ++round;
  }
  FinishChunkCopies();
}

inline constexpr uint32_t kAllSkip = TileNote::kSkip * TileNote::kEachConsumer;

template <int kSize>
__device__ uint32_t FlagsOf(const PipelinedParams& params, const Job& job,
                            int kv_head, int tile) {
  constexpr int kQueries = Pipeline::kQueries;
  constexpr int kConsumers = Pipeline(kSize).max_consumers;
  const AttentionParams& attention = params.attention;
  const MaskTiles& mask = params.mask;
  uint32_t classes[kConsumers] = {};
  uint8_t is_unusual = 0;
  if (attention.has_mask && tile < mask.key_tiles) {
    const uint32_t* const head =
        mask.classes + tile +
        mask.TileOf(MaskBatch(attention, job.batch), job.head, 0);
#pragma unroll
    for (int i = 0; i < kConsumers; ++i) {
      const int row = min(job.first_query / kQueries + i, mask.query_tiles - 1);
      classes[i] = __ldcg(head + int64_t{row} * mask.key_tiles);
    }
    if (mask.hides) {
      is_unusual = __ldcg(params.unusual + tile +
                          (int64_t{job.batch} * params.kv_heads + kv_head) *
                              mask.key_tiles);
    }
  }
  const VisibleKeys visible(attention, job.keys_present);
  const int begin = tile * Pipeline(kSize).keys;
  const int end = begin + Pipeline(kSize).keys;
  uint32_t flags = kAllSkip;
#pragma unroll
  for (int i = 0; i < kConsumers; ++i) {
    const int first = job.first_query + i * kQueries;
    const int last = min(first + kQueries, attention.queries) - 1;
    const bool takes = i < params.consumers && first <= last &&
                       begin < visible.End(last) &&
                       end > visible.Begin(first) &&
                       (!MaskTiles::IsHidden(classes[i]) || is_unusual != 0);
    uint32_t own = MaskTiles::RepeatBits(classes[i])
                   << TileNote::kFirstRepeatBit;
    if (end > visible.End(first) || begin < visible.Begin(last))
      own |= TileNote::kEdge;
    if (!MaskTiles::IsOpen(classes[i])) own |= TileNote::kAddMask;
    if (takes) flags ^= (own ^ TileNote::kSkip) << i * TileNote::kFlagBits;
  }
  return flags;
}

// Each lane looks at one of the next 32 tiles. A tile is ordered once it is
// known whether another follows, and a job that needs none gets one to skip.
template <int kSize>
__device__ void ChooseTiles(const PipelinedParams& params,
                            const std::byte* lengths) {
  constexpr int kKeys = Pipeline(kSize).keys;
  typename Queues<kSize>::Orders orders;
#pragma unroll 1
  for (uint32_t round = 0; JobNumber(round) < params.order.jobs; ++round) {
    const Job job(params, lengths, JobNumber(round));
    uint32_t kv_head = job.head;
    params.order.heads_per_kv_head.TakeRemainder(kv_head);
    const VisibleKeys visible(params.attention, job.keys_present);
    const int end = visible.End(job.first_query +
                                params.consumers * Pipeline::kQueries - 1);
    int next = visible.Begin(job.first_query) / kKeys;
    uint32_t wanted = 0;
    uint32_t flags = 0;
    TileNote note = {0, kAllSkip};
#pragma unroll 1
    while (true) {
#pragma unroll 1
      for (; wanted == 0 && next * kKeys < end; next += kWarpSize) {
        flags = FlagsOf<kSize>(params, job, kv_head,
                               next + threadIdx.x % kWarpSize);
        wanted = __ballot_sync(kAllLanes, flags != kAllSkip);
      }
      if (wanted == 0)
        note.flags |= TileNote::kLastOfJob * TileNote::kEachConsumer;
      if (note.flags != kAllSkip) {
        orders.AwaitRoom();
        orders.Send(
            {note, job.batch, static_cast<int>(kv_head), job.keys_present});
      }
      if (wanted == 0) break;
      const int lane = __ffs(wanted) - 1;
      wanted &= wanted - 1;
      note = {next - kWarpSize + lane, __shfl_sync(kAllLanes, flags, lane)};
    }
  }
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_PRODUCER_CUH_
