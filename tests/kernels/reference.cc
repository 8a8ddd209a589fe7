#include "tests/kernels/reference.h"

#include <cmath>
#include <numbers>

namespace graphlease::test {

Number GeluTanh(Number x) {
  const Number inner =
      std::sqrt(2 / std::numbers::pi_v<Number>) * (x + 0.044715L * x * x * x);
  return x / 2 * (1 + std::tanh(inner));
}

Values Softmax(Values row) {
  Number largest = -INFINITY;
  for (const Number value : row) largest = value > largest ? value : largest;
  Number sum = 0;
  for (Number& value : row) {
    value = std::exp(static_cast<double>(value - largest));
    sum += value;
  }
  for (Number& value : row) value /= sum;
  return row;
}

Values Multiply(const ProductShape& shape, const Values& a, const Values& b,
                double alpha, const Values& bias, const Values& residual,
                ops::Activation activation) {
  const auto [batch, m, n, k] = shape;
  Values out(batch * m * n);
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const Number* row = a.data() + i / n * k;
    const Number* matrix = b.data() + i / (m * n) * k * n;
    const int64_t column = i % n;
    Number sum = 0;
    for (int64_t j = 0; j < k; ++j) sum += row[j] * matrix[j * n + column];
    sum = alpha * sum + (bias.empty() ? 0 : bias[column]) +
          (residual.empty() ? 0 : residual[i]);
    if (activation == ops::Activation::kRelu) sum = std::fmax(sum, 0);
    out[i] = activation == ops::Activation::kGeluTanh ? GeluTanh(sum) : sum;
  }
  return out;
}

}  // namespace graphlease::test
