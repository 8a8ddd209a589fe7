// Convolution, pooling and resampling of images: [batch, spatial..., channels],
// with one to three spatial axes. The tensors of a launch have one type among
// fp32, fp16 and bf16 unless it says otherwise.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_IMAGE_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_IMAGE_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/cudnn/plan_store.h"
#include "src/kernels/launch/tensor.h"
#include "src/tensor/sliding_window.h"

namespace graphlease::kernels {

// output = convolution(input, filter) + bias + residual, then the form's ReLU.
// Many run as one of our products, and others on cuDNN if that is installed.
// A general kernel takes the rest. docs/images.md has the rules.
struct Convolution {
  ConvolutionForm form;
  Input input;
  // [output's channels, taps..., input's channels / groups]. If the form is
  // transposed, the two kinds of channels change places.
  Input filter;
  std::optional<Input> bias;      // [output's channels]
  std::optional<Input> residual;  // As the output, which it may not overlap.
  Output output;
  bool allow_tf32 = false;
  // Must outlive the work and its graphs. Null keeps cuDNN out.
  cudnn::PlanStore* cudnn_plans = nullptr;
  // As MatMul's `b_is_constant` and `upcoming`.
  bool filter_is_constant = false;
  std::span<const std::byte> upcoming;
};

struct Pool {
  Pooling pooling = Pooling::kMax;
  Window window;
  Input input;
  Output output;
};

// Along one axis, output[i] is the sum of weights[i, t] * input[sources[i, t]].
struct Taps {
  Input sources;  // Int32 [output's extent, taps].
  Input weights;  // Fp32, of the same dims. A tap of weight zero is not read.
};

struct Resample {
  Input input;
  std::vector<Taps> axes;  // One for each spatial axis.
  // The result wherever a source lies outside the image.
  float outside = 0;
  Output output;
};

absl::Status Launch(Recorder& recorder, const Convolution& convolution);
absl::Status Launch(Recorder& recorder, const Pool& pool);
absl::Status Launch(Recorder& recorder, const Resample& resample);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_IMAGE_H_
