// The warpgroup of pipelined attention that picks the tiles and loads them.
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
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/device/warpgroup.cuh"

namespace graphlease::kernels {

template <int kSize>
class Producer {
 public:
  __device__ Producer(const PipelinedParams& params, const std::byte* query,
                      const std::byte* key, const std::byte* value,
                      const std::byte* lengths)
      : params_(params),
        attention_(params.attention),
        query_(query),
        key_(key),
        value_(value),
        lengths_(lengths) {}

  __device__ void Run() {
#pragma unroll 1
    for (uint32_t round = 0; JobNumber(round) < params_.order.jobs; ++round) {
      const Job job = JobAt(JobNumber(round));
      SendQueries(job);
      SendTiles(job);
    }
    FinishChunkCopies();
  }

 private:
  static constexpr int kKeys = Pipeline(kSize).keys;
  static constexpr int kQueries = Pipeline::kQueries;
  static constexpr uint32_t kAllSkip =
      TileNote::kSkip * TileNote::kEachConsumer;

  __device__ Job JobAt(uint32_t number) const {
    const JobOrder& order = params_.order;
    uint32_t section = number;
    uint32_t block = order.section_jobs.TakeRemainder(section);
    uint32_t batch = section * order.section_heads.value() +
                     (section == order.last_section ? order.last_section_heads
                                                    : order.section_heads)
                         .TakeRemainder(block);
    Job job;
    job.head = order.heads.TakeRemainder(batch);
    job.batch = batch;
    job.first_query =
        (attention_.query_blocks - 1 - block) * params_.consumers * kQueries;
    job.keys_present =
        KeysPresent(attention_.extras, lengths_, batch, attention_.keys);
    return job;
  }

  __device__ int KvHeadOf(const Job& job) const {
    uint32_t head = job.head;
    params_.order.heads_per_kv_head.TakeRemainder(head);
    return head;
  }

  // Whatever lies past `rows` or `size` becomes zeros.
  template <int kRows>
  __device__ static void StartCopy(std::byte* to, const std::byte* from,
                                   int64_t row_stride, int rows, int size) {
    constexpr int kRun = Pipeline::kRunBytes;
    constexpr int kRowsAtOnce = Pipeline::kGroupThreads * 16 / kRun;
    const int row = threadIdx.x * 16 / kRun;
    const int byte = threadIdx.x * 16 % kRun;
    to += Swizzled(threadIdx.x * 16, kRun);
#pragma unroll
    for (int panel = 0; panel * kRun < 2 * kSize; ++panel) {
      const int column_byte = panel * kRun + byte;
      if ((panel + 1) * kRun > 2 * kSize && column_byte >= 2 * kSize) break;
      const int rows_left = column_byte < 2 * size ? rows - row : 0;
      const std::byte* next = from + row * row_stride + column_byte;
#pragma unroll
      for (int i = 0; i < kRows; i += kRowsAtOnce) {
        StartChunkCopy(to + (panel * kRows + i) * kRun, next, i < rows_left);
        next += kRowsAtOnce * row_stride;
      }
    }
  }

  __device__ void SendQueries(const Job& job) {
    const AttentionParams::Tensor& tensor = attention_.query;
    queries_.AwaitRoom();
#pragma unroll 1
    for (int i = 0; i < params_.consumers; ++i) {
      const int first = job.first_query + i * kQueries;
      StartCopy<kQueries>(queries_.slot() + i * Pipeline(kSize).query_bytes,
                          query_ + HeadOffset(tensor, job.batch, job.head) +
                              first * tensor.row_stride,
                          tensor.row_stride, attention_.queries - first,
                          attention_.head_size);
    }
    queries_.Send(job);
  }

  __device__ uint32_t FlagsOf(const Job& job, const VisibleKeys& visible,
                              int tile) const {
    const int begin = tile * kKeys;
    const int end = begin + kKeys;
    const MaskTiles& mask = params_.mask;
    uint32_t flags = kAllSkip;
#pragma unroll 1
    for (int i = 0; i < params_.consumers; ++i) {
      const int first = job.first_query + i * kQueries;
      const int last = min(first + kQueries, attention_.queries) - 1;
      if (last < first || begin >= visible.End(last) ||
          end <= visible.Begin(first))
        continue;
      uint32_t own = end > visible.End(first) || begin < visible.Begin(last)
                         ? TileNote::kEdge
                         : 0;
      if (attention_.has_mask) {
        const uint32_t kind = __ldcg(
            mask.classes + mask.TileOf(MaskBatch(attention_, job.batch), job.head, first / kQueries) +
            tile);
        if (kind == MaskTiles::kAllHidden && !IsUnusual(job, tile)) continue;
        if (kind != MaskTiles::kOpen) own |= TileNote::kAddMask;
      }
      flags ^= (own ^ TileNote::kSkip) << i * TileNote::kFlagBits;
    }
    return flags;
  }

  __device__ bool IsUnusual(const Job& job, int tile) const {
    const int64_t head = int64_t{job.batch} * params_.kv_heads + KvHeadOf(job);
    return __ldcg(params_.unusual + head * params_.mask.key_tiles + tile) != 0;
  }

  __device__ void SendTile(const Job& job, TileNote note) {
    const int first = note.tile * kKeys;
    const auto send = [&](const std::byte* base,
                          const AttentionParams::Tensor& tensor, int size) {
      const std::byte* const from =
          base + HeadOffset(tensor, job.batch, KvHeadOf(job)) +
          first * tensor.row_stride;
      tiles_.AwaitRoom();
      StartCopy<kKeys>(tiles_.slot(), from, tensor.row_stride,
                       job.keys_present - first, size);
      tiles_.Send(note);
    };
    send(key_, attention_.key, attention_.head_size);
    send(value_, attention_.value, attention_.value_size);
  }

  // Each lane looks at one of the next 32 tiles. A tile goes out once it is
  // known whether another follows, and a job that needs none gets one to skip.
  __device__ void SendTiles(const Job& job) {
    const VisibleKeys visible(attention_, job.keys_present);
    const int end =
        visible.End(job.first_query + params_.consumers * kQueries - 1);
    int next = visible.Begin(job.first_query) / kKeys;
    uint32_t wanted = 0;
    uint32_t flags = 0;
    TileNote note = {0, kAllSkip};
#pragma unroll 1
    do {
#pragma unroll 1
      for (; wanted == 0 && next * kKeys < end; next += kWarpSize) {
        flags = FlagsOf(job, VisibleKeys(attention_, job.keys_present),
                        next + threadIdx.x % kWarpSize);
        wanted = __ballot_sync(kAllLanes, flags != kAllSkip);
      }
      if (wanted == 0)
        note.flags |= TileNote::kLastOfJob * TileNote::kEachConsumer;
      if (note.flags != kAllSkip) SendTile(job, note);
      if (wanted == 0) return;
      const int lane = __ffs(wanted) - 1;
      wanted &= wanted - 1;
      note = {next - kWarpSize + lane, __shfl_sync(kAllLanes, flags, lane)};
    } while (true);
  }

  const PipelinedParams& params_;
  const AttentionParams& attention_;
  const std::byte* const query_;
  const std::byte* const key_;
  const std::byte* const value_;
  const std::byte* const lengths_;
  typename Queues<kSize>::Queries queries_;
  typename Queues<kSize>::Tiles tiles_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_PRODUCER_CUH_
