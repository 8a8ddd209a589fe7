#include <iterator>

#include "src/kernels/attention/common.cuh"
#include "src/kernels/attention/pipelined_kernel.h"
#include "src/kernels/attention/pipelined_producer.cuh"
#include "src/kernels/attention/pipelined_queues.cuh"
#include "src/kernels/attention/pipelined_softmax.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/device/warpgroup.cuh"

namespace graphlease::kernels {
namespace {

constexpr int kQueries = Pipeline::kQueries;
constexpr int kRun = Pipeline::kRunBytes;
// How much of the shared dimension one instruction multiplies.
constexpr int kStepDepth = 16;

// Of an element among kRows rows in panels, before the swizzle.
template <int kRows>
__device__ int PanelOffset(int row, int column) {
  return (column / Pipeline::kPanelColumns * kRows + row) * kRun +
         column % Pipeline::kPanelColumns * 2;
}

template <DataType kType, int kSize>
class Consumer {
 public:
  __device__ Consumer(const PipelinedParams& params, int index,
                      const std::byte* sinks, std::byte* output)
      : params_(params),
        attention_(params.attention),
        index_(index),
        sinks_(sinks),
        output_(output) {}

  __device__ void Run() {
    if (index_ + 1 == params_.consumers) PassTurn();
#pragma unroll 1
    for (uint32_t round = 0; JobNumber(round) < params_.order.jobs; ++round) {
      queries_.Await();
      Softmax softmax;
      if (attention_.extras.has_sinks) {
        softmax.StartWith(
            LoadSink(attention_.extras, sinks_, queries_.message().head));
      }
      Attend(softmax);
      Store(softmax);
      queries_.Release();
      queries_.Advance();
    }
  }

 private:
  static constexpr int kKeys = Pipeline(kSize).keys;
  using Softmax = LazySoftmax<kType, kSize, kKeys>;
  using Scores = typename Softmax::Scores;
  using Tiles = typename Queues<kSize>::Tiles;

  __device__ static int Thread() {
    return threadIdx.x % Pipeline::kGroupThreads;
  }
  __device__ static int Lane() { return threadIdx.x % kWarpSize; }
  __device__ static int WarpRow() { return Thread() / kWarpSize * 16; }
  __device__ std::byte* OwnQueries() const {
    return queries_.slot() + index_ * Pipeline(kSize).query_bytes;
  }
  __device__ int FirstQuery(const JobNote& job) const {
    return job.first_query + index_ * kQueries;
  }

  // The consumers start their products in turns, once for each tile. Left to
  // themselves they fall into step, and use the same units at the same time.
  __device__ void AwaitTurn() const {
#if TURNS
    asm volatile("bar.sync %0, 256;" ::"r"(1 + index_) : "memory");
#endif
  }
  __device__ void PassTurn() const {
#if TURNS
    const int next = index_ + 1 == params_.consumers ? 0 : index_ + 1;
    asm volatile("bar.arrive %0, 256;" ::"r"(1 + next) : "memory");
#endif
  }

  // With this consumer's flags lowest.
  __device__ TileNote AwaitKeys() const {
    tiles_.Await();
    const TileNote note = tiles_.message();
    return {note.tile,
            __shfl_sync(kAllLanes, note.flags >> index_ * TileNote::kFlagBits,
                        0)};
  }

  __device__ void Attend(Softmax& softmax) {
    TileNote note = AwaitKeys();
#pragma unroll 1
    while (true) {
      if ((note.flags & TileNote::kSkip) == 0) {
        if (AttendUntilGap(softmax, note)) return;
      }
      AwaitTurn();
      PassTurn();
      tiles_.Release();
      tiles_.Advance();
      tiles_.Await();
      tiles_.Release();
      tiles_.Advance();
      if ((note.flags & TileNote::kLastOfJob) != 0) return;
      note = AwaitKeys();
    }
  }

  // Takes the tile of `note` and those after it. Returns whether the job ended,
  // and otherwise leaves the note of a tile to skip.
  __device__ bool AttendUntilGap(Softmax& softmax, TileNote& note) {
    Scores scores;
    AwaitTurn();
    StartScores(scores);
    PassTurn();
    FinishProductGroups<0>();
    Pin(scores);
#pragma unroll 1
    while (true) {
      tiles_.Release();
      tiles_.Advance();
      typename Softmax::Weights weights;
      const float scale = Adjust(note, scores);
      softmax.Weigh(scores, scale, (note.flags & TileNote::kAddMask) != 0,
                    weights);

      const Tiles values = tiles_;
      values.Await();
      tiles_.Advance();
      const bool is_last = (note.flags & TileNote::kLastOfJob) != 0;
      if (!is_last) note = AwaitKeys();
      const bool goes_on = !is_last && (note.flags & TileNote::kSkip) == 0;
      softmax.PinSums();
      if (!goes_on) {
        StartSums(weights, values, softmax.sums());
        FinishProductGroups<0>();
        softmax.PinSums();
        values.Release();
        return is_last;
      }
      AwaitTurn();
      StartSums(weights, values, softmax.sums());
      StartScores(scores);
      PassTurn();
      FinishProductGroups<0>();
      softmax.PinSums();
      Pin(scores);
      values.Release();
    }
  }

  __device__ void StartScores(Scores& scores) const {
    const uint64_t queries = DescribeOperand(SharedAddress(OwnQueries()), kRun);
    const uint64_t keys = DescribeOperand(SharedAddress(tiles_.slot()), kRun);
    OpenProductGroup();
#pragma unroll
    for (int column = 0; column < kSize; column += kStepDepth) {
      StartProduct<kType, true>(
          Advanced(queries, PanelOffset<kQueries>(0, column)),
          Advanced(keys, PanelOffset<kKeys>(0, column)), column > 0, scores);
    }
    CloseProductGroup();
  }

  __device__ static void StartSums(typename Softmax::Weights& weights,
                                   const Tiles& values,
                                   float (&sums)[kSize / 2]) {
    const uint64_t first =
        DescribeOperand(SharedAddress(values.slot()), kRun, kKeys * kRun);
    OpenProductGroup();
#pragma unroll
    for (int key = 0; key < kKeys; key += kStepDepth) {
      StartProduct<kType>(weights[key / kStepDepth],
                          Advanced(first, key * kRun), sums);
    }
    CloseProductGroup();
  }

  // Applies the cap and the masks. Returns the scale that is still to apply.
  __device__ float Adjust(const TileNote& note, Scores& scores) const {
    float scale = attention_.scale;
    if (attention_.extras.softcap > 0) {
      CapScores(scale, attention_.extras.softcap, scores);
      scale = 1;
    }
    if ((note.flags & TileNote::kAddMask) != 0) {
      const JobNote job = queries_.message();
      const MaskTiles& mask = params_.mask;
      const bool repeats =
          (note.flags >> (TileNote::kFirstRepeatBit + Thread() / kWarpSize) &
           1) != 0;
      const int64_t tile =
          (repeats ? mask.TileOf(0, job.head, 0) : job.first_mask_tile) +
          mask.TileOf(0, 0, FirstQuery(job) / kQueries) + note.tile;
      const std::byte* const terms =
          mask.terms + tile * mask.TileBytes() + Thread() * 16;
      const float threshold = attention_.rules.fill_threshold;
      if (mask.wide) {
        AddMask<DataType::kFloat32>(terms, scale, threshold, scores);
      } else {
        AddMask<kType>(terms, scale, threshold, scores);
      }
      scale = 1;
    }
    if ((note.flags & TileNote::kEdge) != 0) HideUnseenKeys(note.tile, scores);
    return scale;
  }

  __device__ void HideUnseenKeys(int tile, Scores& scores) const {
    const JobNote job = queries_.message();
    const VisibleKeys visible(attention_, job.keys_present);
    const int query = FirstQuery(job) + WarpRow() + Lane() / 4;
    const int first_key = tile * kKeys + 2 * (Lane() % 4);
    const int ends[] = {visible.End(query) - first_key,
                        visible.End(query + 8) - first_key};
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      if (i / 4 * 8 + i % 2 >= ends[i / 2 % 2]) scores[i] = -INFINITY;
    }
    if (attention_.extras.window == 0) return;
    const int begins[] = {visible.Begin(query) - first_key,
                          visible.Begin(query + 8) - first_key};
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      if (i / 4 * 8 + i % 2 < begins[i / 2 % 2]) scores[i] = -INFINITY;
    }
  }

  // Each warp passes its rows through the memory of its queries, to store them
  // in whole chunks.
  __device__ void Store(Softmax& softmax) const {
    const JobNote job = queries_.message();
    const int first_query = FirstQuery(job);
    if (first_query >= attention_.queries) return;
    const auto address = [&](int row, int column) {
      return OwnQueries() + Swizzled(PanelOffset<kQueries>(row, column), kRun);
    };
    const float inverses[] = {softmax.Inverse(attention_.rules, 0),
                              softmax.Inverse(attention_.rules, 1)};
    const auto pair = [&](int i) {
      const float inverse = inverses[i / 2 % 2];
      return PackPair(softmax.sums()[i] * inverse,
                      softmax.sums()[i + 1] * inverse, kType);
    };
#pragma unroll
    for (int i = 0; i < kSize / 2; i += 8) {
      StoreMatrices(address(WarpRow() + Lane() % 16, 2 * i + Lane() / 16 * 8),
                    {pair(i), pair(i + 2), pair(i + 4), pair(i + 6)});
    }
    __syncwarp();
    const AttentionParams::Tensor& tensor = attention_.output;
    const int row = WarpRow() + Lane() / 8;
    std::byte* const first = output_ + job.output_offset +
                             (first_query + row) * tensor.row_stride;
#pragma unroll
    for (int panel = 0; panel < Pipeline(kSize).panels; ++panel) {
      const int column = panel * Pipeline::kPanelColumns + Lane() % 8 * 8;
      uint4 chunks[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        chunks[i] = At<uint4>(address(row + 4 * i, column));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        StoreChunkIf(first_query + row + 4 * i < attention_.queries &&
                         column < attention_.value_size,
                     first + 4 * i * tensor.row_stride + 2 * column, chunks[i]);
      }
    }
  }

  const PipelinedParams& params_;
  const AttentionParams& attention_;
  const int index_;
  const std::byte* const sinks_;
  std::byte* const output_;
  typename Queues<kSize>::Queries queries_;
  Tiles tiles_;
};

template <int kSize>
constexpr int kMaxThreads =
    (Pipeline(kSize).max_consumers + 1) * Pipeline::kGroupThreads;

template <DataType kType, int kSize>
__global__ void __launch_bounds__(kMaxThreads<kSize>, 1)
    AttendInPipeline(const std::byte* query, const std::byte* key,
                     const std::byte* value, const std::byte* lengths,
                     const std::byte* sinks, std::byte* output,
                     const __grid_constant__ PipelinedParams params) {
  // The producer hands over the registers that it does not need. With two
  // consumers or more, there are then enough for each.
  constexpr bool kThree = Pipeline(kSize).max_consumers == 3;
  constexpr int kProducerRegisters = kThree ? 32 : 40;
  constexpr int kConsumerRegisters = kThree ? 160 : 232;
  Queues<kSize>::Initialize(params.consumers);
  __syncthreads();
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0);
  const int group = warp * kWarpSize / Pipeline::kGroupThreads;
  if (group == 0) {
    asm volatile(
        "setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kProducerRegisters));
    AwaitPredecessorFirst();
    if (warp == 0) {
      ChooseTiles<kSize>(params, lengths);
    } else if (warp == 1) {
      LoadQueries<kSize>(params, query, lengths);
    } else {
      LoadTiles<kSize>(params, warp == 2 ? key : value, warp == 3);
    }
  } else {
    asm volatile(
        "setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kConsumerRegisters));
    AwaitPredecessorFirst();
    Consumer<kType, kSize>(params, group - 1, sinks, output).Run();
  }
}

template <DataType kType, int kIndex = 0>
PipelinedKernel KernelOfSize(int padded_size) {
#ifdef ONLY
  return padded_size == ONLY ? AttendInPipeline<DataType::kFloat16, ONLY> : nullptr;
#else
  constexpr int kSize = kPipelinedSizes[kIndex];
  if constexpr (kIndex + 1 < std::size(kPipelinedSizes)) {
    if (padded_size > kSize)
      return KernelOfSize<kType, kIndex + 1>(padded_size);
  }
  return AttendInPipeline<kType, kSize>;
#endif
}

}  // namespace

PipelinedKernel PipelinedAttentionKernel(DataType type, int padded_size) {
#ifdef HALF
  return KernelOfSize<DataType::kFloat16>(padded_size);
#else
  return type == DataType::kFloat16
             ? KernelOfSize<DataType::kFloat16>(padded_size)
             : KernelOfSize<DataType::kBFloat16>(padded_size);
#endif
}

}  // namespace graphlease::kernels
