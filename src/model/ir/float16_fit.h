// Whether float16 can stand in for a float32 weight.

#ifndef GRAPHLEASE_SRC_MODEL_IR_FLOAT16_FIT_H_
#define GRAPHLEASE_SRC_MODEL_IR_FLOAT16_FIT_H_

#include <cstddef>
#include <cstdint>

namespace graphlease::model {

enum class Float16Fit : uint8_t {
  kUnknown,
  kFits,
  // Most of the nonzero values would be subnormal, and lose their digits.
  kTooSmall,
  // A finite value is beyond the range of float16.
  kTooLarge,
};

// Of `count` float32 values, which need no alignment. Never kUnknown.
Float16Fit FitOf(const std::byte* values, int64_t count);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_FLOAT16_FIT_H_
