// Textbook formulas that several tests compare with.

#ifndef GRAPHLEASE_TESTS_KERNELS_REFERENCE_H_
#define GRAPHLEASE_TESTS_KERNELS_REFERENCE_H_

#include <cstdint>

#include "graphlease/ops/matmul.h"
#include "tests/kernels/guarded_tensor.h"

namespace graphlease::test {

Number GeluTanh(Number x);

// Of one row. As in IEEE arithmetic, a row of -inf gives NaN.
Values Softmax(Values row);

struct ProductShape {
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
};

// activation(alpha * a x b + bias + residual). The last two may be empty.
Values Multiply(const ProductShape& shape, const Values& a, const Values& b,
                double alpha = 1, const Values& bias = {},
                const Values& residual = {},
                ops::Activation activation = ops::Activation::kNone);

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_KERNELS_REFERENCE_H_
