// Maps the position of a thread to a place in each of several tensors.
//
// This folder holds the kernels. Each has a plain header with its parameters,
// so that the launchers need no CUDA compiler. Tensors reach a kernel as
// top-level pointers to whole buffers, which lets a replay patch them; offsets
// and strides are in bytes.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_INDEXER_H_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_INDEXER_H_

#include <cstdint>

namespace graphlease::kernels {

inline constexpr int kMaxAxes = 8;
inline constexpr int kWarpSize = 32;
inline constexpr int kMaxBlockThreads = 1024;
// The most that a thread loads or stores with one instruction.
inline constexpr int kChunkBytes = 16;

// Axis 0 varies fastest.
template <int kOperands>
struct Indexer {
  int rank;
  int64_t starts[kOperands];
  struct {
    int64_t extent;
    int64_t strides[kOperands];
  } axes[kMaxAxes];
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_INDEXER_H_
