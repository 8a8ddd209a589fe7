#include "src/model/ir/float16_fit.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

namespace graphlease::model {

Float16Fit FitOf(const std::byte* values, int64_t count) {
  constexpr float kSmallestNormal = 0x1p-14F;
  constexpr float kLargest = 65504;
  int64_t large = 0;
  int64_t normal = 0;
  int64_t nonzero = 0;
  // Without branches, so that it is vectorized.
  for (int64_t i = 0; i < count; ++i) {
    float value = 0;
    std::memcpy(&value, values + i * sizeof(value), sizeof(value));
    const float magnitude = std::abs(value);
    large += static_cast<int>(magnitude > kLargest) -
             static_cast<int>(magnitude > std::numeric_limits<float>::max());
    normal += static_cast<int>(magnitude >= kSmallestNormal);
    nonzero += static_cast<int>(magnitude > 0);
  }
  if (large > 0) return Float16Fit::kTooLarge;
  return 2 * normal < nonzero ? Float16Fit::kTooSmall : Float16Fit::kFits;
}

}  // namespace graphlease::model
