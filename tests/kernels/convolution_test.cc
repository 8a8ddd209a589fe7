#include <type_traits>
#include <utility>
#include <vector>

#include "src/base/status_macros.h"
#include "src/kernels/cudnn/library.h"
#include "src/kernels/image/convolution_paths.h"
#include "tests/kernels/convolution_case.h"
#include "tests/kernels/image_case.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/small_card.h"

namespace graphlease::test {
namespace {

using Shape = ConvolutionShape;

std::vector<Shape> Shapes() {
  const WindowAxis halving = {3, 2, 1, 1, 1};
  const WindowAxis uneven = {3, 2, 1, 0, 1};
  const WindowAxis dilated = {3, 1, 2, 2, 2};
  const WindowAxis stem = {7, 2, 1, 3, 3};
  const WindowAxis doubling = {.taps = 2, .stride = 2};
  const auto plain = [](Window window, int64_t groups = 1) {
    return ConvolutionForm{std::move(window), groups, false, Activation::kRelu};
  };
  return {
      {plain({kThree, kThree}), {2, 9, 7, 16}, {2, 9, 7, 24}, 2},
      {plain({halving, halving}), {1, 8, 9, 8}, {1, 4, 5, 16}},
      {{{kThree, kThree}}, {1, 6, 6, 8}, {1, 6, 6, 8}},
      {plain({stem, stem}), {1, 16, 12, 3}, {1, 8, 6, 16}},
      {{{uneven, dilated}}, {2, 8, 6, 5}, {2, 4, 6, 7}, 0},
      {plain({kThree, kThree}, 2), {1, 5, 5, 16}, {1, 5, 5, 32}, 0},
      {plain({dilated}), {2, 33, 8}, {2, 33, 8}},
      {plain({kThree, halving, kThree}), {1, 3, 6, 4, 8}, {1, 3, 3, 4, 8}},
      {{{doubling, doubling}, 1, true}, {2, 4, 5, 16}, {2, 8, 10, 8}},
      // One row and column more than the taps reach without output padding.
      {{{halving, halving}, 2, true, Activation::kRelu},
       {1, 4, 3, 8},
       {1, 8, 6, 6},
       2},
      {{{{3, 3, 1, 1, 0}}, 1, true}, {1, 5, 3}, {1, 14, 2}, 0},
  };
}

class ConvolutionTest : public KernelTest {
 protected:
  template <typename Tiling>
  void ExpectTheSameImageFromEach(
      int64_t from, int64_t to,
      std::vector<Tiling> (*candidates)(const kernels::MatMulProblem&,
                                        const kernels::Card&),
      absl::Status (*launch)(Frame&, const Convolution&, const Tiling&)) {
    const Shape shape = {
        {{kThree, {3, 2, 2, 2, 1}}, 1, false, Activation::kRelu},
        {3, 5, 12, from},
        {3, 5, 6, to},
        2};
    const std::vector<Tiling> tilings = candidates(
        {.type = kF16, .b_transposed = true, .m = 90, .n = to, .k = 9 * from},
        CardUnderTest());
    const bool needs_wgmma = std::is_same_v<Tiling, kernels::WarpgroupTiling>;
    ASSERT_EQ(tilings.empty(),
              needs_wgmma && CardUnderTest().architecture != 90);
    if (tilings.empty()) return;
    const int64_t count = ElementCount(shape.out);
    const auto with_each = [&](Frame& frame,
                               Convolution convolution) -> absl::Status {
      convolution.out = DenseView(convolution.out.buffer, kF16, shape.out);
      View other_filter = AsConstant(frame, convolution.filter);
      for (const Tiling& tiling : tilings) {
        GL_RETURN_IF_ERROR(launch(frame, convolution, tiling));
        convolution.out.offset += count;
        std::swap(convolution.filter, other_filter);
      }
      return absl::OkStatus();
    };
    KernelCase all = ConvolutionCase(shape, kF16, nullptr, false, with_each);
    all.bound = false;
    all.outputs = {DenseLayout(kF16, {std::ssize(tilings), count})};
    all.reference = [&, once = all.reference](const std::vector<Values>& in) {
      const Values image = once(in)[0];
      Values out;
      while (out.size() < tilings.size() * image.size())
        out.insert(out.end(), image.begin(), image.end());
      return std::vector<Values>{out};
    };
    ExpectMatchesReference(all);
  }
};

TEST_F(ConvolutionTest, TheGeneralKernelTakesEveryForm) {
  for (const DataType type : kFloatTypes) {
    for (const Shape& shape : Shapes()) {
      // The tiled kernel wants the channels last.
      KernelCase kernel_case = ConvolutionCase(shape, type, nullptr);
      kernel_case.outputs[0] = ChannelsFirst(type, shape.out);
      ExpectMatchesReference(kernel_case);
    }
  }
}

TEST_F(ConvolutionTest, EveryKernelHasEveryActivation) {
  using enum Activation;
  // Plain, from 64 channels, depthwise, grouped and transposed.
  const Shape shapes[] = {
      Shapes()[1],
      {{{kThree, kThree}}, {1, 5, 4, 64}, {1, 5, 4, 16}},
      {{{kThree, kThree}, 16}, {2, 5, 6, 16}, {2, 5, 6, 16}, 2},
      Shapes()[5],
      Shapes()[9]};
  PlanStore plans;
  for (const Activation activation :
       {kSilu, kHardSwish, kRelu6, kGelu, kGeluTanh}) {
    for (Shape shape : shapes) {
      shape.form.activation = activation;
      KernelCase ours = ConvolutionCase(shape, kF16, nullptr);
      ours.bound = false;
      ExpectMatchesReference(ours);
      ExpectMatchesReference(ConvolutionCase(shape, kF32, &plans));
    }
  }
}

TEST_F(ConvolutionTest, SmallOnesNeedNoCudnnWhateverTheirChannelsAndStrides) {
  std::vector<Shape> shapes = {
      {{{{1, 2}, {1, 2}}}, {3, 7, 5, 16}, {3, 4, 3, 1}},
      {{{{10, 5}}}, {2, 103, 1}, {2, 19, 12}, 2},
      // Most windows lie wholly in the padding.
      {{{{2, 3, 5, 9, 9}, {1, 1, 1, 2, 0}}}, {4, 1, 1, 2}, {4, 5, 3, 1}},
      {{{{2, 3, 5, 9, 9}, {1, 1, 1, 2, 0}}}, {40, 1, 1, 9}, {40, 5, 3, 4}, 2}};
  for (const int shape : {0, 1, 2, 3, 4, 6}) shapes.push_back(Shapes()[shape]);
  PlanStore plans;
  for (const DataType type : kFloatTypes) {
    for (const Shape& shape : shapes) {
      KernelCase kernel_case =
          ConvolutionCase(shape, type, &plans, true, AsChosen);
      ExpectMatchesReference(kernel_case);
      const bool is_padded = shape.in.back() * SizeOf(type) % 16 != 0;
      // A window matrix times one column is left to cuBLASLt.
      if (!is_padded || shape.out.back() > 1) {
        const bool is_direct = type != kF32 && shape.out.back() % 8 == 0;
        EXPECT_EQ(graph_.kernel_nodes, is_padded && !is_direct ? 3 : 1)
            << testing::PrintToString(shape.in);
      }
      kernel_case.inputs[0].layout = ChannelsFirst(type, shape.in);
      ExpectMatchesReference(kernel_case);
    }
  }
  EXPECT_EQ(plans.size(), 0);
}

TEST_F(ConvolutionTest, TheTilesRoundToTf32OnceThatPays) {
  PlanStore plans;
  KernelCase larger = ConvolutionCase(
      {{{kThree, kThree}}, {2, 16, 16, 64}, {2, 16, 16, 64}}, kF32, &plans,
      /*allow_tf32=*/true, AsChosen);
  larger.tolerance = kTf32Tolerance;
  ExpectMatchesReference(larger);
  EXPECT_EQ(plans.size(), 0);
}

TEST_F(ConvolutionTest, WarpgroupsGatherEveryFormOfWindow) {
  const std::vector<Shape> shapes = {
      {{{kThree, kThree}, 1, false, Activation::kRelu},
       {3, 9, 7, 64},
       {3, 9, 7, 24},
       2},
      {{{{3, 2, 1, 0, 1}, {2, 3, 2, 4, 0}}}, {2, 8, 11, 192}, {2, 4, 5, 8}},
      {{{{1, 2}, {1, 2}}}, {5, 7, 6, 128}, {5, 4, 3, 40}, 0},
      {{{{5, 1, 3, 6, 6}}}, {2, 150, 64}, {2, 150, 16}},
      // Most windows lie wholly in the padding.
      {{{{2, 3, 5, 9, 9}, {1, 1, 1, 2, 0}}}, {9, 1, 1, 64}, {9, 5, 3, 8}, 2},
      // At the limits of a tensor map, and then beyond each of them.
      {{{{2, 8, 255, 128, 128}, kThree}}, {1, 17, 2, 64}, {1, 3, 2, 8}},
      {{{kThree, {1, 1, 1, 0, 127}}}, {1, 2, 1, 64}, {1, 2, 128, 8}},
      {{{{2, 9}, kThree}}, {1, 20, 2, 64}, {1, 3, 2, 8}},
      {{{kThree, {1, 1, 1, 129, 0}}}, {1, 2, 2, 64}, {1, 2, 131, 8}},
      {{{kThree, {1, 1, 1, 0, 128}}}, {1, 2, 1, 64}, {1, 2, 129, 8}},
      {{{{2, 1, 256, 128, 128}}}, {1, 140, 64}, {1, 140, 8}}};
  constexpr size_t kWithinLimits = 7;
  for (const DataType type : {kF16, kBF16}) {
    for (size_t i = 0; i < shapes.size(); ++i) {
      SCOPED_TRACE(i);
      // Not in the run with misaligned tensors.
      bool ever_suited = false;
      const auto launch = [&](Frame& frame, const Convolution& convolution) {
        ever_suited |= SuitsWarpgroups(frame, convolution);
        return AsChosen(frame, convolution);
      };
      KernelCase kernel_case =
          ConvolutionCase(shapes[i], type, nullptr, false, launch);
      kernel_case.bound = false;
      ExpectMatchesReference(kernel_case);
      EXPECT_EQ(ever_suited, i < kWithinLimits);
    }
  }
}

TEST_F(ConvolutionTest, EveryTilingGivesTheSameImage) {
  ExpectTheSameImageFromEach(136, 44, kernels::CandidateTilings,
                             kernels::LaunchTiled);
}

TEST_F(ConvolutionTest, EveryWarpgroupTilingGivesTheSameImage) {
  const auto launch = [](Frame& frame, const Convolution& convolution,
                         const kernels::WarpgroupTiling& tiling) {
    return SuitsWarpgroups(frame, convolution)
               ? LaunchOnWarpgroups(frame, convolution, tiling)
               : AsChosen(frame, convolution);
  };
  ExpectTheSameImageFromEach(128, 40, kernels::CandidateWarpgroupTilings,
                             +launch);
}

TEST_F(ConvolutionTest, CudnnTakesEveryFormIfItIsInstalled) {
  const bool installed = kernels::cudnn::Library().ok();
  for (const DataType type : kFloatTypes) {
    for (const Shape& shape : Shapes()) {
      PlanStore plans;
      KernelCase kernel_case = ConvolutionCase(shape, type, &plans);
      kernel_case.bound = false;
      ExpectMatchesReference(kernel_case);
      EXPECT_EQ(plans.size() > 0, installed)
          << NameOf(type) << " with " << ElementCount(shape.in) << " inputs";
    }
  }
}

TEST_F(ConvolutionTest, AStridedAndDilatedTransposeIsKeptFromCudnn) {
  // The first two crash cuDNN 9.14.
  const Shape shapes[] = {
      {{{{1, 2, 1}, {1, 3, 2}, {1, 2, 2}}, 1, true},
       {2, 9, 5, 9, 3},
       {2, 17, 14, 17, 1}},
      {{{{2, 2, 2, 1, 1}, {1, 3, 2}, {2, 2, 2, 1, 1}}, 1, true},
       {2, 8, 8, 1, 8},
       {2, 16, 22, 2, 32}},
      {{{{3, 3, 2, 1, 0}}, 1, true}, {1, 5, 3}, {1, 16, 2}, 0}};
  PlanStore plans;
  for (const Shape& shape : shapes)
    ExpectMatchesReference(
        ConvolutionCase(shape, kF32, &plans, /*allow_tf32=*/true));
  EXPECT_EQ(plans.size(), 0);
}

TEST_F(ConvolutionTest, AReplayFollowsBoundBuffers) {
  PlanStore plans;
  for (const int shape : {0, 4, 8})
    ExpectMatchesReference(ConvolutionCase(Shapes()[shape], kF16, &plans));
}

TEST_F(ConvolutionTest, MayUseTf32) {
  PlanStore plans;
  for (const int shape : {0, 3, 8}) {
    KernelCase kernel_case =
        ConvolutionCase(Shapes()[shape], kF32, &plans, true);
    kernel_case.tolerance = kTf32Tolerance;
    ExpectMatchesReference(kernel_case);
  }
}

TEST_F(ConvolutionTest, DepthwiseIsOneKernelWithAnyStrides) {
  PlanStore plans;
  const WindowAxis five = {5, 2, 1, 2, 2};
  for (const int64_t multiplier : {1, 2}) {
    const Shape shape = {{{five, kThree}, 12, false, Activation::kRelu},
                         {2, 9, 5, 12},
                         {2, 5, 5, 12 * multiplier},
                         2};
    KernelCase kernel_case = ConvolutionCase(shape, kF16, &plans);
    if (multiplier == 2)
      kernel_case.inputs[0].layout = ChannelsFirst(kF16, shape.in);
    ExpectMatchesReference(kernel_case);
    EXPECT_EQ(graph_.kernel_nodes, 1);
  }
}

TEST_F(ConvolutionTest, DepthwiseTakesAnyChannels) {
  const WindowAxis dilated = {3, 1, 2, 2, 2};
  for (const DataType type : kFloatTypes) {
    ExpectMatchesReference(ConvolutionCase(
        {{{dilated}, 7}, {2, 33, 7}, {2, 33, 21}, 2}, type, nullptr));
    for (const int64_t channels : {18, 20}) {
      const Dims dims = {2, 9, 13, channels};
      KernelCase large = ConvolutionCase(
          {{{kThree, kThree}, channels}, dims, dims}, type, nullptr);
      large.inputs[0].layout = ChannelsFirst(type, dims);
      // As the planner lays it out.
      large.inputs[1].layout.strides = {1, 3 * channels, channels, 1};
      ExpectMatchesReference(OnSmallCard(large));
      EXPECT_EQ(graph_.kernel_nodes, 2);
    }
  }
}

TEST_F(ConvolutionTest, RefusesAFilterOfOtherChannels) {
  KernelCase kernel_case = ConvolutionCase(Shapes()[0], kF32, nullptr);
  kernel_case.inputs[1].layout = DenseLayout(kF32, {24, 3, 3, 8});
  EXPECT_THAT(StatusOfLaunch(kernel_case),
              StatusIs(absl::StatusCode::kInvalidArgument,
                       ::testing::HasSubstr("filter")));
}

}  // namespace
}  // namespace graphlease::test
