// How the producer of pipelined attention hands operands to its consumers.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_QUEUES_CUH_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_QUEUES_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/pipelined_kernel.h"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/bulk_copy.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/warpgroup.cuh"

namespace graphlease::kernels {

extern __shared__ __align__(1024) std::byte pipeline_memory[];

// Comes with the queries.
struct alignas(16) JobNote {
  int head;
  int first_query;
  int keys_present;
  // Of the head.
  int64_t output_offset;
  // In MaskTiles, where the head's tiles start for this entry of the batch.
  int64_t first_mask_tile;
};

// Comes with a tile of keys, and says what each consumer is to do with it.
struct alignas(8) TileNote {
  static constexpr uint32_t kSkip = 1;
  static constexpr uint32_t kAddMask = 2;
  // Some of the keys are out of some query's range.
  static constexpr uint32_t kEdge = 4;
  static constexpr uint32_t kLastOfJob = 8;
  // This bit and the next three say MaskTiles::kRepeats for each warp.
  static constexpr int kFirstRepeatBit = 4;
  static constexpr int kFlagBits = 8;
  static constexpr uint32_t kEachConsumer = 0x010101;

  int tile;
  // kFlagBits for each consumer.
  uint32_t flags;
};

// Asks for a tile of keys and their values.
struct alignas(16) TileOrder {
  TileNote note;
  int batch;
  int kv_head;
  int keys_present;
};

inline constexpr int kQueueControlPitch = 48;

// One thread's place in a ring of slots in shared memory, each with a message.
// One warp fills a slot, and whole warps take it. The offsets are in bytes.
template <typename Message, int kSlots, int kSlotBytes, int kSlotsOffset,
          int kControlOffset>
class Queue {
 public:
  static constexpr int kControlEnd =
      kControlOffset + kSlots * kQueueControlPitch;

  // For all lanes of a warp.
  __device__ static void Initialize(int receiving_warps) {
    Queue queue;
    queue.slot_ = threadIdx.x % kWarpSize;
    if (queue.slot_ >= kSlots) return;
    queue.filled().Initialize(kSlotBytes > 0 ? kWarpSize + 1 : 1);
    queue.emptied().Initialize(receiving_warps);
  }

  __device__ std::byte* slot() const {
    return pipeline_memory + kSlotsOffset + slot_ * kSlotBytes;
  }
  __device__ Message& message() const {
    static_assert(2 * Barrier::kBytes + sizeof(Message) <= kQueueControlPitch);
    return At<Message>(control() + 2 * Barrier::kBytes);
  }
  __device__ void Advance() {
    if (++slot_ < kSlots) return;
    slot_ = 0;
    parity_ ^= 1;
  }

  __device__ void AwaitRoom() const { emptied().Await(parity_ ^ 1); }
  // The slot is full once the copies that the warp has started are done.
  __device__ void Send(const Message& text) {
    if constexpr (kSlotBytes > 0) {
      asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(
                       filled().address)
                   : "memory");
    }
    if (threadIdx.x % kWarpSize == 0) {
      message() = text;
      filled().Arrive();
    }
    Advance();
  }

  __device__ void Await() const { filled().Await(parity_); }
  __device__ void Release() const {
    __syncwarp();
    if (threadIdx.x % kWarpSize == 0) emptied().Arrive();
  }

 private:
  __device__ std::byte* control() const {
    return pipeline_memory + kControlOffset + slot_ * kQueueControlPitch;
  }
  __device__ Barrier filled() const { return {SharedAddress(control())}; }
  __device__ Barrier emptied() const { return filled()[1]; }

  int slot_ = 0;
  int parity_ = 0;
};

template <int kSize>
struct Queues {
  static constexpr Pipeline kShape = Pipeline(kSize);
  // The keys of a tile, and in the next slot its values.
  using Tiles = Queue<TileNote, kShape.tile_slots, kShape.tile_bytes, 0,
                      kShape.operand_bytes>;
  using Queries =
      Queue<JobNote, kShape.query_slots,
            kShape.max_consumers * kShape.query_bytes,
            kShape.tile_slots * kShape.tile_bytes, Tiles::kControlEnd>;
  using Orders = Queue<TileOrder, 8, 0, 0, Queries::kControlEnd>;
  static_assert(Orders::kControlEnd <=
                kShape.operand_bytes + Pipeline::kControlBytes);

  // For all threads, before a barrier.
  __device__ static void Initialize(int consumers) {
    const int warps = consumers * Pipeline::kGroupThreads / kWarpSize;
    const int warp = threadIdx.x / kWarpSize;
    if (warp == 0) Tiles::Initialize(warps);
    if (warp == 1) Queries::Initialize(warps);
    if (warp == 2) Orders::Initialize(2);
  }
};

// Blocks take jobs in rounds, every other round in reverse, which evens out
// jobs that become shorter.
__device__ inline uint32_t JobNumber(uint32_t round) {
  return round * gridDim.x +
         (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_QUEUES_CUH_
