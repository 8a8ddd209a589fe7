// Every tiling of the mma.sync and WGMMA GEMMs, and the choice among them.

#include <array>
#include <utility>
#include <vector>

#include "src/kernels/matmul/paths.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/matmul_case.h"

namespace graphlease::test::products {
namespace {

using kernels::MatMulTiling;
using ops::internal::Product;

// With 16-bit factors, GELU has the accuracy that a 16-bit result needs.
constexpr double kSixteenBitGeluTolerance = 2e-4;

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

using Tf32TilingTest = KernelTest;

TEST_F(Tf32TilingTest, EveryWarpgroupTilingTakesTf32) {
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
    ASSERT_EQ(tilings.empty(), CardUnderTest().architecture != 90);
    if (tilings.empty()) continue;
    Form form = Padded({kF32, true}, shape, true);
    if (activation != Activation::kNone) form = WithEpilogue(form, activation);
    KernelCase all = CaseOfEach(form, tilings, LaunchWithTiling);
    all.bound = false;
    ExpectMatchesReference(all);
  }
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

}  // namespace
}  // namespace graphlease::test::products
