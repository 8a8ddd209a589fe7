// Rewrites meet each other, and odd views, in graphs that nobody would write.

#include <array>
#include <cstdint>
#include <random>
#include <string_view>
#include <vector>

#include "gtest/gtest.h"
#include "src/model/ir/graph.h"
#include "src/model/layers/layers.h"
#include "src/model/lowerer.h"
#include "src/model/planner.h"
#include "tests/model/encoder.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

// Takes and gives tensors [2,8,8] of moderate values.
ValueId AddRandomNode(TestGraph& g, uint32_t kind, ValueId a, ValueId b) {
  switch (kind % 15) {
    case 0:
      return g.Op("Add", {a, b});
    case 1:
      return g.Op("Mul", {a, g.Op("Tanh", {b})});
    case 2:
      return g.Op("Add", {a, g.RandomWeight({8})});
    case 3:
      return g.Op("Mul", {a, g.Scalar(0.5)});
    case 4:
      return g.Op("MatMul", {a, g.RandomWeight({8, 8})});
    case 5:
      return g.Op("Mul", {g.Op("MatMul", {a, b}), g.Scalar(0.25)});
    case 6:
      return g.Op("Transpose", {a}, {{"perm", Ints{0, 2, 1}}});
    case 7:
      return g.Op("Reshape", {g.Op("Transpose", {a}), g.List({2, 8, 8})});
    case 8:
      return g.Op("Slice",
                  {a, g.List({-1}), g.List({-9}), g.List({2}), g.List({-1})});
    case 9:
      return g.Op("MatMul", {g.Op("Softmax", {a}), b});
    case 10:
      return WrittenOutLayerNorm(g, a, 8);
    case 11:
      return WrittenOutGelu(g, a);
    case 12:
      return g.Op("Relu", {a});
    case 13:
      return g.Op("Expand",
                  {g.Op("ReduceMean", {a, g.List({0})}), g.List({2, 8, 8})});
    default:
      return g.Op("Slice", {g.Op("Concat", {a, b}, {{"axis", 0}}), g.List({1}),
                            g.List({3})});
  }
}

TEST(RandomGraphTest, FusedPlansAgreeWithUnfusedOnes) {
  for (uint32_t seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    TestGraph g;
    std::vector<ValueId> pool = {g.RandomInput({2, 8, 8}),
                                 g.RandomInput({2, 8, 8})};
    for (int i = 0; i < 12; ++i) {
      const ValueId recent = pool[pool.size() - 1 - random() % 3 / 2];
      const ValueId any = pool[random() % pool.size()];
      pool.push_back(AddRandomNode(g, random(), recent, any));
    }
    g.Output(pool.back());
    g.Output(pool[random() % pool.size()]);
    PlannerOptions options{.use_tf32 = false};
    EXPECT_LT(ErrorAgainstUnfused(g, options), 1e-4) << "seed " << seed;
    for (const std::string_view name : RewriteNames()) {
      if (random() % 4 == 0) options.disabled_rewrites.emplace_back(name);
    }
    options.precision = Precision::kFloat16;
    EXPECT_LT(ErrorAgainstUnfused(g, options), 2e-2) << "seed " << seed;
  }
}

// Every layer has the same random nodes, weights of its own, and a growing
// cache. Any of them may read what was computed once before the first.
TEST(RandomGraphTest, PlansMadeLayerByLayerAgreeWithUnfusedOnes) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    TestGraph g;
    ValueId x =
        g.Op("MatMul", {g.RandomInput({2, 8, 8}), g.RandomWeight({8, 8})});
    const ValueId given = g.RandomInput({2, 8, 8});
    // None of the kinds that have weights, which would make it an activation.
    constexpr std::array kKinds = {0, 1, 6, 7, 8, 13, 14};
    const ValueId shared = AddRandomNode(g, kKinds[seed % kKinds.size()],
                                         g.Op("Tanh", {given}), given);
    x = g.Op("Add", {x, shared});
    for (int layer = 0; layer < 5; ++layer) {
      std::mt19937 random(seed);
      const ValueId cache =
          g.Op("Concat", {g.RandomInput({2, 3, 8}), x}, {{"axis", 1}});
      g.Output(cache);
      std::vector<ValueId> pool = {
          shared,
          g.Op("Slice", {cache, g.List({1}), g.List({9}), g.List({1})})};
      ValueId sum = pool.back();
      for (int i = 0; i < 5; ++i) {
        const ValueId a = pool[random() % pool.size()];
        const ValueId b = pool[random() % pool.size()];
        pool.push_back(AddRandomNode(g, random(), a, b));
        sum = g.Op("Add", {sum, pool.back()});
      }
      x = g.Op("Tanh", {g.Op("Add", {x, g.Op("Mul", {sum, g.Scalar(0.1)})})});
    }
    g.Output(x);
    EXPECT_FALSE(FindRepeatedLayers(Lowerer(g.graph())).empty()) << seed;
    EXPECT_LT(ErrorAgainstUnfused(g, {.use_tf32 = false}), 1e-4) << seed;
    EXPECT_LT(ErrorAgainstUnfused(g, {.precision = Precision::kFloat16}), 2e-2)
        << seed;
  }
}

}  // namespace
}  // namespace graphlease::model
