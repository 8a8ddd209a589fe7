// Rewrites meet each other, and odd views, in graphs that nobody would write.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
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
    options.precision = Precision::kBFloat16;
    EXPECT_LT(ErrorAgainstUnfused(g, options), 16e-2) << "seed " << seed;
  }
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Scores of a and b, masked in one of the ways that exporters write.
ValueId AddRandomAttention(TestGraph& g, std::mt19937& random, ValueId a,
                           ValueId b) {
  constexpr std::array kFills = {-kInfinity, -3e38, -1e9, -1e4, -2.0};
  const auto condition = [&] {
    Values bits(16);
    // The first batch sees no key at all now and then.
    for (size_t i = random() % 3 == 0 ? 8 : 0; i < bits.size(); ++i)
      bits[i] = random() % 2;
    return g.Input(Tensor({2, 1, 8}, bits, DataType::kBool));
  };
  ValueId scores = g.Op("MatMul", {a, b});
  for (uint32_t masks = random() % 3; masks > 0; --masks) {
    const ValueId fill = g.Scalar(kFills[random() % kFills.size()]);
    const uint32_t kind = random() % 3;
    if (kind == 0) scores = g.Op("Where", {condition(), scores, fill});
    if (kind == 1) scores = g.Op("Where", {condition(), fill, scores});
    if (kind == 2) {
      scores = g.Op(
          "Add",
          {scores, g.Op("Where", {condition(), g.RandomWeight({8}), fill})});
    }
  }
  ValueId weights = g.Op("Softmax", {scores});
  if (random() % 2 == 0) {
    weights = g.Op("Where", {g.Op(DataType::kBool, "IsNaN", {weights}),
                             g.Scalar(0), weights});
  }
  return g.Op("MatMul",
              {weights, random() % 4 == 0 ? b : g.RandomInput({2, 8, 8})});
}

TEST(RandomGraphTest, FusedPlansAgreeOnNanInfinitiesAndLargeValues) {
  constexpr std::array kOddValues = {std::numeric_limits<double>::quiet_NaN(),
                                     kInfinity, -kInfinity, 1e5, -1e5};
  int finite = 0;
  int others = 0;
  for (uint32_t seed = 0; seed < 600; ++seed) {
    std::mt19937 random(seed);
    TestGraph g;
    std::vector<ValueId> pool;
    for (int i = 0; i < 2; ++i) {
      Values values(128);
      for (double& value : values) value = random() % 64 / 32.0 - 1;
      values[random() % 128] = kOddValues[random() % kOddValues.size()];
      pool.push_back(g.Input(Tensor({2, 8, 8}, values)));
    }
    for (int i = 0; i < 3; ++i) {
      const ValueId any = pool[random() % pool.size()];
      pool.push_back(
          random() % 3 == 0
              ? AddRandomAttention(g, random, g.RandomInput({2, 8, 8}), any)
              : AddRandomNode(g, random(), pool.back(), any));
    }
    g.Output(pool.back());
    const Values fused = ValuesOf(g.Run().value()[0]);
    const Values plain =
        ValuesOf(g.Run({.disabled_rewrites = {"all"}}).value()[0]);
    double largest = 1;
    for (const double value : plain) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
    for (size_t i = 0; i < plain.size(); ++i) {
      if (std::isfinite(plain[i])) {
        ++finite;
        ASSERT_NEAR(fused[i], plain[i], 1e-3 * largest) << "seed " << seed;
      } else {
        ++others;
        ASSERT_TRUE(std::isnan(plain[i]) ? std::isnan(fused[i])
                                         : fused[i] == plain[i])
            << "seed " << seed << ": " << fused[i] << " for " << plain[i];
      }
    }
  }
  EXPECT_GT(finite, others);
  EXPECT_GT(others, finite / 20);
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
