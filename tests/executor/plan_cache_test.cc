#include "src/executor/plan_cache.h"

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "src/executor/memory_budget.h"
#include "tests/support/status_matchers.h"

namespace graphlease::executor {
namespace {

using ::graphlease::test::StatusIs;
using ::testing::_;
using ::testing::ElementsAre;

// z = op_type(x, y)
model::Planner PlannerFor(const char* op_type, DataType y_type) {
  model::Graph graph;
  graph.values = {
      {"x", DataType::kFloat32}, {"y", y_type}, {"z", DataType::kFloat32}};
  graph.nodes = {
      {.op_type = op_type, .opset = 14, .inputs = {0, 1}, .outputs = {2}}};
  graph.inputs = {0, 1};
  graph.outputs = {2};
  return model::Planner::Create(graph).value();
}

PlanCache Sums(size_t max_plans) {
  return {PlannerFor("Add", DataType::kFloat32), nullptr, max_plans};
}

std::shared_ptr<const LoadedPlan> Get(PlanCache& cache, const model::Dims& x,
                                      const model::Dims& y = {}) {
  return cache.Get(std::array<model::PlanInput, 2>{{{x}, {y}}}).value();
}

TEST(PlanCacheTest, TheSameExtentsInOtherPlacesAreAnotherPlan) {
  PlanCache cache = Sums(8);
  const auto first = Get(cache, {2, 2}, {2});
  EXPECT_NE(Get(cache, {2}, {2, 2}), first);
  EXPECT_NE(Get(cache, {2, 2, 2}, {}), first);
  EXPECT_EQ(Get(cache, {2, 2}, {2}), first);
  EXPECT_EQ(cache.stats().plans_made, 3);
}

TEST(PlanCacheTest, ThePlanUsedLeastRecentlyGoesAndItsIdNeverReturns) {
  PlanCache cache = Sums(2);
  const auto one = Get(cache, {1});
  const auto two = Get(cache, {2});
  Get(cache, {1});
  Get(cache, {3});
  EXPECT_FALSE(one->evicted);
  EXPECT_TRUE(two->evicted);
  EXPECT_NE(Get(cache, {2})->id, two->id);
  EXPECT_EQ(cache.stats().cached_plans, 2);
}

TEST(PlanCacheTest, PlansOfTwoGraphsHaveDifferentIds) {
  PlanCache first = Sums(1);
  PlanCache second = Sums(0);
  EXPECT_NE(Get(first, {1})->id, Get(second, {1})->id);
}

TEST(PlanCacheTest, ValuesThatShapesDependOnArePartOfTheKey) {
  PlanCache cache(PlannerFor("Reshape", DataType::kInt64), nullptr, 8);
  for (const int64_t rows : {2, 3, 2}) {
    const std::array<int64_t, 2> shape = {rows, -1};
    const std::array<model::PlanInput, 2> inputs = {
        {{{6}}, {{2}, std::as_bytes(std::span(shape))}}};
    ASSERT_OK_AND_ASSIGN(const auto loaded, cache.Get(inputs));
    EXPECT_THAT(loaded->plan.outputs[0].dims, ElementsAre(rows, 6 / rows));
  }
  EXPECT_EQ(cache.stats().plans_made, 2);
}

TEST(PlanCacheTest, APinnedPlanStaysAndTakesNoRoom) {
  PlanCache cache = Sums(1);
  const auto used = Get(cache, {1});
  ASSERT_OK_AND_ASSIGN(const auto pinned,
                       cache.Pin(std::array<model::PlanInput, 2>{{{{2}}, {}}}));
  EXPECT_FALSE(used->evicted);
  for (const int64_t extent : {3, 2, 4}) Get(cache, {extent});
  EXPECT_EQ(Get(cache, {2}), pinned);
  EXPECT_EQ(cache.stats().cached_plans, 2);
}

TEST(PlanCacheTest, ThreadsThatPlanOneShapeTogetherShareThePlan) {
  PlanCache cache = Sums(200);
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int64_t extent = 1; extent <= 200; ++extent) Get(cache, {extent});
      });
    }
  }
  EXPECT_EQ(cache.stats().plans_made, 200);
}

TEST(MemoryBudgetTest, CachedMemoryIsReclaimedBeforeAChargeIsRefused) {
  const auto budget = std::make_shared<MemoryBudget>(100, "the limit");
  ASSERT_OK_AND_ASSIGN(MemoryBudget::Charge cached, budget->Take(60));
  budget->SetReclaimer([&] { cached.reset(); });
  ASSERT_OK_AND_ASSIGN(const MemoryBudget::Charge fits, budget->Take(40));
  EXPECT_NE(cached, nullptr);
  ASSERT_OK_AND_ASSIGN(const MemoryBudget::Charge next, budget->Take(50));
  EXPECT_THAT(budget->Take(11),
              StatusIs(absl::StatusCode::kResourceExhausted,
                       testing::HasSubstr("of 90, and the limit is 100")));
}

TEST(PlanCacheTest, RefusedInputsEvictNothing) {
  PlanCache cache = Sums(1);
  const auto good = Get(cache, {2});
  const auto refused = StatusIs(absl::StatusCode::kInvalidArgument, _);
  EXPECT_THAT(cache.Get(std::array<model::PlanInput, 2>{{{{2}}, {{3}}}}),
              refused);
  EXPECT_THAT(cache.Get({}), refused);
  EXPECT_EQ(Get(cache, {2}), good);
}

}  // namespace
}  // namespace graphlease::executor
