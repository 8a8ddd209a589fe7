// Copies that run in the background on compute capability 9.0, and the barriers
// in shared memory that count their bytes. Shared memory is named by address.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_BULK_COPY_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_BULK_COPY_CUH_

#include <cuda.h>

#include <cstddef>
#include <cstdint>

namespace graphlease::kernels {

// A phase ends once its arrivals, and all the bytes that they announced, are
// in. Then the next begins.
struct Barrier {
  static constexpr int kBytes = 8;

  __device__ Barrier operator[](int index) const {
    return {address + index * kBytes};
  }

  __device__ void Initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address),
                 "r"(arrivals)
                 : "memory");
  }

  __device__ void Arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address)
                 : "memory");
  }

  __device__ void ArriveAndExpect(int bytes) const {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address),
        "r"(bytes)
        : "memory");
  }

  // Whether the even or the odd phase has ended.
  __device__ bool HasEnded(int parity) const {
    uint32_t ended;
    asm volatile(
        "{ .reg .pred p;\n"
        "  mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2;\n"
        "  selp.u32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(address), "r"(parity)
        : "memory");
    return ended != 0;
  }

  __device__ void Await(int parity) const {
    asm volatile(
        "{ .reg .pred ended;\n"
        "  again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
        "  @!ended bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }

  uint32_t address;
};

// Between initializing barriers and the synchronization before their use.
__device__ inline void PublishBarriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// True in one lane of the warp, all of which calls it.
__device__ inline bool IsElected() {
  uint32_t elected;
  asm volatile(
      "{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
      : "=r"(elected));
  return elected != 0;
}

__device__ inline void PrefetchMap(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Copies the map's box from `element` of `run` on. What lies outside the matrix
// becomes zeros, and still counts as bytes.
__device__ inline void StartBoxCopy(uint32_t to, const CUtensorMap& map,
                                    int element, int run, Barrier barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::"
      "bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(to),
      "l"(&map), "r"(element), "r"(run), "r"(barrier.address)
      : "memory");
}

// Into the L2 cache. Both arguments are multiples of 16.
__device__ inline void PrefetchBytes(const std::byte* first, uint32_t bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                   __cvta_generic_to_global(first)),
               "r"(bytes)
               : "memory");
}

// The same place in another block of the cluster.
__device__ inline uint32_t InBlock(uint32_t address, int rank) {
  uint32_t mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(mapped)
      : "r"(address), "r"(rank));
  return mapped;
}

// `to` and `barrier` lie in one block of the cluster.
__device__ inline void SendQuad(uint32_t to, const float* quad,
                                Barrier barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
      "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
      "f"(quad[0]), "f"(quad[1]), "f"(quad[2]), "f"(quad[3]),
      "r"(barrier.address)
      : "memory");
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_BULK_COPY_CUH_
