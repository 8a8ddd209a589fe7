#include <cstddef>
#include <limits>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/planner.h"
#include "tests/model/interpreter.h"
#include "tests/model/test_graph.h"
#include "tests/support/status_matchers.h"

namespace graphlease::model {
namespace {

using ::testing::ElementsAre;

constexpr DataType kInt64 = DataType::kInt64;
constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();

TEST(DerivationTest, TheDeviceStillComputesWhatOnlyItNeeds) {
  TestGraph graph;
  const ValueId x = graph.Input(Iota({2, 3}));
  const ValueId mask = graph.Input(Tensor({2, 3}, {1, 0, 0, 1, 1, 0}, kInt64));
  const ValueId one = graph.List({1});
  const ValueId lengths =
      graph.Op("ReduceSum", {mask, one}, {{"keepdims", int64_t{0}}});
  const ValueId longest = graph.Op("ReduceMax", {lengths});
  for (const ValueId data : {x, mask})
    graph.Output(graph.Op("Slice", {data, graph.List({0}), longest, one}));
  graph.Output(lengths);
  graph.Output(longest);

  ASSERT_OK_AND_ASSIGN(const Planner planner, Planner::Create(graph.graph()));
  EXPECT_THAT(planner.host_inputs(), ElementsAre(1));
  EXPECT_THAT(planner.key_inputs(), ElementsAre(2));
  // The plan serves another mask with the same longest row.
  ASSERT_OK_AND_ASSIGN(const Plan plan, planner.MakePlan(graph.PlanInputs()));
  ASSERT_OK_AND_ASSIGN(
      const std::vector<HostTensor> out,
      Interpret(plan,
                {Iota({2, 3}), Tensor({2, 3}, {1, 1, 0, 0, 0, 0}, kInt64)}));
  EXPECT_THAT(ValuesOf(out[0]), ElementsAre(0, 1, 3, 4));
  EXPECT_THAT(ValuesOf(out[1]), ElementsAre(1, 1, 0, 0));
  EXPECT_THAT(ValuesOf(out[2]), ElementsAre(2, 0));
  EXPECT_THAT(ValuesOf(out[3]), ElementsAre(2));
}

TEST(DerivationTest, ItStopsAtTheShapeOfWhatTheDeviceComputes) {
  TestGraph graph;
  const ValueId y = graph.Op("Relu", {graph.Input(Iota({4}))});
  const ValueId lengths = graph.Input(Tensor({3}, {2, 9, 1}, kInt64));
  const ValueId end = graph.Op("Min", {graph.Op("ReduceMax", {lengths}),
                                       graph.Op(kInt64, "Shape", {y})});
  graph.Output(graph.Op("Slice", {y, graph.List({1}), end}));

  ASSERT_OK_AND_ASSIGN(const Planner planner, Planner::Create(graph.graph()));
  EXPECT_THAT(planner.key_inputs(), ElementsAre(2));
  ASSERT_OK_AND_ASSIGN(const std::vector<HostTensor> out, graph.Run());
  EXPECT_THAT(ValuesOf(out[0]), ElementsAre(1, 2, 3));
}

TEST(DerivationTest, NothingIsDerivedFromAnInputThatIsInTheKey) {
  TestGraph graph;
  const ValueId start = graph.Input(Tensor({1}, {1}, kInt64));
  const ValueId end = graph.Op("Add", {start, graph.List({2})});
  graph.Output(graph.Op("Slice", {graph.Input(Iota({5})), start, end}));

  ASSERT_OK_AND_ASSIGN(const Planner planner, Planner::Create(graph.graph()));
  DerivedInputs storage;
  EXPECT_EQ(planner.Derive(graph.PlanInputs(), storage).value().size(),
            graph.graph().inputs.size());
  EXPECT_THAT(planner.key_inputs(), ElementsAre(0));
}

// Runs the folds as the executor does, and then the plan.
Values RunFolded(const Planner& planner, const HostTensor& input) {
  Plan plan = planner.MakePlan(std::vector<PlanInput>{{input.dims}}).value();
  for (Weight& weight : plan.weights) {
    for (WeightPart& part : weight.parts) {
      if (part.data != nullptr) continue;
      const Graph& fold = planner.folds().at(part.view.buffer).graph;
      const Plan once = Planner::Create(fold).value().MakePlan({}).value();
      part.data = Interpret(once, {}).value()[0].data;
    }
  }
  return ValuesOf(Interpret(plan, {input}).value()[0]);
}

TEST(FoldingTest, AsManyAreFoldedAsFitAndTheResultIsTheSame) {
  constexpr size_t kBytes = 40 * 40 * sizeof(float);
  const HostTensor input = Iota({1, 40});
  TestGraph graph;
  ValueId x = graph.Input(input);
  for (int layer = 0; layer < 2; ++layer) {
    const ValueId weight = graph.Op("Neg", {graph.RandomWeight({40, 40})});
    x = graph.Op("MatMul", {x, graph.Op("Transpose", {weight})});
  }
  graph.Output(x);

  const Values expected = ValuesOf(graph.Run().value()[0]);
  for (const size_t folds : {0, 1, 2}) {
    const size_t limit = (3 + folds) * kBytes - 1;
    ASSERT_OK_AND_ASSIGN(const Planner planner,
                         Planner::Create(graph.graph(), {}, limit));
    EXPECT_EQ(planner.folds().size(), folds);
    EXPECT_EQ(planner.constant_bytes(), (2 + folds) * kBytes);
    EXPECT_EQ(RunFolded(planner, input), expected);
  }
}

TEST(FoldingTest, ViewsAndBroadcastsAreNotWrittenOut) {
  TestGraph graph;
  graph.Output(graph.Op("Transpose", {graph.RandomWeight({40, 40})}));
  graph.Output(
      graph.Op("Expand", {graph.Op("Neg", {graph.RandomWeight({2000})}),
                          graph.List({500, 2000})}));
  ASSERT_OK_AND_ASSIGN(const Planner planner,
                       Planner::Create(graph.graph(), {}, kNoLimit));
  ASSERT_EQ(planner.folds().size(), 1);
  EXPECT_EQ(planner.folds().begin()->second.bytes, 2000 * sizeof(float));
}

}  // namespace
}  // namespace graphlease::model
