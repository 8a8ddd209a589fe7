#include "src/kernels/elementwise/move_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

template <typename Word>
__global__ void MoveWords(const std::byte* from, const std::byte* indices,
                          std::byte* to,
                          const __grid_constant__ MoveParams params) {
  const int64_t position = GlobalThreadIndex();
  int64_t offsets[MoveParams::kOperands];
  Locate(params.indexer, position, offsets);
  AwaitPredecessor();
  if (position >= params.words) return;

  const int64_t entry =
      params.indexed
          ? LoadIndex(indices + offsets[MoveParams::kIndices],
                      params.index_type, params.entries, params.index_error)
          : 0;
  if (params.scatters) {
    if (entry < 0) return;
    At<Word>(to + offsets[MoveParams::kTo] + entry * params.entry_stride) =
        At<Word>(from + offsets[MoveParams::kFrom]);
    return;
  }
  Word word = {};
  if (entry >= 0) {
    word = At<Word>(from + offsets[MoveParams::kFrom] +
                    entry * params.entry_stride);
  }
  At<Word>(to + offsets[MoveParams::kTo]) = word;
}

// It does not scatter.
template <typename Word>
__global__ void MoveManyWords(const std::byte* from, const std::byte* indices,
                              std::byte* to,
                              const __grid_constant__ ManyMovesParams many) {
  using enum MoveParams::Operand;
  constexpr int kCount = ManyMovesParams::kWordsPerThread;
  constexpr int kThreads = ManyMovesParams::kThreads;
  const MoveParams& params = many.move;
  const Indexer<kOperands>& indexer = params.indexer;
  const auto words = static_cast<uint32_t>(params.words);
  const uint32_t first = blockIdx.x * kCount * kThreads + threadIdx.x;
  // A word past the end repeats the last, and is not stored.
  uint32_t rest[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    rest[i] = min(first + i * kThreads, words - 1);
  int32_t offsets[kCount][kOperands] = {};
#pragma unroll 1
  for (int axis = 0; axis < indexer.rank; ++axis) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int32_t index = many.extents[axis].TakeRemainder(rest[i]);
#pragma unroll
      for (int j = 0; j < kOperands; ++j)
        offsets[i][j] +=
            index * static_cast<int32_t>(indexer.axes[axis].strides[j]);
    }
  }
  from += indexer.starts[kFrom];
  indices += indexer.starts[kIndices];
  to += indexer.starts[kTo];
  AwaitPredecessor();

  int64_t entries[kCount] = {};
  const auto load_entries = [&]<typename Index>(Index) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      entries[i] = At<Index>(indices + offsets[i][kIndices]);
#pragma unroll
    for (int64_t& entry : entries) {
      if (entry < 0) entry += params.entries;
      if (entry >= params.entries) entry = -1;
      if (entry < 0 && params.index_error != nullptr) *params.index_error = 1;
    }
  };
  if (params.indexed) {
    params.index_type == DataType::kInt32 ? load_entries(int32_t{})
                                          : load_entries(int64_t{});
  }
  Word moved[kCount] = {};
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (entries[i] >= 0)
      moved[i] =
          At<Word>(from + offsets[i][kFrom] + entries[i] * params.entry_stride);
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (first + i * kThreads < words) At<Word>(to + offsets[i][kTo]) = moved[i];
  }
}

template <typename Word>
MoveKernels KernelsOf() {
  return {MoveWords<Word>, MoveManyWords<Word>};
}

}  // namespace

MoveKernels MoveKernelsFor(int word_bytes) {
  switch (word_bytes) {
    case 16:
      return KernelsOf<uint4>();
    case 8:
      return KernelsOf<uint64_t>();
    case 4:
      return KernelsOf<uint32_t>();
    case 2:
      return KernelsOf<uint16_t>();
    default:
      return KernelsOf<uint8_t>();
  }
}

}  // namespace graphlease::kernels
