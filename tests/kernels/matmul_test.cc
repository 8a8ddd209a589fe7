#include "src/kernels/matmul/matmul.h"

#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "src/kernels/matmul/paths.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/reference.h"
#include "tests/model/activation_reference.h"

namespace graphlease::test {
namespace {

using kernels::MatMulTiling;
using MatMulTest = KernelTest;

using Path = std::function<absl::Status(Frame&, const MatMul&)>;

absl::Status ByTheRule(Frame& frame, const MatMul& matmul) {
  return kernels::Launch(frame, matmul);
}

absl::Status OnCublas(Frame& frame, const MatMul& matmul) {
  const absl::Status status =
      LaunchOnCublas(frame, matmul, *ProductOf(frame, matmul));
  return absl::IsUnimplemented(status) ? LaunchGeneral(frame, matmul) : status;
}

struct Mode {
  DataType type;
  bool allow_tf32 = false;
};

// With 16-bit factors, GELU has the accuracy that a 16-bit result needs.
constexpr double kSixteenBitGeluTolerance = 2e-4;

constexpr Mode kModes[] = {{kF16}, {kBF16}, {kF32}, {kF32, true}};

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

Form Dense(DataType type, const ProductShape& shape) {
  const auto [batch, m, n, k] = shape;
  return {DenseLayout(type, {batch, m, k}), DenseLayout(type, {batch, k, n}),
          DenseLayout(type, {batch, m, n})};
}

// The rows of a, and the rows or columns of b, start at multiples of 16 bytes.
Form Padded(const Mode& mode, const ProductShape& shape, bool b_transposed) {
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

using ops::internal::Product;

// Each tiling writes its own matrix of the output.
template <typename Tiling, typename LaunchTiling>
KernelCase CaseOfEach(Form form, const std::vector<Tiling>& tilings,
                      LaunchTiling launch) {
  const Layout one = form.output;
  const int64_t count = ElementCount(one.dims);
  form.path = [=](Frame& frame, MatMul matmul) -> absl::Status {
    matmul.out = one.In(matmul.out.buffer);
    View other_b = AsConstant(frame, matmul.b);
    for (const Tiling& tiling : tilings) {
      GL_RETURN_IF_ERROR(
          launch(frame, matmul, *ProductOf(frame, matmul), tiling));
      matmul.out.offset += count;
      std::swap(matmul.b, other_b);
    }
    return absl::OkStatus();
  };
  KernelCase all = CaseOf(form);
  all.outputs = {DenseLayout(one.type, {std::ssize(tilings), count})};
  all.reference = [copies = tilings.size(),
                   once = all.reference](const std::vector<Values>& in) {
    const Values product = once(in)[0];
    Values out;
    for (size_t i = 0; i < copies; ++i)
      out.insert(out.end(), product.begin(), product.end());
    return std::vector<Values>{out};
  };
  return all;
}

class MatMulTilingTest : public KernelTest,
                         public testing::WithParamInterface<int> {
 protected:
  kernels::MatMulProblem ProblemOf(const ProductShape& shape,
                                   bool b_transposed) const {
    return {mode_.type,  mode_.allow_tf32, b_transposed, false,
            shape.batch, shape.m,          shape.n,      shape.k};
  }

  const Mode& mode_ = kModes[GetParam()];
  const kernels::Card device_ = CardUnderTest();
};
INSTANTIATE_TEST_SUITE_P(Modes, MatMulTilingTest,
                         testing::Range<int>(0, std::size(kModes)));

TEST_P(MatMulTilingTest, EveryTilingGivesTheProduct) {
  // Each extent ends inside a tile, and only some n are whole quads. The
  // longest k goes round the ring of slots.
  constexpr ProductShape kRagged[] = {{2, 1, 35, 4099},
                                      {1, 19, 68, 531},
                                      {1, 67, 9, 1100},
                                      {1, 3, 130, 5},
                                      {1, 33, 66, 40}};
  const auto launch = [](Frame& frame, const MatMul& matmul,
                         const Product& product, const MatMulTiling& tiling) {
    return SuitsTiles(frame, matmul, product)
               ? LaunchTiled(frame, matmul, product, tiling)
               : LaunchGeneral(frame, matmul);
  };
  for (const ProductShape& shape : kRagged) {
    for (const bool b_transposed : {false, true}) {
      const std::vector<MatMulTiling> tilings =
          CandidateTilings(ProblemOf(shape, b_transposed), device_);
      ASSERT_FALSE(tilings.empty());
      ExpectMatchesReference(CaseOfEach(
          WithEpilogue(Padded(mode_, shape, b_transposed), Activation::kGelu),
          tilings, launch));
      EXPECT_EQ(graph_.nodes, tilings.size());
    }
  }
}

absl::Status LaunchWithTiling(Frame& frame, const MatMul& matmul,
                              const Product& product,
                              const kernels::WarpgroupTiling& tiling) {
  return SuitsWarpgroups(frame, matmul, product)
             ? LaunchOnWarpgroups(frame, matmul, product, tiling)
             : LaunchGeneral(frame, matmul);
}

TEST_P(MatMulTilingTest, EveryWarpgroupTilingGivesTheProduct) {
  // Each extent ends inside a tile. The first reaches every height and width,
  // the second every split of k, and the third goes round the ring of slots.
  constexpr std::pair<ProductShape, Activation> kRagged[] = {
      {{1, 117, 200, 100}, Activation::kGeluTanh},
      {{1, 71, 24, 1500}, Activation::kGelu},
      {{1, 5, 264, 2400}, Activation::kRelu},
      {{1, 40, 200, 16}, Activation::kSilu},
      {{1, 70, 24, 520}, Activation::kHardSwish},
      {{1, 1, 8, 3}, Activation::kNone}};
  for (const auto& [shape, activation] : kRagged) {
    for (const bool b_transposed : {false, true}) {
      const std::vector<kernels::WarpgroupTiling> tilings =
          CandidateWarpgroupTilings(ProblemOf(shape, b_transposed), device_);
      ASSERT_EQ(tilings.empty(),
                mode_.type == kF32 || device_.architecture != 90);
      if (tilings.empty()) continue;
      Form form = WithEpilogue(Padded(mode_, shape, b_transposed), activation);
      // Without a residual, the sums are finished in their registers. The two
      // types take that with opposite layouts.
      if (b_transposed == (mode_.type == kF16)) form.residual.reset();
      KernelCase all = CaseOfEach(form, tilings, LaunchWithTiling);
      all.bound = false;
      ExpectMatchesReference(all);
      EXPECT_EQ(graph_.nodes, tilings.size());

      // So are those for an fp32 output, if nothing is added to them.
      form = Padded(mode_, shape, b_transposed);
      form.output.type = kF32;
      if (b_transposed == (mode_.type == kF16))
        form = WithEpilogue(form, activation);
      all = CaseOfEach(form, tilings, LaunchWithTiling);
      all.bound = false;
      all.tolerance = kSixteenBitGeluTolerance;
      ExpectMatchesReference(all);
    }
  }
}

TEST_F(MatMulTest, EveryWarpgroupTilingTakesTf32) {
  if (CardUnderTest().architecture != 90) GTEST_SKIP() << "needs WGMMA";
  constexpr std::pair<ProductShape, Activation> kRagged[] = {
      {{1, 117, 200, 50}, Activation::kNone},
      {{1, 71, 24, 750}, Activation::kGelu},
      {{1, 5, 264, 1200}, Activation::kSilu}};
  for (const auto& [shape, activation] : kRagged) {
    const std::vector<kernels::WarpgroupTiling> tilings =
        kernels::CandidateWarpgroupTilings({.type = kF32,
                                            .b_transposed = true,
                                            .m = shape.m,
                                            .n = shape.n,
                                            .k = shape.k,
                                            .has_fp32_result = true},
                                           CardUnderTest());
    ASSERT_FALSE(tilings.empty());
    Form form = Padded({kF32, true}, shape, true);
    if (activation != Activation::kNone) form = WithEpilogue(form, activation);
    KernelCase all = CaseOfEach(form, tilings, LaunchWithTiling);
    all.bound = false;
    ExpectMatchesReference(all);
  }
}

// Cutting them would shrink every sum, and layer after layer that adds up.
TEST_F(MatMulTest, RoundsFactorsToTheNearestTf32) {
  KernelCase product =
      UnboundCaseOf(Padded({kF32, true}, {1, 40, 64, 96}, true));
  for (Operand& factor : product.inputs) factor.draw = Cycle({1 - 0x1p-20});
  product.tolerance = 1e-5;
  ExpectMatchesReference(product);
}

TEST(WarpgroupTilingTest, TheChoiceIsTheLikeliestCandidateEachTime) {
  const kernels::Card device = kernels::kH100;
  const auto fields = [](const kernels::WarpgroupTiling& tiling) {
    return std::array{tiling.rows, tiling.columns, tiling.k_blocks,
                      tiling.slots};
  };
  // More problems than are remembered, and each with one of the latest again.
  for (int64_t step = 0; step < 200; ++step) {
    const int64_t size = step % 4 < 2 ? step / 2 : step / 2 - 1;
    const kernels::MatMulProblem problem = {.type = kF16,
                                            .b_transposed = step % 2 == 0,
                                            .m = 1 + 9 * size,
                                            .n = 768,
                                            .k = 64 + 32 * size};
    const auto chosen = ChooseWarpgroupTiling(problem, device);
    ASSERT_TRUE(chosen.has_value());
    EXPECT_EQ(fields(*chosen),
              fields(CandidateWarpgroupTilings(problem, device).at(0)));
  }

  const kernels::MatMulProblem layer = {
      .type = kBF16, .m = 512, .n = 3072, .k = 768};
  EXPECT_TRUE(ChooseWarpgroupTiling(layer, device).has_value());
  kernels::Card later = device;
  later.architecture = 100;
  EXPECT_FALSE(ChooseWarpgroupTiling(layer, later).has_value());
  kernels::MatMulProblem large = layer;
  large.m = 16384;
  EXPECT_FALSE(ChooseWarpgroupTiling(layer, device)->is_persistent);
  EXPECT_TRUE(ChooseWarpgroupTiling(large, device)->is_persistent);

  // TF32 has no persistent kernel to hide the epilogues of many waves.
  const kernels::MatMulProblem wide = {.b_transposed = true,
                                       .m = 100352,
                                       .n = 256,
                                       .k = 64,
                                       .has_fp32_result = true};
  EXPECT_FALSE(WarpgroupsBeatCublas(
      wide, device, ChooseWarpgroupTiling(wide, device).value()));

  // Its few tiles would leave most of the card idle.
  const kernels::MatMulProblem deep = {.type = kF16,
                                       .m = 64,
                                       .n = 512,
                                       .k = 16384,
                                       .is_gated = true,
                                       .is_extended = true};
  EXPECT_FALSE(WarpgroupsBeatCublas(
      deep, device, ChooseWarpgroupTiling(deep, device).value()));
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
