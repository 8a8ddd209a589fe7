#include "tests/model/image_reference.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "src/model/ir/tensor.h"
#include "src/tensor/sliding_window.h"

#include "tests/model/activation_reference.h"

namespace graphlease::model {
namespace {

Dims Unravel(int64_t position, const Dims& dims) {
  Dims index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; position /= dims[axis])
    index[axis] = position % dims[axis];
  return index;
}

// The dims that count an image's pixels: all but the channels.
Dims PixelDims(const Dims& image) { return {image.begin(), image.end() - 1}; }

// Which pixel of `image` has this index. Empty if none does.
std::optional<int64_t> PixelAt(const Dims& index, const Dims& image) {
  int64_t pixel = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= image[axis]) return std::nullopt;
    pixel = pixel * image[axis] + index[axis];
  }
  return pixel;
}

// Where the taps of one window lie, in row-major order.
std::vector<Dims> TapsOf(const Window& window, const Dims& index) {
  Dims counts;
  for (const WindowAxis& axis : window) counts.push_back(axis.taps);
  std::vector<Dims> places(ElementCount(counts), index);
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    const Dims tap = Unravel(i, counts);
    for (size_t axis = 0; axis < window.size(); ++axis) {
      places[i][axis + 1] = index[axis + 1] * window[axis].stride +
                            tap[axis] * window[axis].dilation -
                            window[axis].pad_before;
    }
  }
  return places;
}

bool IsInPaddedImage(const Dims& index, const Window& window,
                     const Dims& image) {
  for (size_t axis = 0; axis < window.size(); ++axis) {
    if (index[axis + 1] >= image[axis + 1] + window[axis].pad_after)
      return false;
  }
  return true;
}

}  // namespace

std::vector<double> Convolve(const ConvolutionForm& form, const Array& in,
                             const Array& filter,
                             const std::vector<double>& bias,
                             const std::vector<double>& residual,
                             const Dims& out_dims) {
  std::vector<double> out = residual;
  out.resize(ElementCount(out_dims));
  // The windows slide over the fine image, one for each coarse pixel.
  const Dims& fine = form.transposed ? out_dims : in.dims;
  const Dims& coarse = form.transposed ? in.dims : out_dims;
  const int64_t depth = filter.dims.back();
  const int64_t filters = filter.dims[0];
  for (int64_t pixel = 0; pixel < ElementCount(PixelDims(coarse)); ++pixel) {
    const std::vector<Dims> taps =
        TapsOf(form.window, Unravel(pixel, PixelDims(coarse)));
    for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
      const std::optional<int64_t> under = PixelAt(taps[tap], fine);
      for (int64_t k = 0; under.has_value() && k < filters; ++k) {
        const double* w = &filter.values[(k * std::ssize(taps) + tap) * depth];
        const int64_t one = pixel * filters + k;
        const int64_t many =
            *under * fine.back() + k / (filters / form.groups) * depth;
        for (int64_t c = 0; c < depth; ++c) {
          out[form.transposed ? many + c : one] +=
              w[c] * in.values[form.transposed ? one : many + c];
        }
      }
    }
  }
  for (size_t i = 0; i < out.size(); ++i) {
    if (!bias.empty()) out[i] += bias[i % bias.size()];
    out[i] = Activate(form.activation, out[i]);
  }
  return out;
}

std::vector<double> PoolImage(Pooling pooling, const Window& window,
                              const Array& in, const Dims& out_dims) {
  const int64_t channels = out_dims.back();
  std::vector<double> out;
  for (int64_t pixel = 0; pixel < ElementCount(PixelDims(out_dims)); ++pixel) {
    std::vector<int64_t> inside;
    size_t counted = 0;
    for (const Dims& tap :
         TapsOf(window, Unravel(pixel, PixelDims(out_dims)))) {
      if (const auto under = PixelAt(tap, in.dims)) inside.push_back(*under);
      if (IsInPaddedImage(tap, window, in.dims)) ++counted;
    }
    if (pooling == Pooling::kMean) counted = inside.size();
    if (pooling == Pooling::kSum || counted == 0) counted = 1;
    for (int64_t c = 0; c < channels; ++c) {
      double largest = -std::numeric_limits<double>::infinity();
      double sum = 0;
      for (const int64_t under : inside) {
        const double x = in.values[under * channels + c];
        largest = std::isnan(x) ? x : std::max(largest, x);
        sum += x;
      }
      out.push_back(pooling == Pooling::kMax
                        ? largest
                        : sum / static_cast<double>(counted));
    }
  }
  return out;
}

std::vector<double> ResampleImage(const Array& in,
                                  const std::vector<Array>& tables,
                                  double outside, const Dims& out_dims) {
  const int64_t channels = out_dims.back();
  Dims counts;
  for (size_t i = 0; i < tables.size(); i += 2)
    counts.push_back(tables[i].dims[1]);
  std::vector<double> out(ElementCount(out_dims));
  for (int64_t pixel = 0; pixel < ElementCount(PixelDims(out_dims)); ++pixel) {
    double* result = &out[pixel * channels];
    for (int64_t i = 0; i < ElementCount(counts); ++i) {
      const Dims tap = Unravel(i, counts);
      Dims index = Unravel(pixel, PixelDims(out_dims));
      double weight = 1;
      for (size_t axis = 0; axis < counts.size(); ++axis) {
        const int64_t entry = index[axis + 1] * counts[axis] + tap[axis];
        index[axis + 1] = static_cast<int64_t>(tables[2 * axis].values[entry]);
        weight *= tables[2 * axis + 1].values[entry];
      }
      const std::optional<int64_t> source = PixelAt(index, in.dims);
      if (!source.has_value()) {
        std::fill_n(result, channels, outside);
        break;
      }
      for (int64_t c = 0; weight != 0 && c < channels; ++c)
        result[c] += weight * in.values[*source * channels + c];
    }
  }
  return out;
}

}  // namespace graphlease::model
