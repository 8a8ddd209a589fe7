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

}  // namespace

MoveKernel MoveKernelFor(int word_bytes) {
  switch (word_bytes) {
    case 16:
      return MoveWords<uint4>;
    case 8:
      return MoveWords<uint64_t>;
    case 4:
      return MoveWords<uint32_t>;
    case 2:
      return MoveWords<uint16_t>;
    default:
      return MoveWords<uint8_t>;
  }
}

}  // namespace graphlease::kernels
