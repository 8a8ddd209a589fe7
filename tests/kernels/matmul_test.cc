#include "src/kernels/matmul/matmul.h"

#include <cmath>
#include <limits>
#include <vector>

#include "src/kernels/matmul/paths.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/matmul_case.h"

namespace graphlease::test::products {
namespace {

using MatMulTest = KernelTest;

absl::Status OnCublas(Frame& frame, const MatMul& matmul) {
  const absl::Status status =
      LaunchOnCublas(frame, matmul, *ProductOf(frame, matmul));
  return absl::IsUnimplemented(status) ? LaunchGeneral(frame, matmul) : status;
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
         {Activation::kNone, Activation::kRelu, Activation::kGeluTanh,
          Activation::kGelu}) {
      SCOPED_TRACE(static_cast<int>(activation));
      for (const ProductShape& shape : kShapes) {
        // A lone value in GELU's tail gives no scale to measure errors by.
        if (shape.m * shape.n == 1) continue;
        Form form = WithEpilogue(Dense(type, shape), activation);
        ExpectMatchesReference(UnboundCaseOf(form));
        form.path = OnCublas;
        ExpectMatchesReference(UnboundCaseOf(form));
      }
    }
  }
}

TEST_F(MatMulTest, SixteenBitFactorsMayGiveFp32) {
  for (const DataType type : {kF16, kBF16}) {
    for (const ProductShape& shape : kShapes) {
      for (Form form : {Dense(type, shape), Padded({type}, shape, false)}) {
        form.output.type = kF32;
        for (const Path& path : {Path(ByTheRule), Path(OnCublas)}) {
          form.path = path;
          ExpectMatchesReference(CaseOf(form));
          ExpectMatchesReference(
              UnboundCaseOf(WithEpilogue(form, Activation::kRelu)));
        }
      }
    }
  }
}

TEST_F(MatMulTest, ASmallLayerIsOneNodeInEveryPrecision) {
  for (const Mode& mode : kModes) {
    for (const ProductShape& shape :
         {ProductShape{1, 64, 128, 128}, ProductShape{1, 1, 64, 4096}}) {
      ExpectMatchesReference(
          CaseOf(WithEpilogue(Padded(mode, shape, false), Activation::kGelu)));
      // Without clusters, split-K is left to cuBLASLt.
      if (shape.k > 128 && CardUnderTest().max_cluster_blocks == 1) continue;
      EXPECT_EQ(graph_.nodes, 1);
    }
  }
}

TEST_F(MatMulTest, EveryKernelHasTheActivationsOfImageModels) {
  using enum Activation;
  // The bias spreads the sums over both ends of every clip.
  const Draw bias = Cycle({-8, -3, 0, 3, 6, 12, -12, 1, NAN, INFINITY, 2});
  for (const Activation activation : {kSilu, kHardSwish, kRelu6}) {
    for (const Mode& mode : kModes) {
      for (const Path& path :
           {Path(ByTheRule), Path(OnCublas), Path(kernels::LaunchGeneral)}) {
        Form form =
            WithEpilogue(Padded(mode, {1, 37, 40, 32}, true), activation);
        form.path = path;
        for (const bool bound : {false, true}) {
          if (bound) form.residual.reset();
          KernelCase product = CaseOf(form);
          product.inputs[2].draw = bias;
          product.bound = bound;
          ExpectMatchesReference(product);
        }
      }
    }
  }
}

TEST_F(MatMulTest, CublasApproximatesGeluOnlyIn16BitsAndIfAllowed) {
  for (const Mode& mode : kModes) {
    for (const bool allowed : {false, true}) {
      Form form = WithEpilogue(Padded(mode, {1, 64, 128, 128}, false),
                               Activation::kNone);
      form.residual.reset();
      form.may_approximate_gelu = allowed;
      form.path = OnCublas;
      ExpectMatchesReference(UnboundCaseOf(form));
      const size_t plain_nodes = graph_.nodes;
      form.activation = Activation::kGelu;
      ExpectMatchesReference(UnboundCaseOf(form));
      EXPECT_EQ(graph_.nodes - plain_nodes,
                allowed && mode.type != kF32 ? 0 : 1);
    }
  }
}

// Cutting them would shrink every sum, and layer after layer that adds up.
TEST_F(MatMulTest, RoundsFactorsToTheNearestTf32) {
  KernelCase product =
      UnboundCaseOf(Padded({kF32, true}, {1, 256, 264, 256}, true));
  for (Operand& factor : product.inputs) factor.draw = Cycle({1 - 0x1p-20});
  product.tolerance = 1e-5;
  ExpectMatchesReference(product);
}

TEST_F(MatMulTest, Fp32KeepsInfinitiesAndTheLargestFloats) {
  KernelCase product = CaseOf(Dense(kF32, {1, 2, 4, 4}));
  product.inputs[0].draw = Cycle(
      {-INFINITY, 1, 2, 3, std::numeric_limits<float>::lowest(), 1, 2, 3});
  product.inputs[1].draw = Cycle({0.5, -0.25, 0.3, 0});
  ExpectMatchesReference(product);
}

// Each step multiplies the last one's result by a permutation, from the right
// and then from the left, and overwrites what the last one read.
TEST_F(MatMulTest, WaitsForEarlierWorkExceptToReadAConstant) {
  static constexpr int64_t kSide = 128;
  static constexpr int kRounds = 20;
  const Layout square = DenseLayout(kF16, {kSide, kSide});
  const Draw shift = [](std::mt19937_64&, int64_t i) {
    return (i / kSide + 1) % kSide == i % kSide;
  };
  const auto launch = [&](Frame& frame, const Inputs& in,
                          const Outputs& out) -> absl::Status {
    GL_ASSIGN_OR_RETURN(const View between, frame.Scratch(kF16, square.dims));
    const View constant = AsConstant(frame, in[1]);
    View from = in[0];
    for (int round = 0; round < kRounds; ++round) {
      GL_RETURN_IF_ERROR(
          ByTheRule(frame, {.a = from, .b = constant, .out = between}));
      GL_RETURN_IF_ERROR(
          ByTheRule(frame, {.a = in[1], .b = between, .out = out[0]}));
      from = out[0];
    }
    return absl::OkStatus();
  };
  const auto reference = [](const std::vector<Values>& in) {
    Values out(kSide * kSide);
    for (int64_t i = 0; i < kSide * kSide; ++i) {
      out[i] = in[0][(i / kSide + kRounds) % kSide * kSide +
                     (i + kSide - kRounds) % kSide];
    }
    return std::vector<Values>{out};
  };
  // Only buffers that never move reach the warpgroup kernel.
  for (const bool bound : {true, false}) {
    ExpectMatchesReference({{{square, Integers(-1000, 1000)}, {square, shift}},
                            {square},
                            launch,
                            reference,
                            0,
                            bound});
    EXPECT_EQ(graph_.nodes, 2 * kRounds);
  }
}

TEST_F(MatMulTest, SmallOnesKeepFloat32WhereTf32IsAllowed) {
  for (const ProductShape& shape : kShapes) {
    Form form = WithEpilogue(Dense(kF32, shape), Activation::kGeluTanh);
    const auto tolerance = CaseOf(form).tolerance;
    form.allow_tf32 = true;
    KernelCase product = UnboundCaseOf(form);
    product.tolerance = tolerance;
    ExpectMatchesReference(product);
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
}  // namespace graphlease::test::products
