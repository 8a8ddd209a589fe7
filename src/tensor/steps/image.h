// The steps that work on images: [batch, spatial..., channels], with one to
// three spatial axes. The views of a step have one type among float16, bfloat16
// and float32 unless it says otherwise, and `out` has a RowPitch(). That of a
// Pool or a Resample may have any strides.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_IMAGE_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_IMAGE_H_

#include <optional>
#include <tuple>
#include <vector>

#include "src/tensor/sliding_window.h"
#include "src/tensor/view.h"

namespace graphlease {

// out = convolution(in, filter) + bias + residual, then the form's activation.
// In a finished plan the residual has a RowPitch(). Unless it IsDepthwise, the
// filter and the bias are dense, and an `in` with pixels of 16 bytes or more
// has a RowPitch() too.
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

// ONNX's RoiAlign, on images with two spatial axes.
struct RoiAlign {
  static constexpr const char* kName = "RoiAlign";

  View in;
  View regions;  // [regions, 4]: two corners, each x first. Any floating type.
  View images;   // [regions]: each one's image, as an index of Gather.
  float scale = 1;
  // Along each axis of a bin. Zero takes one for each pixel.
  int64_t samples = 0;
  bool half_pixel = true;
  bool maximum = false;
  View out;  // [regions, rows, columns, channels], dense.

  static auto Reads(auto& s) { return std::tie(s.in, s.regions, s.images); }
};

// Greedy non-maximum suppression for each class of each image. The views are
// dense.
struct Suppression {
  static constexpr const char* kName = "Suppression";

  View boxes;   // Float32 [batch, boxes, 4]: two corners, or center and size.
  View scores;  // Float32 [batch, classes, boxes].
  bool centered = false;
  View most_overlap;  // One float32, as is the next.
  std::optional<View> score_to_exceed;
  View out;  // Int64 [batch, classes, most]: the boxes kept, and then -1.

  static auto Reads(auto& s) {
    return std::tie(s.boxes, s.scores, s.most_overlap, s.score_to_exceed);
  }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_IMAGE_H_
