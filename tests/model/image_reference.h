// The steps on images, written plainly and in double, for the interpreter and
// for the kernels' tests.

#ifndef GRAPHLEASE_TESTS_MODEL_IMAGE_REFERENCE_H_
#define GRAPHLEASE_TESTS_MODEL_IMAGE_REFERENCE_H_

#include <vector>

#include "src/model/ir/tensor.h"
#include "src/tensor/sliding_window.h"

namespace graphlease::model {

// Row-major.
struct Array {
  Dims dims;
  std::vector<double> values;
};

// `bias` and `residual` may be empty.
std::vector<double> Convolve(const ConvolutionForm& form, const Array& in,
                             const Array& filter,
                             const std::vector<double>& bias,
                             const std::vector<double>& residual,
                             const Dims& out_dims);

std::vector<double> PoolImage(Pooling pooling, const Window& window,
                              const Array& in, const Dims& out_dims);

// `tables` has the sources and then the weights of each spatial axis in turn.
std::vector<double> ResampleImage(const Array& in,
                                  const std::vector<Array>& tables,
                                  double outside, const Dims& out_dims);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_TESTS_MODEL_IMAGE_REFERENCE_H_
