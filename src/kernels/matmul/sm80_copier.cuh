// Copies the operands of a tiled product to shared memory, a stage at a time.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_COPIER_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_COPIER_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/mma.cuh"
#include "src/kernels/matmul/sm80_epilogue.cuh"
#include "src/kernels/matmul/sm80_warp.cuh"

namespace graphlease::kernels {

// A thread's share of a stage: the same 16-byte chunk of every few runs.
template <bool kInterleaved>
struct ChunkShare {
  __device__ ChunkShare(int tile_start, int run_bytes)
      : run(threadIdx.x >> Log2(run_bytes / 16)),
        byte((threadIdx.x & (run_bytes / 16 - 1)) * 16),
        runs_at_once(blockDim.x >> Log2(run_bytes / 16)),
        first_place(tile_start + run * run_bytes +
                    (byte ^ Swizzle<kInterleaved>(run, run_bytes))),
        place_step(runs_at_once * run_bytes),
        // Four or more runs go at once, so a step changes one bit of it at
        // most.
        swizzle_step(Swizzle<kInterleaved>(runs_at_once, run_bytes)) {}

  __device__ int ChunksWithin(int runs) const {
    return (runs - run + runs_at_once - 1) >> Log2(runs_at_once);
  }

  __device__ int PlaceAfter(int place) const {
    return (place + place_step) ^ swizzle_step;
  }

  const int run;
  const int byte;
  const int runs_at_once;
  // In the slot.
  const int first_place;
  const int place_step;
  const int swizzle_step;
};

// Copies a thread's share of a matrix. What lies past the end of k becomes
// zeros. Runs past the end of m or n are skipped, since no output depends on
// them.
template <bool kRunsAlongK, bool kInterleaved = false>
class StageCopier {
 public:
  // A stage is `runs` runs of `run_bytes`. The block's whole share of the
  // operand is `total_runs` runs of `total_bytes`.
  __device__ StageCopier(const std::byte* first, int64_t pitch, int tile_start,
                         int runs, int run_bytes, int total_runs,
                         int total_bytes)
      : share_(tile_start, run_bytes),
        from_(first + share_.run * pitch + share_.byte),
        from_step_(share_.runs_at_once * pitch),
        stage_step_(kRunsAlongK ? run_bytes : runs * pitch),
        copies_(share_.ChunksWithin(runs)),
        copies_left_(share_.ChunksWithin(total_runs)),
        bytes_left_(total_bytes - share_.byte) {}

  __device__ void StartNext(std::byte* slot) {
    const int bytes = max(0, min(16, bytes_left_));
    const std::byte* from = from_;
    int to = share_.first_place;
#pragma unroll 4
    for (int i = 0; i < copies_; ++i) {
      StartPartialChunkCopy(slot + to, from,
                            kRunsAlongK || i < copies_left_ ? bytes : 0);
      from += from_step_;
      to = share_.PlaceAfter(to);
    }
    from_ += stage_step_;
    if constexpr (kRunsAlongK) {
      bytes_left_ -= stage_step_;
    } else {
      copies_left_ -= copies_;
    }
  }

 private:
  const ChunkShare<kInterleaved> share_;
  const std::byte* from_;
  const int64_t from_step_;
  const int64_t stage_step_;
  const int copies_;
  int copies_left_;
  int bytes_left_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_COPIER_CUH_
