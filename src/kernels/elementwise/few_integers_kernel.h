// An expression over a few integers, such as the positions and lengths of a
// decode step. Its time is all latency, so an element has a warp, and each of
// the program's slots a lane, which decodes its step while earlier work runs.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_FEW_INTEGERS_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_FEW_INTEGERS_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::kernels {

struct FewIntegersParams {
  struct Slot {
    // The value of a constant. For an input or the output, the first element's
    // place, in bytes as `stride` is.
    int64_t number;
    int64_t stride;
    // kInput loads the input of the slot's own number.
    Opcode opcode;
    // Bool, int32 or int64.
    DataType type;
    uint8_t operands[3];
  };

  // The last is a cast to the output's type.
  int slot_count;
  // The length of the longest chain of steps.
  int depth;
  Slot slots[kMaxExpressionInputs + kMaxExpressionLength + 1];
};

// The grid has a block of one warp for each element.
using FewIntegersKernel = void (*)(const std::byte*, const std::byte*,
                                   const std::byte*, const std::byte*,
                                   const std::byte*, const std::byte*,
                                   std::byte* output, FewIntegersParams params);
FewIntegersKernel GetFewIntegersKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_FEW_INTEGERS_KERNEL_H_
