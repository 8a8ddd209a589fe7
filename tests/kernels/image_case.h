// What the tests of convolution, pooling and resampling share.

#ifndef GRAPHLEASE_TESTS_KERNELS_IMAGE_CASE_H_
#define GRAPHLEASE_TESTS_KERNELS_IMAGE_CASE_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "src/tensor/sliding_window.h"
#include "tests/kernels/kernel_test.h"

namespace graphlease::test {

inline constexpr WindowAxis kThree = {
    .taps = 3, .pad_before = 1, .pad_after = 1};

inline std::vector<double> Doubles(const Values& values) {
  return {values.begin(), values.end()};
}

inline std::vector<Values> Result(const std::vector<double>& values) {
  return {Values(values.begin(), values.end())};
}

// An image that lies in memory in ONNX's order.
inline Layout ChannelsFirst(DataType type, Dims dims) {
  std::rotate(dims.begin() + 1, dims.end() - 1, dims.end());
  Layout layout = DenseLayout(type, dims);
  for (Dims* list : {&layout.dims, &layout.strides})
    std::rotate(list->begin() + 1, list->begin() + 2, list->end());
  return layout;
}

// Channels `first` and on of an image that has `more` others, as in a Concat.
inline Layout SomeChannels(DataType type, const Dims& dims, int64_t first,
                           int64_t more) {
  Dims whole = dims;
  whole.back() += more;
  return {type, first, dims, DenseLayout(type, whole).strides};
}

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_KERNELS_IMAGE_CASE_H_
