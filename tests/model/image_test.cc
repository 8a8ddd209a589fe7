// The operators on images against values worked out from their definitions, and
// the plans that they give.

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/weight.h"
#include "src/model/planner.h"
#include "src/model/support.h"
#include "tests/model/test_graph.h"
#include "tests/support/status_matchers.h"

namespace graphlease::model {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using namespace std::string_literals;

constexpr int64_t kYes = 1;

class ImageTest : public ::testing::Test {
 protected:
  ValueId Row(const Values& values) {
    return g_.Input(Tensor({1, 1, std::ssize(values)}, values));
  }
  ValueId Filter(const Values& values) {
    return g_.Constant(Tensor({1, 1, std::ssize(values)}, values));
  }
  ValueId Vector(const Values& values) {
    return g_.Constant(Tensor({std::ssize(values)}, values));
  }
  ValueId Resize(ValueId x, double scale, const Attributes& attributes) {
    return g_.Op("Resize", {x, kNoValue, Vector({1, 1, scale})}, attributes);
  }
  ValueId Conv(ValueId x, int64_t taps, int64_t groups = 1) {
    return g_.Op(
        "Conv",
        {x, g_.RandomWeight({4, 4 / groups, taps, taps}), g_.RandomWeight({4})},
        {{"pads", Ints(4, taps / 2)}, {"group", groups}});
  }

  // To fp16 or fp32.
  ValueId Cast(ValueId x, DataType type) {
    return g_.Op(type, "Cast", {x},
                 {{"to", int64_t{type == DataType::kFloat16 ? 10 : 1}}});
  }

  void Expect(ValueId id, const Values& values) {
    SCOPED_TRACE(DescribeNode(g_.graph().nodes.back()));
    ASSERT_OK_AND_ASSIGN(const HostTensor result, g_.Evaluate(id));
    EXPECT_THAT(ValuesOf(result),
                ::testing::Pointwise(::testing::DoubleNear(1e-5), values));
  }

  // Checks the rewritten plan against the plain one, and lists its steps.
  std::string Fused(ValueId output) {
    g_.Output(output);
    EXPECT_LT(ErrorAgainstUnfused(g_), 1e-5) << Titles(g_);
    EXPECT_LT(ErrorAgainstUnfused(g_, {.precision = Precision::kFloat16}),
              5e-3);
    return Titles(g_);
  }

  TestGraph g_{21};
};

TEST_F(ImageTest, ConvSlidesItsFilter) {
  const ValueId x = Row({1, 2, 3, 4});
  const ValueId w = Filter({1, 10});
  Expect(g_.Op("Conv", {x, w, Vector({100})}), {121, 132, 143});
  Expect(g_.Op("Conv", {x, w}, {{"dilations", Ints{2}}, {"pads", Ints{1, 0}}}),
         {20, 31, 42});
  Expect(g_.Op("Conv", {x, w}, {{"auto_pad", "SAME_UPPER"s}}), {21, 32, 43, 4});
  Expect(g_.Op("Conv", {x, w}, {{"auto_pad", "SAME_LOWER"s}}),
         {10, 21, 32, 43});
  Expect(
      g_.Op("Conv", {g_.Input(Iota({1, 4, 1})), g_.Constant(Iota({2, 2, 1}))},
            {{"group", int64_t{2}}}),
      {1, 13});
}

TEST_F(ImageTest, ConvTransposeSpreadsEachPixel) {
  const std::vector<ValueId> inputs = {Row({1, 2}), Filter({1, 10, 100})};
  const auto spread = [&](Attributes attributes) {
    attributes["strides"] = Ints{2};
    return g_.Op("ConvTranspose", inputs, attributes);
  };
  Expect(spread({}), {1, 10, 102, 20, 200});
  Expect(spread({{"pads", Ints{1, 0}}, {"output_padding", Ints{1}}}),
         {10, 102, 20, 200, 0});
  Expect(spread({{"auto_pad", "SAME_UPPER"s}}), {1, 10, 102, 20});
  Expect(spread({{"output_shape", Ints{4}}}), {10, 102, 20, 200});
}

TEST_F(ImageTest, PoolsRoundUpAndCountPaddingAsAsked) {
  const ValueId x = Row({1, 2, 6, 4});
  Attributes window = {
      {"kernel_shape", Ints{3}}, {"strides", Ints{2}}, {"pads", Ints{1, 1}}};
  Expect(g_.Op("MaxPool", {x}, window), {2, 6});
  window["ceil_mode"] = kYes;
  Expect(g_.Op("AveragePool", {x}, window), {1.5, 4, 4});
  Expect(g_.Op("LpPool", {x}, window), {std::sqrt(5), std::sqrt(56), 4});
  window["count_include_pad"] = kYes;
  Expect(g_.Op("AveragePool", {x}, window), {1, 4, 2});
  Expect(g_.Op("GlobalAveragePool", {x}), {3.25});
  Expect(g_.Op("LRN", {g_.Input(Tensor({1, 2, 1}, {1, 2}))},
               {{"size", int64_t{2}}, {"alpha", 2.0F}, {"beta", 1.0F}}),
         {1.0 / 6, 2.0 / 5});
}

TEST_F(ImageTest, ResizeFollowsItsModes) {
  const ValueId x = Row({0, 12});
  Expect(Resize(x, 2, {}), {0, 0, 12, 12});
  Expect(Resize(x, 2, {{"nearest_mode", "ceil"s}}), {0, 12, 12, 12});
  Expect(Resize(x, 2, {{"mode", "linear"s}}), {0, 3, 9, 12});
  Expect(Resize(x, 2,
                {{"mode", "linear"s},
                 {"coordinate_transformation_mode", "align_corners"s}}),
         {0, 4, 8, 12});
  Expect(Resize(Row({0, 0, 8, 8}), 0.5,
                {{"mode", "linear"s}, {"antialias", kYes}}),
         {1, 7});
  Expect(g_.Op("Resize", {x, Vector({0.5, 1.5}), kNoValue, g_.List({3})},
               {{"mode", "linear"s},
                {"axes", Ints{-1}},
                {"extrapolation_value", -1.0F},
                {"coordinate_transformation_mode", "tf_crop_and_resize"s}}),
         {6, 12, -1});
  Expect(g_.Op("Resize", {x, kNoValue, Vector({2, 1, 0.5})}), {0, 0});
}

TEST_F(ImageTest, NormsScaleEachChannel) {
  const ValueId x = g_.Input(Tensor({1, 2, 2}, {0, 4, 4, 0}));
  const ValueId scale = Vector({1, 2});
  const ValueId shift = Vector({0, 10});
  const Attributes exact = {{"epsilon", 0.0F}};
  Expect(g_.Op("BatchNormalization",
               {x, scale, shift, Vector({2, 0}), Vector({4, 16})}, exact),
         {-1, 1, 12, 10});
  Expect(g_.Op("InstanceNormalization", {x, scale, shift}, exact),
         {-1, 1, 12, 8});
  Expect(g_.Op("GroupNormalization",
               {g_.Input(Tensor({1, 2, 2}, {0, 0, 4, 4})), scale, shift},
               {{"epsilon", 0.0F}, {"num_groups", kYes}}),
         {-1, -1, 12, 12});
}

TEST_F(ImageTest, RefusesShapesThatDoNotFit) {
  const auto refusal = [](const Dims& x, const Dims& w) {
    TestGraph g;
    return g.Evaluate(g.Op("Conv", {g.RandomInput(x), g.RandomWeight(w)}));
  };
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(refusal({1, 3, 4}, {2, 2, 1}),
              test::StatusIs(kInvalid, HasSubstr("does not fit an input")));
  EXPECT_THAT(refusal({1, 2, 2}, {2, 2, 3}),
              test::StatusIs(kInvalid, HasSubstr("too small for a window")));
  EXPECT_OK(refusal({0, 2, 4}, {2, 2, 3}));
}

TEST_F(ImageTest, DeclinesWhatItCannotRun) {
  const ValueId x = Row({1});
  g_.Op("MaxPool", {x}, {{"kernel_shape", Ints(4, 1)}});
  g_.Op("MaxPool", {x}, {{"kernel_shape", Ints{1}}, {"strides", Ints{0}}});
  Resize(x, 2, {{"mode", "lanczos"s}});
  g_.Op("BatchNormalization", {x, x, x, x, x}, {{"training_mode", kYes}});
  for (const absl::Status& verdict : CheckSupport(g_.graph()))
    EXPECT_EQ(verdict.code(), absl::StatusCode::kUnimplemented);
}

TEST_F(ImageTest, AResidualBlockIsOneStepForEachConvolution) {
  const ValueId x = g_.Op("Relu", {Conv(g_.RandomInput({2, 4, 5, 6}), 3)});
  ValueId y = g_.Op("Relu", {Conv(x, 1)});
  y = g_.Op("Relu", {g_.Op("Add", {Conv(y, 3), x})});
  y = g_.Op("Relu", {g_.Op("Add", {y, Conv(Conv(y, 3, 4), 1)})});
  EXPECT_EQ(Fused(g_.Op("GlobalAveragePool", {y})),
            "Elementwise(copy) Conv+bias+relu MatMul+bias+relu "
            "Conv+bias+residual+relu Conv+bias MatMul+bias+residual+relu "
            "Reduce(mean)");
}

TEST_F(ImageTest, ChannelsStayLastThroughConcatAndResize) {
  const ValueId x = Conv(g_.RandomInput({2, 4, 4, 6}), 3);
  ValueId y = g_.Op("MaxPool", {g_.Op("Tanh", {x})},
                    {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}});
  y = g_.Op("Resize", {y, kNoValue, Vector({1, 1, 2, 2})});
  y = g_.Op("Concat", {x, y}, {{"axis", kYes}});
  y = g_.Op("Conv", {y, g_.RandomWeight({1, 8, 3, 3})});
  EXPECT_EQ(
      Fused(y),
      "Elementwise(copy) Conv+bias Elementwise(tanh) Pool(max) Resample Conv");
}

TEST_F(ImageTest, ChannelsStayFirstForAReaderThatMergesThemWithPixels) {
  const ValueId y = g_.Op("Tanh", {Conv(g_.RandomInput({2, 4, 3, 3}), 3)});
  EXPECT_THAT(Fused(g_.Op("Softmax", {g_.Op("Flatten", {y})})),
              HasSubstr("Elementwise(tanh) Softmax"));
}

TEST_F(ImageTest, GroupNormKeepsTheChannelsLast) {
  const ValueId x = Conv(g_.RandomInput({2, 4, 3, 5}), 3);
  const ValueId y = g_.Op("GroupNormalization",
                          {g_.Op("Add", {x, g_.RandomInput({2, 4, 1, 1})}),
                           g_.RandomWeight({4}), g_.RandomWeight({4})},
                          {{"num_groups", int64_t{2}}});
  EXPECT_EQ(Fused(Conv(g_.Op("Mul", {y, g_.Op("Sigmoid", {y})}), 3)),
            "Elementwise(copy) Conv+bias Elementwise(add) GroupStatistics "
            "Elementwise(sub,mul,add,sigmoid,mul) Conv+bias Elementwise(copy)");
}

TEST_F(ImageTest, GroupNormAsPyTorchExportsItKeepsTheChannelsLast) {
  const ValueId x = Conv(g_.RandomInput({2, 4, 3, 5}), 3);
  ValueId y = g_.Op("Reshape", {x, g_.List({0, 2, -1})});
  y = g_.Op("InstanceNormalization", {y, Vector({1, 1}), Vector({0, 0})});
  y = g_.Op("Reshape", {y, g_.List({2, 4, 3, 5})});
  y = g_.Op("Mul", {y, g_.RandomWeight({4, 1, 1})});
  y = g_.Op("Add", {y, g_.RandomWeight({4, 1, 1})});
  EXPECT_EQ(Fused(Conv(y, 3)),
            "Elementwise(copy) Conv+bias GroupStatistics "
            "Elementwise(sub,mul,add) Conv+bias Elementwise(copy)");
}

TEST_F(ImageTest, AFactorOfEachPixelStaysOutOfAnInstanceNorm) {
  const ValueId y = g_.Op("InstanceNormalization",
                          {Conv(g_.RandomInput({2, 4, 3, 5}), 3),
                           g_.RandomWeight({4}), g_.RandomWeight({4})});
  EXPECT_THAT(Fused(g_.Op("Mul", {y, g_.RandomWeight({5})})),
              HasSubstr("GroupStatistics Elementwise(sub,mul,add,mul)"));
}

TEST_F(ImageTest, ACastAfterAnInstanceNormStillRounds) {
  ValueId y = g_.Op("InstanceNormalization",
                    {Conv(g_.RandomInput({2, 4, 3, 5}), 3),
                     g_.RandomWeight({4}), g_.RandomWeight({4})});
  y = Cast(Cast(y, DataType::kFloat16), DataType::kFloat32);
  g_.Output(g_.Op("Add", {y, g_.RandomWeight({4, 1, 1})}));
  EXPECT_THAT(
      Titles(g_),
      HasSubstr("GroupStatistics Elementwise(sub,mul,add,cast,cast,add)"));
}

TEST_F(ImageTest, ANarrowedSumKeepsItsOwnOverflowCheck) {
  const ValueId y = Conv(g_.RandomInput({2, 4, 3, 5}), 3);
  const ValueId half = Cast(g_.Op("HardSwish", {y}), DataType::kFloat16);
  g_.Output(g_.Op(DataType::kFloat16, "MaxPool", {half},
                  {{"kernel_shape", Ints{2, 2}}}));
  EXPECT_THAT(Titles(g_, {.precision = Precision::kFloat16}),
              Not(HasSubstr("hard_swish")));
}

TEST_F(ImageTest, RowsThatCutAChannelAreNoGroups) {
  ValueId y = Conv(g_.RandomInput({2, 4, 3, 5}), 3);
  y = g_.Op("Reshape", {y, g_.List({0, 3, -1})});
  y = g_.Op("InstanceNormalization",
            {y, g_.RandomWeight({3}), g_.RandomWeight({3})});
  EXPECT_THAT(Fused(y), HasSubstr("LayerNorm"));
}

TEST_F(ImageTest, APatchEmbeddingIsAProduct) {
  EXPECT_THAT(
      Fused(g_.Op("Conv",
                  {g_.RandomInput({2, 3, 9, 8}), g_.RandomWeight({5, 3, 4, 2})},
                  {{"strides", Ints{4, 3}}, {"dilations", Ints{1, 2}}})),
      Not(HasSubstr("Conv")));
}

TEST_F(ImageTest, ActivationsJoinHoweverTheyAreWritten) {
  const auto relu6 = [this](ValueId x) {
    return g_.Op("Clip", {x, g_.Scalar(0), g_.Scalar(6)});
  };
  ValueId y = Conv(g_.RandomInput({2, 4, 3, 5}), 3);
  y = Conv(g_.Op("Mul", {g_.Op("Sigmoid", {y}), y}), 1);
  y = Conv(g_.Op("HardSwish", {y}), 3, 4);
  y = Conv(relu6(y), 3);
  y = g_.Op("Mul", {y, relu6(g_.Op("Add", {y, g_.Scalar(3)}))});
  y = Conv(g_.Op("Div", {y, g_.Scalar(6)}), 3);
  y = Conv(g_.Op("Gelu", {y}), 3);
  y = g_.Op("Mul", {y, g_.Op("HardSigmoid", {y}, {{"alpha", 1.0F / 6}})});
  EXPECT_EQ(Fused(g_.Op("GlobalAveragePool", {y})),
            "Elementwise(copy) Conv+bias+silu MatMul+bias+hard_swish "
            "Conv+bias+relu6 Conv+bias+hard_swish Conv+bias+gelu "
            "Conv+bias+hard_swish Reduce(mean)");
}

TEST_F(ImageTest, WhatOnlyResemblesAnActivationStaysOutside) {
  ValueId y = Conv(g_.RandomInput({2, 4, 3, 5}), 3);
  y = Conv(g_.Op("Mul", {y, g_.Op("HardSigmoid", {y})}), 3);
  y = Conv(g_.Op("Clip", {y, g_.Scalar(0), g_.Scalar(5)}), 3);
  y = Conv(g_.Op("Mul", {y, g_.Op("Sigmoid", {g_.Op("Neg", {y})})}), 3);
  y = Conv(g_.Op("Mul", {y, g_.Op("HardSwish", {y})}), 3);
  // Its input is read again.
  y = g_.Op("Add", {Conv(g_.Op("HardSwish", {y}), 3), y});
  EXPECT_THAT(Fused(y), Not(::testing::ContainsRegex("silu|swish|relu")));
}

TEST_F(ImageTest, AnAdditionAfterTheReluStaysOutside) {
  const ValueId x = Conv(g_.RandomInput({1, 4, 3, 3}), 3);
  EXPECT_THAT(Fused(g_.Op("Add", {g_.Op("Relu", {Conv(x, 3)}), x})),
              HasSubstr("Conv+bias+relu Elementwise(add)"));
}

TEST_F(ImageTest, FiltersAreLaidOutOnceForAllShapes) {
  g_.Output(Conv(Conv(g_.RandomInput({1, 4, 3, 3}), 3), 3, 4));
  for (const Precision precision : {Precision::kModel, Precision::kFloat16}) {
    ASSERT_OK_AND_ASSIGN(const Plan plan,
                         g_.MakePlan({.precision = precision}));
    EXPECT_EQ(plan.steps.size(), 4);
    for (const Weight& weight : plan.weights) EXPECT_TRUE(weight.shared);
  }
}

}  // namespace
}  // namespace graphlease::model
