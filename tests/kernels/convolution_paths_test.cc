// The kernels that work on tiles in shared memory, and every kernel on slices
// of channels.

#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "src/base/status_macros.h"
#include "src/kernels/cudnn/library.h"
#include "tests/kernels/convolution_case.h"
#include "tests/kernels/image_case.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/small_card.h"

namespace graphlease::test {
namespace {

using enum Activation;
using Shape = ConvolutionShape;
using testing::Contains;
using testing::StartsWith;

constexpr char kDirect[] = "direct convolution with mma.sync";
constexpr WindowAxis kHalving = {3, 2, 1, 1, 1};

class ConvolutionPathsTest : public KernelTest {
 protected:
  // Notes which kernels are chosen. The run with misaligned tensors has others.
  KernelCase CaseOf(const Shape& shape, DataType type) {
    chosen_.clear();
    const auto launch = [this](Frame& frame, Convolution step) -> absl::Status {
      if (has_constant_weights_) {
        step.filter = AsConstant(frame, step.filter);
        if (step.bias) step.bias = AsConstant(frame, *step.bias);
      }
      GL_ASSIGN_OR_RETURN(const kernels::Choice choice, Choose(frame, step));
      chosen_.insert(choice.kernel.Title());
      return choice.launch(frame);
    };
    KernelCase result = ConvolutionCase(shape, type, &plans_, false, launch);
    result.bound = false;
    return result;
  }

  KernelCase OnSlices(const Shape& shape, DataType type) {
    KernelCase result = CaseOf(shape, type);
    result.inputs[0].layout = SomeChannels(type, shape.in, 8, 24);
    if (shape.terms == 2)
      result.inputs[3].layout = SomeChannels(type, shape.out, 0, 8);
    result.outputs = {SomeChannels(type, shape.out, 16, 40)};
    return result;
  }

  bool has_constant_weights_ = false;
  std::set<std::string> chosen_;
  PlanStore plans_;
};

TEST_F(ConvolutionPathsTest, AFirstLayerIsOneKernelInAnyLayout) {
  const WindowAxis seven = {7, 2, 1, 3, 3};
  const Shape shapes[] = {
      {{{seven, seven}, 1, false, kRelu}, {2, 37, 41, 3}, {2, 19, 21, 64}},
      {{{kHalving, kHalving}, 1, false, kSilu},
       {3, 35, 70, 3},
       {3, 18, 35, 24},
       2},
      {{{kThree, {3, 1, 2, 2, 2}}}, {1, 9, 150, 4}, {1, 9, 150, 8}, 0},
      {{{{10, 5}}, 1, false, kGelu}, {2, 1003, 1}, {2, 199, 104}},
      {{{{2, 3, 5, 9, 9}, {1, 1, 1, 2, 0}}}, {9, 1, 1, 6}, {9, 5, 3, 40}, 2}};
  for (const DataType type : {kF16, kBF16}) {
    has_constant_weights_ = type == kF16;
    for (const Shape& shape : shapes) {
      KernelCase layer = CaseOf(shape, type);
      ExpectMatchesReference(layer);
      layer.inputs[0].layout = ChannelsFirst(type, shape.in);
      // Each block then takes several tiles.
      ExpectMatchesReference(OnSmallCard(layer));
      EXPECT_THAT(chosen_, Contains(kDirect));
    }
  }
}

TEST_F(ConvolutionPathsTest, FewChannelsAreConvolvedDirectly) {
  const Shape shapes[] = {
      {{{kThree, kThree}, 1, false, kSilu},
       {2, 13, 19, 32},
       {2, 13, 19, 32},
       2},
      {{{kHalving, kHalving}, 1, false, kRelu6},
       {1, 21, 43, 32},
       {1, 11, 22, 64}},
      {{{kThree, kHalving}, 1, false, kHardSwish},
       {3, 17, 29, 24},
       {3, 17, 15, 40}},
      {{{kThree, kThree}}, {1, 30, 33, 8}, {1, 30, 33, 16}, 0},
      {{{kThree, kThree}}, {1, 30, 20, 13}, {1, 30, 20, 16}, 2},
      {{{{7, 1, 3, 9, 9}}}, {2, 300, 16}, {2, 300, 72}, 2}};
  for (const Shape& shape : shapes) {
    has_constant_weights_ = !has_constant_weights_;
    // Two blocks of the second shape need more shared memory than most cards
    // have.
    const bool fits = &shape != &shapes[1] ||
                      CardUnderTest().max_shared_bytes_per_block > 200 << 10;
    ExpectMatchesReference(OnSmallCard(CaseOf(shape, kF16)));
    EXPECT_TRUE(chosen_.contains(kDirect) || !fits);
    ExpectMatchesReference(OnSmallCard(OnSlices(shape, kBF16)));
    EXPECT_TRUE(chosen_.contains(kDirect) || !fits);
  }
}

TEST_F(ConvolutionPathsTest, NanSpoilsOnlyTheWindowsThatHoldIt) {
  const Draw draw = [normal = Normal()](std::mt19937_64& random, int64_t i) {
    return i % 1201 == 5 ? NAN : normal(random, i);
  };
  const Shape shapes[] = {
      {{{kThree, kThree}}, {1, 20, 21, 3}, {1, 20, 21, 8}},
      {{{kThree, kThree}, 8}, {1, 20, 21, 8}, {1, 20, 21, 8}}};
  for (const Shape& shape : shapes) {
    KernelCase spoiled = CaseOf(shape, kF16);
    spoiled.inputs[0].draw = draw;
    ExpectMatchesReference(spoiled);
  }
}

TEST_F(ConvolutionPathsTest, DepthwiseTilesTakeEveryRowOfTaps) {
  const auto same = [](int64_t taps, int64_t stride, int64_t dilation = 1) {
    const int64_t pad = taps / 2 * dilation;
    return WindowAxis{taps, stride, dilation, pad, pad};
  };
  const Shape shapes[] = {
      {{{same(3, 1), same(3, 1)}, 40, false, kSilu},
       {2, 11, 27, 40},
       {2, 11, 27, 40},
       2},
      {{{same(3, 2), same(3, 2)}, 8, false, kRelu6},
       {1, 35, 53, 8},
       {1, 18, 27, 8}},
      {{{same(5, 1), same(5, 1)}, 72}, {1, 7, 13, 72}, {1, 7, 13, 72}, 0},
      {{{same(3, 1, 2), same(5, 2)}, 32}, {2, 5, 27, 32}, {2, 5, 14, 32}, 2},
      {{{same(7, 1), same(7, 1)}, 24, false, kGelu},
       {1, 17, 14, 24},
       {1, 17, 14, 24}},
      {{{same(3, 3), same(3, 3, 2)}, 16}, {2, 10, 25, 16}, {2, 4, 9, 16}},
      {{{{4, 1, 1, 3, 0}}, 48, false, kSilu}, {2, 150, 48}, {2, 150, 48}}};
  for (const DataType type : kFloatTypes) {
    for (const Shape& shape : shapes) {
      has_constant_weights_ = !has_constant_weights_;
      // A large image of fp16 has longer strips.
      ExpectMatchesReference(OnSmallCard(OnSlices(shape, type)));
      EXPECT_THAT(chosen_, Contains("depthwise convolution, tiled"));
      if (type == kF16) ExpectMatchesReference(CaseOf(shape, type));
    }
  }
}

TEST_F(ConvolutionPathsTest, TheImplicitGemmsTakeSlicesInOneKernel) {
  for (const int64_t channels : {16, 64}) {
    const Shape shape = {{{kThree, kHalving}, 1, false, kSilu},
                         {2, 9, 13, channels},
                         {2, 9, 7, 24},
                         2};
    KernelCase sliced = OnSlices(shape, kF16);
    ExpectMatchesReference(sliced);
    EXPECT_THAT(chosen_, Contains(StartsWith("implicit GEMM")));
  }
}

TEST_F(ConvolutionPathsTest, TheTensorMapPadsChannelsToWholeStages) {
  for (const int64_t channels : {80, 104}) {
    const Shape shape = {{{kThree, kHalving}, 1, false, kSilu},
                         {2, 9, 13, channels},
                         {2, 9, 7, 24},
                         2};
    for (const KernelCase& padded :
         {CaseOf(shape, kF16), OnSlices(shape, kBF16)}) {
      chosen_.clear();
      ExpectMatchesReference(OnSmallCard(padded));
      EXPECT_EQ(testing::Value(chosen_,
                               Contains(testing::EndsWith("padded channels"))),
                CardUnderTest().architecture == 90);
    }
  }
}

TEST_F(ConvolutionPathsTest, CudnnTakesGroupsInUnalignedSlices) {
  for (const Activation activation : {kRelu, kSilu}) {
    for (const size_t terms : {0, 1, 2}) {
      const Shape shape = {{{kThree, kThree}, 2, false, activation},
                           {2, 6, 5, 16},
                           {2, 6, 5, 12},
                           terms};
      KernelCase sliced = OnSlices(shape, kF16);
      sliced.outputs = {SomeChannels(kF16, shape.out, 3, 5)};
      ExpectMatchesReference(sliced);
      EXPECT_THAT(chosen_, testing::ElementsAre("cuDNN"));
    }
  }
  EXPECT_EQ(plans_.size() > 0, kernels::cudnn::Library().ok());
}

// A sum of nine taps is 72000 where the image is whole, and less at its edges.
TEST_F(ConvolutionPathsTest, EveryKernelReportsAnOverflowInASlice) {
  const auto ones = [](int64_t from, int64_t groups, int64_t side) {
    return Shape{
        {{kThree, kThree}, groups}, {1, side, 9, from}, {1, side, 9, 8}, 0};
  };
  for (const int64_t side : {2, 3}) {
    for (const Shape& shape :
         {ones(1, 1, side), ones(8, 8, side), ones(8, 2, side)}) {
      const ErrorFlag flag;
      KernelCase sum = OnSlices(shape, kF16);
      sum.inputs[0].draw =
          Cycle({8000.0 * shape.form.groups / shape.in.back()});
      sum.inputs[1].draw = Cycle({1});
      sum.launch = [&flag, launch = sum.launch](Frame& frame, const Inputs& in,
                                                const Outputs& out) {
        frame.MarkNarrowed(out[0].buffer);
        frame.overflow_error = [&flag] { return flag.get(); };
        return launch(frame, in, out);
      };
      sum.reference = [exact = sum.reference](const std::vector<Values>& in) {
        std::vector<Values> out = exact(in);
        for (Number& value : out[0]) value = Rounded(value, kF16);
        return out;
      };
      ExpectMatchesReference(sum);
      EXPECT_EQ(*flag.get(), side == 3 ? 1 : 0) << shape.form.groups;
    }
  }
}

}  // namespace
}  // namespace graphlease::test
