#include "src/ops/matmul.h"

#include <cmath>

#include "tests/ops/kernel_test.h"
#include "tests/ops/reference.h"

namespace graphlease::test {
namespace {

using kernels::Activation;
using MatMulTest = KernelTest;

struct Form {
  Layout a;
  Layout b;
  Layout output;
  std::optional<Layout> bias;
  std::optional<Layout> residual;
  Activation activation = Activation::kNone;
  bool allow_tf32 = false;
};

Form Dense(DataType type, const ProductShape& shape) {
  const auto [batch, m, n, k] = shape;
  return {DenseLayout(type, {batch, m, k}), DenseLayout(type, {batch, k, n}),
          DenseLayout(type, {batch, m, n})};
}

Form WithEpilogue(Form form, Activation activation) {
  form.bias = DenseLayout(form.output.type, {form.output.dims.back()});
  form.residual = DenseLayout(form.output.type, form.output.dims);
  form.activation = activation;
  return form;
}

KernelCase CaseOf(const Form& form) {
  const Dims& dims = form.output.dims;
  const ProductShape shape = {ElementCount({dims.begin(), dims.end() - 2}),
                              dims.end()[-2], dims.back(), form.a.dims.back()};
  // It keeps the product as large as the bias, so that each shows.
  const float alpha = 1 / std::sqrt(static_cast<float>(shape.k + 1));
  KernelCase product = {{{form.a}, {form.b}}, {form.output}};
  if (form.bias.has_value()) product.inputs.push_back({*form.bias});
  if (form.residual.has_value()) product.inputs.push_back({*form.residual});
  product.launch = [=](Recorder& recorder, const Inputs& in,
                       const Outputs& out) {
    kernels::MatMul matmul = {.a = in[0],
                              .b = in[1],
                              .output = out[0],
                              .alpha = alpha,
                              .activation = form.activation,
                              .allow_tf32 = form.allow_tf32};
    if (form.bias.has_value()) matmul.bias = in[2];
    if (form.residual.has_value()) matmul.residual = in.back();
    return kernels::Launch(recorder, matmul);
  };
  product.reference = [=](const std::vector<Values>& in) {
    return std::vector<Values>{Multiply(
        shape, in[0], in[1], alpha, form.bias.has_value() ? in[2] : Values(),
        form.residual.has_value() ? in.back() : Values(), form.activation)};
  };
  if (form.allow_tf32) product.tolerance = kTf32Tolerance;
  return product;
}

// As between two layers: nothing is staged, and cuBLASLt sees the misalignment.
KernelCase UnboundCaseOf(const Form& form) {
  KernelCase product = CaseOf(form);
  product.bound = false;
  return product;
}

constexpr ProductShape kShapes[] = {{1, 1, 1, 1},     {1, 1, 96, 384},
                                    {1, 33, 1, 50},   {3, 17, 29, 43},
                                    {1, 48, 64, 128}, {2, 8, 16, 2048}};

TEST_F(MatMulTest, TakesAnySize) {
  for (const DataType type : kFloatTypes) {
    for (const ProductShape& shape : kShapes)
      ExpectMatchesReference(UnboundCaseOf(Dense(type, shape)));
  }
}

TEST_F(MatMulTest, AppliesTheActivationAfterBiasAndResidual) {
  for (const DataType type : kFloatTypes) {
    for (const Activation activation :
         {Activation::kNone, Activation::kRelu, Activation::kGeluTanh}) {
      SCOPED_TRACE(static_cast<int>(activation));
      for (const ProductShape& shape : kShapes) {
        ExpectMatchesReference(
            UnboundCaseOf(WithEpilogue(Dense(type, shape), activation)));
      }
    }
  }
}

TEST_F(MatMulTest, AnAligned16BitLayerIsOneNode) {
  for (const DataType type : {kF16, kBF16}) {
    Form form =
        WithEpilogue(Dense(type, {1, 64, 128, 128}), Activation::kGeluTanh);
    form.residual.reset();
    ExpectMatchesReference(UnboundCaseOf(form));
    EXPECT_EQ(graph_.nodes, 1);
  }
}

TEST_F(MatMulTest, MayRoundToTf32) {
  for (const ProductShape& shape : kShapes) {
    Form form = WithEpilogue(Dense(kF32, shape), Activation::kGeluTanh);
    form.allow_tf32 = true;
    ExpectMatchesReference(UnboundCaseOf(form));
  }
}

TEST_F(MatMulTest, FollowsBindingsThroughTransposedAndPaddedLayouts) {
  for (const DataType type : {kF16, kF32}) {
    Form form = WithEpilogue(Dense(type, {3, 24, 40, 16}), Activation::kRelu);
    form.a = {type, 8, {3, 24, 16}, {512, 1, 32}};
    form.b = {type, 0, {3, 16, 40}, {0, 1, 16}};
    form.output = {type, 16, {3, 24, 40}, {40, 128, 1}};
    ExpectMatchesReference(CaseOf(form));
    ExpectMatchesReference(UnboundCaseOf(form));
  }
}

TEST_F(MatMulTest, FallsBackWhereCublasCannotDescribeTheLayout) {
  for (const DataType type : kFloatTypes) {
    ExpectMatchesReference(
        CaseOf({.a = {type, 69, {2, 3, 37, 35}, {0, 3000, 70, -2}},
                .b = {type, 0, {2, 3, 35, 41}, {1435, 0, 41, 1}},
                .output = {type, 0, {2, 3, 37, 41}, {4551, 1517, 1, 37}},
                .bias = Layout{type, 0, {41}, {2}},
                .residual = Layout{type, 0, {2, 3, 37, 41}, {0, 0, 1, 0}},
                .activation = Activation::kGeluTanh}));
    EXPECT_EQ(graph_.copy_nodes, 0);
  }
}

TEST_F(MatMulTest, HandlesEmptyExtents) {
  ExpectMatchesReference(
      CaseOf(WithEpilogue(Dense(kF32, {2, 3, 5, 0}), Activation::kRelu)));
  ExpectMatchesReference(CaseOf(Dense(kF32, {2, 0, 5, 4})));
}

TEST_F(MatMulTest, TakesMoreMatricesThanAGridHasLayers) {
  ExpectMatchesReference(UnboundCaseOf(Dense(kF16, {66000, 1, 2, 1})));
}

TEST_F(MatMulTest, RefusesShapesThatDisagree) {
  Form form = Dense(kF32, {1, 4, 5, 6});
  form.b = DenseLayout(kF32, {1, 7, 5});
  EXPECT_THAT(StatusOfLaunch(CaseOf(form)),
              StatusIs(absl::StatusCode::kInvalidArgument,
                       testing::ContainsRegex(
                           "MatMul: `b` .* must have dims .1,6,5.")));
}

}  // namespace
}  // namespace graphlease::test
