// A layer's steps may stand for another's only if nothing tells the two apart.

#include "src/model/layers/layers.h"

#include <algorithm>
#include <cstdint>
#include <new>
#include <set>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/layers/draft_by_layers.h"
#include "src/model/lowerer.h"
#include "src/model/planner.h"
#include "tests/model/encoder.h"
#include "tests/model/growing_decoder.h"
#include "tests/model/test_graph.h"
#include "tests/support/heap.h"

namespace graphlease::model {
namespace {

// How many drafts planning rewrites, or zero if it takes the graph whole.
int Stencils(const TestGraph& g) {
  const Lowerer lowerer(g.graph());
  const std::vector<Layer> layers = FindRepeatedLayers(lowerer);
  int count = 0;
  Draft draft;
  return DraftByLayers(
             lowerer, layers, g.PlanInputs(), [&](Draft&) { ++count; }, draft)
             ? count
             : 0;
}

double Error(const TestGraph& g) {
  return ErrorAgainstUnfused(g, {.use_tf32 = false});
}

std::set<std::string> SharedWeightKeys(const Plan& plan) {
  std::set<std::string> keys;
  for (const Weight& weight : plan.weights) {
    if (weight.shared) keys.insert(weight.key);
  }
  return keys;
}

TEST(LayersTest, AnyDepthTakesTheFirstLayerAnotherAndTheEnd) {
  for (const int layers : {3, 4, 30})
    EXPECT_EQ(Stencils(GrowingDecoder({.layers = layers})), 3) << layers;
}

TEST(LayersTest, AgreesWithTheUnfusedPlanAtAnyShape) {
  for (const int64_t past : {0, 1, 6}) {
    for (const int64_t length : {1, 5}) {
      const TestGraph g = GrowingDecoder({.batch = 1 + past % 2,
                                          .length = length,
                                          .past = [=](int) { return past; }});
      EXPECT_EQ(Stencils(g), 3);
      EXPECT_LT(Error(g), 1e-4) << past << " and " << length;
      EXPECT_LT(ErrorAgainstUnfused(g, {.precision = Precision::kFloat16}),
                5e-2);
    }
  }
}

TEST(LayersTest, APromptAndATokenShareTheirWeights) {
  const auto keys = [](int64_t length) {
    return SharedWeightKeys(
        GrowingDecoder({.length = length}).MakePlan().value());
  };
  EXPECT_EQ(keys(1), keys(20));
}

TEST(LayersTest, CostsNoStepForEachLayer) {
  const auto extra_steps = [](int layers) {
    const TestGraph g = GrowingDecoder({.layers = layers});
    const Plan stamped = g.MakePlan().value();
    const Plan whole =
        g.MakePlan({.disabled_rewrites = {"repeated_layers"}}).value();
    return std::ssize(stamped.steps) - std::ssize(whole.steps);
  };
  EXPECT_LE(extra_steps(12), extra_steps(4));
}

TEST(LayersTest, StepsAreNamedAfterTheirOwnNodes) {
  const TestGraph g = GrowingDecoder({.layers = 8});
  std::multiset<std::string> names;
  const Plan plan = g.MakePlan().value();
  for (const Step& step : plan.steps) names.insert(step.name);
  // A concatenation has a step for each part.
  for (const std::string& name : names) EXPECT_LE(names.count(name), 2) << name;
}

using Finish = decltype(DecoderForm::finish);

// Each makes one layer differ from the others in one small thing.
std::vector<Finish> Oddities() {
  return {
      [](TestGraph& g, int layer, ValueId x) {
        return g.Op("Mul", {x, g.Scalar(layer == 3 ? 0.25 : 0.5)});
      },
      [](TestGraph& g, int layer, ValueId x) {
        return g.Op("LeakyRelu", {x}, {{"alpha", layer == 3 ? 0.9F : 0.1F}});
      },
      [](TestGraph& g, int layer, ValueId x) {
        return g.Op(layer == 3 ? "Abs" : "Relu", {x});
      },
      [](TestGraph& g, int layer, ValueId x) {
        const ValueId other = g.Op("Relu", {x});
        return layer == 3 ? g.Op("Sub", {x, other}) : g.Op("Sub", {other, x});
      },
      [](TestGraph& g, int layer, ValueId x) {
        return g.Op("Add",
                    {x, layer == 3 ? g.RandomWeight({2, 1, kDecoderWidth})
                                   : g.RandomWeight({kDecoderWidth})});
      },
      // A long list that shapes depend on.
      [](TestGraph& g, int layer, ValueId x) {
        Ints list(20, 0);
        list[19] = layer == 3 ? 7 : 2;
        const ValueId start = g.Op("Gather", {g.List(list), g.List({19})});
        const ValueId end = g.Op("Add", {start, g.List({1})});
        return g.Op("Slice", {x, start, end, g.List({2})});
      },
      [](TestGraph& g, int layer, ValueId x) {
        if (layer == 3) g.Output(x);
        return x;
      },
  };
}

TEST(LayersTest, ALayerThatDiffersInAnyWayGetsItsOwnSteps) {
  int number = 0;
  for (const Finish& finish : Oddities()) {
    const TestGraph g = GrowingDecoder({.layers = 6, .finish = finish});
    EXPECT_GT(Stencils(g), 3) << number;
    EXPECT_LT(Error(g), 1e-4) << number;
    ++number;
  }
}

TEST(LayersTest, ACacheOfAnotherLengthGetsItsOwnSteps) {
  const TestGraph g = GrowingDecoder(
      {.layers = 6, .past = [](int layer) { return layer == 3 ? 2 : 4; }});
  EXPECT_GT(Stencils(g), 3);
  EXPECT_LT(Error(g), 1e-4);
}

TEST(LayersTest, ArithmeticOnALayersOwnWeightsIsNotFoldedIntoItsLike) {
  const TestGraph g =
      GrowingDecoder({.finish = [](TestGraph& h, int, ValueId x) {
        return h.Op("Mul", {x, h.Op("Exp", {h.RandomWeight({kDecoderWidth})})});
      }});
  EXPECT_EQ(Stencils(g), 3);
  EXPECT_LT(Error(g), 1e-4);
}

TEST(LayersTest, LayersMayAlternate) {
  const TestGraph g = GrowingDecoder(
      {.layers = 9, .finish = [](TestGraph& h, int layer, ValueId x) {
         return h.Op(layer % 2 == 0 ? "Sin" : "Cos", {x});
       }});
  EXPECT_EQ(Stencils(g), 4);
  EXPECT_LT(Error(g), 1e-4);
}

TEST(LayersTest, AModelWhoseShapesReturnIsPlannedWhole) {
  EXPECT_EQ(Stencils(Encoder(Exporter::kLegacy, 4, 1, 3)), 0);
  TestGraph g;
  ValueId x = g.RandomInput({2, 8});
  for (int layer = 0; layer < 5; ++layer) {
    const ValueId state = g.Op(
        "Add",
        {g.Op("MatMul", {x, g.RandomWeight({8, 8})}), g.RandomInput({2, 8})});
    g.Output(state);
    x = g.Op("Add", {x, state});
  }
  g.Output(x);
  EXPECT_FALSE(FindRepeatedLayers(Lowerer(g.graph())).empty());
  EXPECT_EQ(Stencils(g), 0);
  EXPECT_LT(Error(g), 1e-5);
}

// The threads that plan ahead count on it.
TEST(LayersTest, AnyAllocationMayFailAndNothingLeaks) {
  const TestGraph g = GrowingDecoder({.layers = 3});
  const Planner planner = Planner::Create(g.graph()).value();
  const std::vector<PlanInput> inputs = g.PlanInputs();
  const int64_t live_bytes = test::HeapUseOfThisThread().live_bytes;
  int64_t failures = 0;
  for (bool has_failed = true; has_failed;) {
    test::FailAllocation(failures);
    try {
      planner.MakePlan(inputs).IgnoreError();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    }
    has_failed = test::StopFailingAllocations() < 0;
    ASSERT_EQ(test::HeapUseOfThisThread().live_bytes, live_bytes) << failures;
    ++failures;
  }
  EXPECT_GT(failures, 100);
}

TEST(LayersTest, AShapeThatALateLayerRefusesNamesItsNode) {
  const TestGraph g = GrowingDecoder({});
  std::vector<PlanInput> inputs = g.PlanInputs();
  inputs.back().dims[3] = 5;
  const Node& reader =
      *std::ranges::find_if(g.graph().nodes, [&](const Node& node) {
        return node.inputs[0] == g.graph().inputs.back();
      });
  const auto plan = Planner::Create(g.graph()).value().MakePlan(inputs);
  EXPECT_EQ(plan.status().message().find(DescribeNode(reader)), 0);
}

}  // namespace
}  // namespace graphlease::model
