// The clamp that T5 puts after each sum in fp16, whose bounds depend on whether
// any element is infinite.

#include <algorithm>
#include <cstdint>
#include <string>

#include "gtest/gtest.h"
#include "src/model/ir/graph.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

constexpr DataType kBool = DataType::kBool;
constexpr int64_t kOnnxInt64 = 7;

void AddClamp(TestGraph& g, const Dims& dims, double threshold) {
  const ValueId x = g.RandomInput(dims);
  const ValueId is_large = g.Op(kBool, "Greater", {x, g.Scalar(threshold)});
  const ValueId count =
      g.Op("ReduceSum",
           {g.Op(DataType::kInt64, "Cast", {is_large}, {{"to", kOnnxInt64}})},
           {{"keepdims", int64_t{0}}});
  const ValueId three = g.Constant(Tensor({}, {3}, DataType::kInt64));
  const ValueId bound = g.Op("Where", {g.Op(kBool, "Greater", {count, three}),
                                       g.Scalar(0.25), g.Scalar(0.5)});
  g.Output(g.Op("Clip", {x, g.Op("Neg", {bound}), bound}));
}

TEST(PredicatesTest, AReductionCountsTheBoolsThemselves) {
  for (const double threshold : {0.0, 2.0}) {
    TestGraph g;
    AddClamp(g, {5, 7}, threshold);
    EXPECT_EQ(ErrorAgainstUnfused(g), 0);
    const Plan plan = g.MakePlan().value();
    EXPECT_EQ(std::get<Reduce>(plan.steps[1].operation).in.type, kBool);
  }
}

TEST(PredicatesTest, OnlyDoublesThatFloatsCanHoldAreAvoided) {
  constexpr DataType kDouble = DataType::kFloat64;
  for (const double bound : {0.5, 0.1}) {
    TestGraph g;
    const ValueId x =
        g.Op(kDouble, "Cast", {g.Input(Tensor({3}, {0.1, -0.5, 2}))},
             {{"to", int64_t{11}}});
    g.Output(g.Op(
        DataType::kFloat32, "Cast",
        {g.Op(kBool, "Greater",
              {g.Op("Abs", {x}), g.Constant(Tensor({}, {bound}, kDouble))})},
        {{"to", int64_t{1}}}));
    EXPECT_EQ(ErrorAgainstUnfused(g), 0);
    const Plan plan = g.MakePlan().value();
    EXPECT_EQ(std::ranges::count(
                  std::get<Elementwise>(plan.steps[0].operation).expression,
                  kDouble, &Instruction::type) == 0,
              bound == 0.5);
  }
}

TEST(PredicatesTest, ScalarArithmeticStaysOutOfALargeStep) {
  TestGraph g;
  AddClamp(g, {512, 1024}, 0);
  const std::string titles = Titles(g);
  EXPECT_EQ(titles.substr(titles.rfind(' ') + 1), "Elementwise(neg,max,min)");
}

}  // namespace
}  // namespace graphlease::model
