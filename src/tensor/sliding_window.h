// Sliding windows over images, shared by plans and kernels.
//
// An image has the dims [batch, spatial..., channels]. That order says nothing
// of how it lies in memory.

#ifndef GRAPHLEASE_SRC_TENSOR_SLIDING_WINDOW_H_
#define GRAPHLEASE_SRC_TENSOR_SLIDING_WINDOW_H_

#include <cstdint>
#include <limits>
#include <vector>

#include "src/tensor/activation.h"

namespace graphlease {

inline constexpr int kMaxSpatialAxes = 3;

// Bounds every member of a WindowAxis, so that no product of two overflows.
inline constexpr int64_t kMaxWindowValue = std::numeric_limits<int32_t>::max();

// Tap t of window w is at w * stride + t * dilation - pad_before. The shape of
// the result says how many windows there are.
struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  // From the first tap to the last.
  constexpr int64_t span() const { return (taps - 1) * dilation + 1; }
};

// One for each spatial axis.
using Window = std::vector<WindowAxis>;

struct ConvolutionForm {
  Window window;
  int64_t groups = 1;
  // The windows slide over the result, and each pixel of the input is spread
  // over one of them.
  bool transposed = false;
  Activation activation = Activation::kNone;
};

// Of the taps that fall inside the image.
enum class Pooling : uint8_t {
  kMax,  // NaN if any is.
  kSum,
  kMean,
  kMeanWithPadding,  // Taps in the padding count as zeros.
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_SLIDING_WINDOW_H_
