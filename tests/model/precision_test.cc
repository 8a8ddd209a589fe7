// What 16 bits cannot hold stays in float32.

#include <algorithm>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/tensor/data_type.h"
#include "tests/model/encoder.h"
#include "tests/model/growing_decoder.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

using enum DataType;
using ::testing::ElementsAre;

class PrecisionTest : public ::testing::Test {
 protected:
  static HostTensor Noise(const Dims& dims, double size) {
    TestGraph g;
    Values values = ValuesOf(g.Evaluate(g.RandomInput(dims)).value());
    for (double& value : values) value *= size;
    return Tensor(dims, values);
  }
  ValueId Project(ValueId x, double size) {
    return g_.Op("MatMul", {x, g_.Constant(Noise({16, 16}, size))});
  }
  ValueId Normed(ValueId x) {
    return g_.Op("LayerNormalization", {x, g_.RandomWeight({16})},
                 {{"epsilon", 1e-30F}});
  }
  // The types that each product reads and writes, as "f16>f32".
  std::vector<std::string> Products(const PlannerOptions& options) const {
    std::vector<std::string> types;
    const Plan plan = g_.MakePlan(options).value();
    for (const Step& step : plan.steps) {
      if (const auto* product = std::get_if<MatMul>(&step.operation)) {
        types.push_back(std::string(NameOf(product->b.type)) + ">" +
                        NameOf(product->out.type));
      }
    }
    return types;
  }

  const PlannerOptions fp16_ = {.precision = Precision::kFloat16};
  const PlannerOptions bf16_ = {.precision = Precision::kBFloat16};
  TestGraph g_;
  const ValueId x_ = g_.RandomInput({12, 16});
};

TEST_F(PrecisionTest, AResultThatFeedsASumOrAnOutputStaysWide) {
  const ValueId hidden = g_.Op("Relu", {Project(x_, 1e3)});
  const ValueId sum = g_.Op("Add", {x_, Project(hidden, 1e3)});
  g_.Output(Project(Normed(sum), 6e4));
  EXPECT_THAT(Products(fp16_), ElementsAre("f16>f16", "f16>f32", "f16>f32"));
  EXPECT_LT(ErrorAgainstUnfused(g_, fp16_), 2e-3);
}

TEST_F(PrecisionTest, WeightsOutsideTheRangeOfFloat16StayWide) {
  g_.Output(Project(Normed(Project(Normed(Project(x_, 7e4)), 1e-9)), 1));
  EXPECT_THAT(Products(fp16_), ElementsAre("f32>f32", "f32>f32", "f16>f32"));
  EXPECT_LT(ErrorAgainstUnfused(g_, fp16_), 2e-3);
  EXPECT_THAT(Products(bf16_), ElementsAre("bf16>f32", "bf16>f32", "bf16>f32"));
  EXPECT_LT(ErrorAgainstUnfused(g_, bf16_), 2e-2);
}

TEST_F(PrecisionTest, ABiasOutsideTheRangeIsNotClamped) {
  const ValueId biased =
      g_.Op("Add", {Project(x_, 1), g_.Constant(Noise({16}, 1e6))});
  g_.Output(Project(g_.Op("Mul", {biased, g_.Scalar(1e-6)}), 1));
  EXPECT_LT(ErrorAgainstUnfused(g_, fp16_), 2e-3);
}

TEST_F(PrecisionTest, OneLayerOfManyMayHaveWeightsOutOfRange) {
  ValueId x = Project(x_, 1);
  for (const double size : {1.0, 1.0, 1e-9, 1.0, 1e6, 1.0}) {
    const ValueId cache =
        g_.Op("Concat", {g_.RandomInput({1, 16}), x}, {{"axis", 0}});
    g_.Output(cache);
    x = Normed(
        Project(g_.Op("Slice", {cache, g_.List({1}), g_.List({13})}), size));
  }
  g_.Output(x);
  EXPECT_EQ(std::ranges::count(Products(fp16_), "f32>f32"), 2);
  EXPECT_LT(ErrorAgainstUnfused(g_, fp16_), 1e-2);
}

TEST_F(PrecisionTest, EveryBufferThatTheOptionNarrowsIsWatched) {
  g_ = Encoder(Exporter::kLegacy, 2, 2, 9);
  const Plan plan = g_.MakePlan(fp16_).value();
  int narrow = 0;
  for (const Step& step : plan.steps) {
    for (const View* view : Writes(step.operation)) {
      EXPECT_EQ(plan.buffers[view->buffer].narrowed, view->type == kFloat16);
      narrow += static_cast<int>(view->type == kFloat16);
    }
  }
  EXPECT_GT(narrow, 8);
}

TEST_F(PrecisionTest, ADecoderTakesNoMoreStepsThanInFloat32) {
  // Only a 16-bit GEMM takes a gate.
  const auto ungated = [](PlannerOptions options) {
    options.disabled_rewrites = {"product_endings"};
    return options;
  };
  for (const int64_t length : {1, 20}) {
    const TestGraph g = GrowingDecoder({.length = length});
    EXPECT_EQ(Titles(g, ungated(fp16_)), Titles(g));
    EXPECT_EQ(Titles(g, ungated(bf16_)), Titles(g));
  }
}

TEST_F(PrecisionTest, AFloat16ModelSquaresAndAveragesInFloat32) {
  const ValueId x =
      g_.Input(Tensor({2, 2}, {300, 300, 0x1p-14, 0x1p-14}, kFloat16));
  const ValueId squares = g_.Op("Mul", {x, x});
  g_.Output(g_.Op("Sqrt", {g_.Op("ReduceMean", {squares, g_.List({1})})}));
  g_.Output(g_.Op("Softmax", {squares}));
  EXPECT_THAT(ValuesOf(g_.Run().value()[0]), ElementsAre(300, 0x1p-14));
}

TEST_F(PrecisionTest, AValueThatIsSummedStillEqualsItself) {
  const ValueId x = g_.Input(Tensor({2, 2}, {0.3, 1.7, -0.9, 2.2}, kFloat16));
  const ValueId heat = g_.Op("Sigmoid", {x});
  const ValueId sums = g_.Op("ReduceSum", {heat, g_.List({1})});
  for (const ValueId value : {heat, sums}) {
    const ValueId gathered = g_.Op(
        "Gather", {value, g_.Input(Tensor({2}, {0, 1}, DataType::kInt64))});
    g_.Output(g_.Op(DataType::kBool, "Equal", {gathered, value}));
  }
  const auto results = g_.Run().value();
  for (const HostTensor& same : results)
    EXPECT_THAT(ValuesOf(same), testing::Each(1));
}

TEST_F(PrecisionTest, ACastBeforeAReductionStillRounds) {
  const ValueId x = g_.Input(Tensor({2}, {-2049, 2048}));
  g_.Output(g_.Op("ReduceSum", {g_.Op(kFloat16, "Cast", {g_.Op("Neg", {x})},
                                      {{"to", 10}})}));
  EXPECT_THAT(ValuesOf(g_.Run().value()[0]), ElementsAre(0));
}

}  // namespace
}  // namespace graphlease::model
