// Which norms may have a clamp.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_CLAMP_LIMITS_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_CLAMP_LIMITS_H_

#include <cstdint>
#include <optional>

#include "src/tensor/data_type.h"
#include "src/tensor/steps/norm.h"
#include "src/tensor/view.h"

namespace graphlease {

inline constexpr int64_t kMaxClampedWidth = 8192;

// Models clamp their hidden states only in float16, whose range is so small.
inline bool MayClamp(const Norm& norm) {
  const auto is_half = [](const std::optional<View>& view) {
    return !view.has_value() || view->type == DataType::kFloat16;
  };
  const int64_t width = norm.out.dims.back();
  return norm.addends.size() == 1 && !norm.addends[0].indices.has_value() &&
         norm.sum.has_value() && is_half(norm.addends[0].values) &&
         is_half(norm.scale) && is_half(norm.shift) && is_half(norm.sum) &&
         is_half(norm.out) && width % 8 == 0 && width <= kMaxClampedWidth;
}

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_CLAMP_LIMITS_H_
