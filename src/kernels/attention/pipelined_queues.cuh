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
struct alignas(16) Job {
  int batch;
  int head;
  int first_query;
  int keys_present;
};

// Comes with a tile of keys, and says what each consumer is to do with it.
struct alignas(8) TileNote {
  static constexpr uint32_t kSkip = 1;
  static constexpr uint32_t kAddMask = 2;
  // Some of the keys are out of some query's range.
  static constexpr uint32_t kEdge = 4;
  static constexpr uint32_t kLastOfJob = 8;
  static constexpr int kFlagBits = 4;
  static constexpr uint32_t kEachConsumer = 0x111;

  int tile;
  // kFlagBits for each consumer.
  uint32_t flags;
};

// One thread's place in a ring of slots in shared memory, each with a message.
// The offsets are in bytes.
template <typename Message, int kSlots, int kSlotBytes, int kSlotsOffset,
          int kControlOffset>
class Queue {
 public:
  __device__ static void Initialize(int consumers) {
    for (Queue queue; queue.parity_ == 0; queue.Advance()) {
      queue.filled().Initialize(Pipeline::kGroupThreads + 1);
      queue.emptied().Initialize(consumers * Pipeline::kGroupThreads /
                                 kWarpSize);
    }
  }

  __device__ std::byte* slot() const {
    return pipeline_memory + kSlotsOffset + slot_ * kSlotBytes;
  }
  __device__ Message& message() const {
    return At<Message>(control() + 2 * Barrier::kBytes);
  }
  __device__ void Advance() {
    if (++slot_ < kSlots) return;
    slot_ = 0;
    parity_ ^= 1;
  }

  // For all threads of the producer.

  __device__ void AwaitRoom() const { emptied().Await(parity_ ^ 1); }
  // The slot is full once the copies that they have started are done.
  __device__ void Send(const Message& text) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(
                     filled().address)
                 : "memory");
    if (threadIdx.x == 0) {
      message() = text;
      filled().Arrive();
    }
    Advance();
  }

  // For all threads of each consumer.

  __device__ void Await() const {
    filled().Await(parity_);
#ifdef FENCE
    PublishOperands();
#endif
  }
  __device__ void Release() const {
    __syncwarp();
    if (threadIdx.x % kWarpSize == 0) emptied().Arrive();
  }

  static constexpr int kControlPitch = 32;

 private:
  __device__ std::byte* control() const {
    return pipeline_memory + kControlOffset + slot_ * kControlPitch;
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
      Queue<Job, kShape.query_slots, kShape.max_consumers * kShape.query_bytes,
            kShape.tile_slots * kShape.tile_bytes,
            kShape.operand_bytes + kShape.tile_slots * Tiles::kControlPitch>;
  static_assert((kShape.tile_slots + kShape.query_slots) *
                    Tiles::kControlPitch <=
                Pipeline::kControlBytes);
};

// Blocks take jobs in rounds, every other round in reverse, which evens out
// jobs that become shorter.
__device__ inline uint32_t JobNumber(uint32_t round) {
  return round * gridDim.x +
         (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_QUEUES_CUH_
