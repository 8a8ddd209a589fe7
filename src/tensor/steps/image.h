// The steps that work on images: [batch, spatial..., channels], with one to
// three spatial axes. The views of a step have one type among float16, bfloat16
// and float32 unless it says otherwise, and `out` is dense.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_IMAGE_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_IMAGE_H_

#include <optional>
#include <tuple>
#include <vector>

#include "src/tensor/sliding_window.h"
#include "src/tensor/view.h"

namespace graphlease {

// out = convolution(in, filter) + bias + residual, then the form's ReLU. Unless
// it IsDepthwise, a finished plan has all of its views dense.
struct Convolution {
  ConvolutionForm form;
  View in;
  // [out's channels, taps..., in's channels / groups]. If the form is
  // transposed, [in's channels, taps..., out's channels / groups].
  View filter;
  std::optional<View> bias;      // [out's channels]
  std::optional<View> residual;  // As `out`.
  View out;

  static auto Reads(auto& s) {
    return std::tie(s.in, s.filter, s.bias, s.residual);
  }
};

// Whether there are several groups, each of one input channel.
inline bool IsDepthwise(const Convolution& step) {
  return step.form.groups > 1 && step.form.groups == step.in.dims.back();
}

struct Pool {
  Pooling pooling = Pooling::kMax;
  Window window;
  View in;
  View out;

  static auto Reads(auto& s) { return std::tie(s.in); }
};

// Along one axis, out[i] is the sum over t of weights[i, t] * in[sources[i,
// t]].
struct Taps {
  View sources;  // Int32 [out's extent, taps], dense.
  View weights;  // Float32, as `sources`. A tap of weight zero is not read.

  static auto Reads(auto& s) { return std::tie(s.sources, s.weights); }
};

// Interpolates along each spatial axis.
struct Resample {
  static constexpr const char* kName = "Resample";

  View in;
  std::vector<Taps> axes;
  // The result wherever a source lies outside the image.
  float outside = 0;
  View out;

  static auto Reads(auto& s) { return std::tie(s.in, s.axes); }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_IMAGE_H_
