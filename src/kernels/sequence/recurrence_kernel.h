// One time step of a recurrent layer. A warp takes one hidden unit of one
// direction, for a few rows of the batch.

#ifndef GRAPHLEASE_SRC_KERNELS_SEQUENCE_RECURRENCE_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_SEQUENCE_RECURRENCE_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/tensor/data_type.h"
#include "src/tensor/steps/sequence.h"

namespace graphlease::kernels {

inline constexpr int kRecurrenceRows = 4;

// Launched with FlatShape(warps * kWarpSize). The starts are in bytes.
struct RecurrenceParams {
  Cell cell;
  DataType weight_type;
  bool reversed;
  bool has_extra;
  bool has_lengths;
  // A kGru takes two launches for each step. The first only leaves the hidden
  // state times the reset gate, where a cell state would be.
  bool only_resets;
  int64_t warps;
  int64_t step;
  int64_t steps;
  int64_t directions;
  int64_t batch;
  int64_t hidden;
  int64_t input_start;
  int64_t weights_start;
  int64_t extra_start;
  int64_t lengths_start;
  int64_t initial_start;
  int64_t output_start;
  int32_t* index_error;
};

using RecurrenceKernel = void (*)(const std::byte* input,
                                  const std::byte* weights,
                                  const std::byte* extra,
                                  const std::byte* lengths,
                                  const std::byte* initial, std::byte* output,
                                  RecurrenceParams params);

RecurrenceKernel RecurrenceKernelFor(Cell cell, bool quantizes);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_SEQUENCE_RECURRENCE_KERNEL_H_
