#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/weight.h"
#include "src/model/planner.h"
#include "src/model/support.h"
#include "src/tensor/data_type.h"
#include "tests/model/encoder.h"
#include "tests/model/plan_contract.h"
#include "tests/model/test_graph.h"
#include "tests/support/heap.h"
#include "tests/support/status_matchers.h"

namespace graphlease::model {
namespace {

using test::StatusIs;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

class EncoderTest : public ::testing::TestWithParam<Exporter> {};
INSTANTIATE_TEST_SUITE_P(Exporters, EncoderTest,
                         ::testing::Values(Exporter::kLegacy,
                                           Exporter::kModern),
                         [](const auto& test) {
                           return test.param == Exporter::kLegacy ? "Legacy"
                                                                  : "Modern";
                         });

TEST_P(EncoderTest, SixLayersTakeAtMostFiftySteps) {
  for (const Dims& dims : {Dims{1, 128}, Dims{3, 5}, Dims{1, 1}}) {
    const TestGraph g = Encoder(GetParam(), 6, dims[0], dims[1]);
    EXPECT_EQ(g.MakePlan({.use_tf32 = false}).value().steps.size(), 44);
    EXPECT_EQ(g.MakePlan().value().steps.size(), 44);
    EXPECT_EQ(
        g.MakePlan({.precision = Precision::kFloat16}).value().steps.size(),
        44);
  }
}

TEST_P(EncoderTest, AgreesWithTheUnfusedPlanWithAnyOneRewriteOffOrOn) {
  const TestGraph g = Encoder(GetParam(), 2, 2, 3);
  const size_t unfused_steps =
      g.MakePlan({.disabled_rewrites = {"all"}}).value().steps.size();
  EXPECT_GT(unfused_steps, 40);
  EXPECT_LT(ErrorAgainstUnfused(g, {.use_tf32 = false}), 1e-5);
  for (const std::string_view name : RewriteNames()) {
    PlannerOptions only{.use_tf32 = false};
    for (const std::string_view other : RewriteNames()) {
      if (other != name) only.disabled_rewrites.emplace_back(other);
    }
    EXPECT_LT(ErrorAgainstUnfused(g, only), 1e-5) << "only " << name;
    EXPECT_LT(
        ErrorAgainstUnfused(
            g, {.use_tf32 = false, .disabled_rewrites = {std::string(name)}}),
        1e-5)
        << "without " << name;
  }
}

TEST_P(EncoderTest, HalfPrecisionSurvivesTheLowestFloatAsAMask) {
  const TestGraph g = Encoder(GetParam(), 2, 2, 3);
  for (const char* disabled :
       {"dead_steps", "attention", "layer_norm", "all"}) {
    const double error = ErrorAgainstUnfused(
        g, {.precision = Precision::kFloat16, .disabled_rewrites = {disabled}});
    EXPECT_LT(error, 1e-2) << disabled;
    EXPECT_GT(error, 1e-5) << disabled;
  }
}

TEST_P(EncoderTest, AnEmptyBatchTakesNoSteps) {
  ASSERT_OK_AND_ASSIGN(const Plan plan,
                       Encoder(GetParam(), 1, 0, 4).MakePlan());
  EXPECT_TRUE(plan.steps.empty());
  EXPECT_THAT(plan.outputs[0].dims, ElementsAre(0, 4, 16));
}

TEST_P(EncoderTest, ScratchDoesNotGrowWithDepth) {
  ASSERT_OK_AND_ASSIGN(const Plan shallow,
                       Encoder(GetParam(), 3, 2, 64).MakePlan());
  ASSERT_OK_AND_ASSIGN(const Plan deep,
                       Encoder(GetParam(), 30, 2, 64).MakePlan());
  EXPECT_OK(CheckContract(deep));
  EXPECT_EQ(deep.scratch_bytes, shallow.scratch_bytes);
}

TEST_P(EncoderTest, TenTimesTheDepthTakesTenTimesTheHeap) {
  const auto cost = [](int layers) {
    const TestGraph g = Encoder(GetParam(), layers, 1, 8);
    const Planner planner = Planner::Create(g.graph()).value();
    const test::HeapUse before = test::HeapUseOfThisThread();
    const Plan plan = planner.MakePlan(g.PlanInputs()).value();
    const test::HeapUse after = test::HeapUseOfThisThread();
    return test::HeapUse{after.allocations - before.allocations,
                         after.live_bytes - before.live_bytes};
  };
  const test::HeapUse shallow = cost(12);
  const test::HeapUse deep = cost(120);
  EXPECT_LT(deep.allocations, 10.5 * shallow.allocations);
  EXPECT_LT(deep.live_bytes, 10.5 * shallow.live_bytes);
  EXPECT_GT(deep.live_bytes, 5 * shallow.live_bytes);
}

TEST_P(EncoderTest, WeightsKeepTheirKeysFromShapeToShape) {
  const auto keys = [](int64_t batch, int64_t length) {
    const Plan plan = Encoder(GetParam(), 2, batch, length)
                          .MakePlan({.precision = Precision::kFloat16})
                          .value();
    std::set<std::string> result;
    for (const Weight& weight : plan.weights) {
      EXPECT_TRUE(weight.shared);
      EXPECT_TRUE(result.insert(weight.key).second);
    }
    return result;
  };
  EXPECT_EQ(keys(1, 7), keys(4, 100));
}

TEST(PlannerTest, TheContractCheckCatchesOverlappingScratch) {
  ASSERT_OK_AND_ASSIGN(Plan plan,
                       Encoder(Exporter::kLegacy, 1, 1, 4).MakePlan());
  for (Buffer& buffer : plan.buffers) buffer.scratch_offset = 0;
  EXPECT_THAT(CheckContract(plan),
              StatusIs(absl::StatusCode::kInternal, HasSubstr("overlap")));
}

TEST(PlannerTest, AWeightComputedFromShapesIsNotShared) {
  TestGraph g;
  g.Output(g.Op(DataType::kInt64, "Shape", {g.RandomInput({2, 3})}));
  ASSERT_OK_AND_ASSIGN(const Plan plan, g.MakePlan());
  ASSERT_EQ(plan.weights.size(), 1);
  EXPECT_FALSE(plan.weights[0].shared);
}

TEST(PlannerTest, RefusesAnUnknownRewrite) {
  EXPECT_THAT(TestGraph().MakePlan({.disabled_rewrites = {"glue"}}),
              StatusIs(kInvalid, HasSubstr("no rewrite 'glue'")));
}

TEST(PlannerTest, RefusesMalformedGraphsAndInputs) {
  TestGraph g;
  g.Output(g.Op("Neg", {g.Op("Neg", {g.RandomInput({2})})}));
  Graph disordered = g.graph();
  std::swap(disordered.nodes[0], disordered.nodes[1]);
  EXPECT_THAT(Planner::Create(disordered),
              StatusIs(kInvalid, HasSubstr("'v1' is used before")));
  ASSERT_OK_AND_ASSIGN(const Planner planner, Planner::Create(g.graph()));
  EXPECT_THAT(planner.MakePlan({}),
              StatusIs(kInvalid, HasSubstr("takes 1 inputs")));
  const std::vector<PlanInput> negative = {{Dims{-1}}};
  EXPECT_THAT(planner.MakePlan(negative),
              StatusIs(kInvalid, HasSubstr("input 'v0'")));
}

TEST(SupportTest, AShapeFollowsTheValuesOfTheInputsThatItNeeds) {
  TestGraph g;
  const ValueId x = g.Input(Iota({6}));
  const ValueId rows = g.Input(Tensor({1}, {3}, DataType::kInt64));
  const ValueId columns =
      g.Op("Div", {g.Op(DataType::kInt64, "Shape", {x}), rows});
  g.Output(
      g.Op("Reshape", {x, g.Op("Concat", {rows, columns}, {{"axis", 0}})}));
  EXPECT_THAT(HostInputs(g.graph()), ElementsAre(1));
  EXPECT_THAT(g.MakePlan().value().outputs[0].dims, ElementsAre(3, 2));
}

TEST(SupportTest, GivesAReasonForEachNodeThatItDeclines) {
  TestGraph g;
  const ValueId x = g.RandomInput({2});
  const ValueId integers =
      g.Op(DataType::kInt64, "Cast", {g.Op("Softmax", {x})}, {{"to", 7}});
  g.Op("Reshape", {x, integers});
  g.Op("Unique", {x});
  g.Op("MatMul", {integers, integers});
  g.Op("Relu", {x}, {{"leak", 1}});
  g.Op("Softmax", {x}, {{"axis", 1.0F}});
  g.Op("Add", {x});
  g.Op("Relu", {x});
  g.AnotherResult();
  std::vector<std::string> reasons;
  for (const absl::Status& verdict : CheckSupport(g.graph()))
    reasons.emplace_back(verdict.message());
  EXPECT_THAT(reasons, ElementsAre("", "", "", HasSubstr("operator is not"),
                                   HasSubstr("type i64"), HasSubstr("'leak'"),
                                   HasSubstr("'axis'"), HasSubstr("too few"),
                                   HasSubstr("output 1")));
}

TEST(SupportTest, DeclinesOpsetsOutsideAnEntrysRange) {
  for (const int opset : {6, 1000}) {
    TestGraph g(opset);
    g.Op("Add", {g.Scalar(1), g.Scalar(1)});
    EXPECT_THAT(g.MakePlan(), StatusIs(absl::StatusCode::kUnimplemented,
                                       HasSubstr("Add node 'n0': opset")));
  }
}

}  // namespace
}  // namespace graphlease::model
