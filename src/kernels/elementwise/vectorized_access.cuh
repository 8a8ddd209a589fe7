// Moves a thread's elements between a tensor and its chunks of shared memory.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_VECTORIZED_ACCESS_CUH_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_VECTORIZED_ACCESS_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/elementwise/vectorized_kernel.h"

namespace graphlease::kernels {

// No other thread touches them, so they need no barrier.
class OwnChunks {
 public:
  __device__ explicit OwnChunks(uint4* shared) : first_(shared + threadIdx.x) {}

  template <int kWords>
  __device__ void Load(int chunk, uint32_t (&words)[kWords]) const {
#pragma unroll
    for (int i = 0; i < kWords; i += 4) {
      const uint4 bits = first_[(chunk + i / 4) * kThreads];
      words[i] = bits.x;
      words[i + 1] = bits.y;
      words[i + 2] = bits.z;
      words[i + 3] = bits.w;
    }
  }

  template <int kWords>
  __device__ void Store(int chunk, const uint32_t (&words)[kWords]) const {
#pragma unroll
    for (int i = 0; i < kWords; i += 4) {
      first_[(chunk + i / 4) * kThreads] = {words[i], words[i + 1],
                                            words[i + 2], words[i + 3]};
    }
  }

  // Starts a copy to `place` bytes past the start of `chunk`.
  template <int kBytes>
  __device__ void StartCopy(int chunk, int place, const std::byte* from,
                            bool is_reused) const {
    const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(first_)) +
                    (chunk + place / kChunkBytes) * kThreads * kChunkBytes +
                    place % kChunkBytes;
    const size_t source = __cvta_generic_to_global(from);
    if (kBytes == kChunkBytes && !is_reused) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to),
                   "l"(source)
                   : "memory");
    } else {
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to),
                   "l"(source), "n"(kBytes)
                   : "memory");
    }
  }

  __device__ void AwaitCopies() const {
    asm volatile("cp.async.wait_all;" ::: "memory");
  }

 private:
  static constexpr int kThreads = VectorizedParams::kThreads;

  uint4* first_;
};

// Which elements of the tensors are a thread's. Past their end, it loads the
// last element again and stores nothing.
class OwnElements {
 public:
  using Tensor = VectorizedParams::Tensor;

  __device__ explicit OwnElements(const VectorizedParams& params)
      : count_(params.count),
        first_(blockIdx.x * VectorizedParams::kBlockElements +
               threadIdx.x * params.run),
        second_quad_(params.run == 8 ? 4 : 4 * VectorizedParams::kThreads),
        is_whole_((blockIdx.x + 1) * VectorizedParams::kBlockElements <=
                  params.count) {}

  __device__ bool InVectors(const Tensor& tensor) const {
    return is_whole_ && tensor.width > 1;
  }

  __device__ void StartVectorLoads(const Tensor& tensor, const std::byte* from,
                                   OwnChunks chunks) const {
    ForVectors(tensor, [&]<int kSize, int kWidth>() {
      int32_t offsets[kElements / kWidth];
      LocateEvery<kWidth>(tensor, offsets);
#pragma unroll
      for (int i = 0; i < kElements / kWidth; ++i) {
        chunks.StartCopy<kSize * kWidth>(tensor.chunk, i * kSize * kWidth,
                                         from + int64_t{offsets[i]} * kSize,
                                         tensor.is_broadcast);
      }
    });
  }

  __device__ void StoreVectors(const Tensor& tensor, std::byte* to,
                               OwnChunks chunks) const {
    ForVectors(tensor, [&]<int kSize, int kWidth>() {
      constexpr int kWords = kSize * kWidth / 4;
      int32_t offsets[kElements / kWidth];
      LocateEvery<kWidth>(tensor, offsets);
      uint32_t words[4 * kSize];
      chunks.Load(tensor.chunk, words);
#pragma unroll
      for (int i = 0; i < kElements / kWidth; ++i) {
        std::byte* const address = to + int64_t{offsets[i]} * kSize;
        const uint32_t* const w = words + i * kWords;
        if constexpr (kWords == 4) {
          At<uint4>(address) = {w[0], w[1], w[2], w[3]};
        } else if constexpr (kWords == 2) {
          At<uint2>(address) = {w[0], w[1]};
        } else {
          At<uint32_t>(address) = w[0];
        }
      }
    });
  }

  __device__ void Gather(const Tensor& tensor, const std::byte* from,
                         OwnChunks chunks) const {
    if (is_whole_ && tensor.has_whole_quads && tensor.axes[0].stride == 0)
      return GatherRepeats(tensor, from, chunks);
    int32_t offsets[kElements];
    LocateAll(tensor, offsets);
    ForElements(tensor, [&]<typename Bits>() {
      constexpr int kSize = sizeof(Bits);
      uint32_t words[4 * kSize] = {};
#pragma unroll
      for (int i = 0; i < kElements; ++i) {
        const uint32_t bits = reinterpret_cast<const Bits*>(from)[offsets[i]];
        words[i * kSize / 4] |= bits << (i * kSize % 4 * 8);
      }
      chunks.Store(tensor.chunk, words);
    });
  }

  __device__ void Scatter(const Tensor& tensor, std::byte* to,
                          OwnChunks chunks) const {
    int32_t offsets[kElements];
    LocateAll(tensor, offsets);
    ForElements(tensor, [&]<typename Bits>() {
      constexpr int kSize = sizeof(Bits);
      uint32_t words[4 * kSize];
      chunks.Load(tensor.chunk, words);
#pragma unroll
      for (int i = 0; i < kElements; ++i) {
        if (PositionOf(i) >= count_) continue;
        reinterpret_cast<Bits*>(to)[offsets[i]] =
            static_cast<Bits>(words[i * kSize / 4] >> (i * kSize % 4 * 8));
      }
    });
  }

 private:
  static constexpr int kElements = VectorizedParams::kElements;

  template <typename Function>
  __device__ static void ForVectors(const Tensor& tensor, Function function) {
    if (tensor.width == 8) {
      function.template operator()<2, 8>();
    } else if (tensor.element_bytes == 4) {
      function.template operator()<4, 4>();
    } else if (tensor.element_bytes == 2) {
      function.template operator()<2, 4>();
    } else {
      function.template operator()<1, 4>();
    }
  }

  template <typename Function>
  __device__ static void ForElements(const Tensor& tensor, Function function) {
    if (tensor.element_bytes == 4) {
      function.template operator()<uint32_t>();
    } else if (tensor.element_bytes == 2) {
      function.template operator()<uint16_t>();
    } else {
      function.template operator()<uint8_t>();
    }
  }

  // One load serves each quad.
  __device__ void GatherRepeats(const Tensor& tensor, const std::byte* from,
                                OwnChunks chunks) const {
    int32_t offsets[kElements / 4];
    LocateEvery<4>(tensor, offsets);
    ForElements(tensor, [&]<typename Bits>() {
      constexpr int kSize = sizeof(Bits);
      // A one at the start of each element of a word.
      constexpr uint32_t kRepeat = UINT32_MAX / static_cast<Bits>(UINT32_MAX);
      uint32_t words[4 * kSize];
#pragma unroll
      for (int i = 0; i < 4 * kSize; ++i)
        words[i] =
            kRepeat * reinterpret_cast<const Bits*>(from)[offsets[i / kSize]];
      chunks.Store(tensor.chunk, words);
    });
  }

  __device__ uint32_t PositionOf(int element) const {
    return first_ + element / 8 * (8 * VectorizedParams::kThreads) +
           element / 4 % 2 * second_quad_ + element % 4;
  }

  template <int kStep>
  __device__ void LocateEvery(const Tensor& tensor,
                              int32_t (&offsets)[kElements / kStep]) const {
    constexpr int kCount = kElements / kStep;
    uint32_t rest[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      rest[i] = PositionOf(i * kStep);
      if (kStep == 1) rest[i] = min(rest[i], count_ - 1);
      offsets[i] = 0;
    }
    const int last = tensor.rank - 1;
#pragma unroll 1
    for (int axis = 0; axis < last; ++axis) {
      const Divisor extent = tensor.axes[axis].extent;
      const int32_t stride = tensor.axes[axis].stride;
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        offsets[i] +=
            static_cast<int32_t>(extent.TakeRemainder(rest[i])) * stride;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      offsets[i] += static_cast<int32_t>(rest[i]) * tensor.axes[last].stride;
  }

  __device__ void LocateAll(const Tensor& tensor,
                            int32_t (&offsets)[kElements]) const {
    if (!is_whole_ || !tensor.has_whole_quads)
      return LocateEvery<1>(tensor, offsets);
    int32_t quads[kElements / 4];
    LocateEvery<4>(tensor, quads);
#pragma unroll
    for (int i = 0; i < kElements; ++i)
      offsets[i] = quads[i / 4] + i % 4 * tensor.axes[0].stride;
  }

  uint32_t count_;
  uint32_t first_;
  uint32_t second_quad_;
  // Whether the block lies inside the tensors.
  bool is_whole_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_VECTORIZED_ACCESS_CUH_
