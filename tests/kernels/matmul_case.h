// A MatMul in any layout, with its reference.

#ifndef GRAPHLEASE_TESTS_KERNELS_MATMUL_CASE_H_
#define GRAPHLEASE_TESTS_KERNELS_MATMUL_CASE_H_

#include <cmath>
#include <functional>
#include <optional>
#include <vector>

#include "src/kernels/matmul/matmul.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/reference.h"
#include "tests/model/activation_reference.h"

namespace graphlease::test::products {

using Path = std::function<absl::Status(Frame&, const MatMul&)>;

inline absl::Status ByTheRule(Frame& frame, const MatMul& matmul) {
  return kernels::Launch(frame, matmul);
}

struct Mode {
  DataType type;
  bool allow_tf32 = false;
};

inline constexpr Mode kModes[] = {{kF16}, {kBF16}, {kF32}, {kF32, true}};

struct Form {
  Layout a;
  Layout b;
  Layout output;
  std::optional<Layout> bias;
  std::optional<Layout> residual;
  Activation activation = Activation::kNone;
  bool allow_tf32 = false;
  bool may_approximate_gelu = false;
  Path path = ByTheRule;
};

inline Form Dense(DataType type, const ProductShape& shape) {
  const auto [batch, m, n, k] = shape;
  return {DenseLayout(type, {batch, m, k}), DenseLayout(type, {batch, k, n}),
          DenseLayout(type, {batch, m, n})};
}

// The rows of a, and the rows or columns of b, start at multiples of 16 bytes.
inline Form Padded(const Mode& mode, const ProductShape& shape,
                   bool b_transposed) {
  const auto [batch, m, n, k] = shape;
  const int64_t padded_n = (n + 7) / 8 * 8;
  const int64_t padded_k = (k + 7) / 8 * 8;
  Form form = Dense(mode.type, shape);
  form.a.strides = {m * padded_k, padded_k, 1};
  form.b.strides = b_transposed ? Dims{n * padded_k, 1, padded_k}
                                : Dims{k * padded_n, padded_n, 1};
  form.allow_tf32 = mode.allow_tf32;
  return form;
}

inline Form WithEpilogue(Form form, Activation activation) {
  form.bias = DenseLayout(form.output.type, {form.output.dims.back()});
  form.residual = DenseLayout(form.output.type, form.output.dims);
  form.activation = activation;
  return form;
}

inline KernelCase CaseOf(const Form& form) {
  const Dims& dims = form.output.dims;
  const ProductShape shape = {ElementCount({dims.begin(), dims.end() - 2}),
                              dims.end()[-2], dims.back(), form.a.dims.back()};
  // It keeps the product as large as the bias, so that each shows.
  const float alpha = 1 / std::sqrt(static_cast<float>(shape.k + 1));
  KernelCase product = {{{form.a}, {form.b}}, {form.output}};
  if (form.bias.has_value()) product.inputs.push_back({*form.bias});
  if (form.residual.has_value()) product.inputs.push_back({*form.residual});
  product.launch = [=](Frame& frame, const Inputs& in, const Outputs& out) {
    MatMul matmul = {.a = in[0],
                     .b = in[1],
                     .alpha = alpha,
                     .activation = form.activation,
                     .out = out[0],
                     .may_approximate_gelu = form.may_approximate_gelu};
    frame.options().allow_tf32 = form.allow_tf32;
    if (form.bias.has_value()) matmul.bias = in[2];
    if (form.residual.has_value()) matmul.residual = in.back();
    return form.path(frame, matmul);
  };
  product.reference = [=](const std::vector<Values>& in) {
    Values out = Multiply(shape, in[0], in[1], alpha,
                          form.bias.has_value() ? in[2] : Values(),
                          form.residual.has_value() ? in.back() : Values());
    for (Number& value : out) value = model::Activate(form.activation, value);
    return std::vector<Values>{out};
  };
  if (form.allow_tf32) product.tolerance = kTf32Tolerance;
  return product;
}

}  // namespace graphlease::test::products

#endif  // GRAPHLEASE_TESTS_KERNELS_MATMUL_CASE_H_
