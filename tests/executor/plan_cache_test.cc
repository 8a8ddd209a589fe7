#include "src/executor/plan_cache.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "src/executor/ahead/growth_tracker.h"
#include "src/executor/ahead/plan_bin.h"
#include "src/executor/memory_budget.h"
#include "src/executor/plan_key.h"
#include "tests/support/heap.h"
#include "tests/support/status_matchers.h"

namespace graphlease::executor {
namespace {

using ::graphlease::test::StatusIs;
using ::testing::_;
using ::testing::ElementsAre;

// z = op_type(x, y)
model::Planner PlannerFor(const char* op_type, DataType y_type,
                          decltype(model::Node::attributes) attributes = {}) {
  model::Graph graph;
  graph.values = {
      {"x", DataType::kFloat32}, {"y", y_type}, {"z", DataType::kFloat32}};
  graph.nodes = {{.op_type = op_type,
                  .opset = 14,
                  .inputs = {0, 1},
                  .outputs = {2},
                  .attributes = std::move(attributes)}};
  graph.inputs = {0, 1};
  graph.outputs = {2};
  return model::Planner::Create(graph).value();
}

PlanCache Sums(size_t max_plans) {
  return {PlannerFor("Add", DataType::kFloat32), nullptr, max_plans};
}

std::shared_ptr<const LoadedPlan> Get(PlanCache& cache, const Dims& x,
                                      const Dims& y = {}) {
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

TEST(PlanCacheTest, RefusedInputsEvictNothing) {
  PlanCache cache = Sums(1);
  const auto good = Get(cache, {2});
  const auto refused = StatusIs(absl::StatusCode::kInvalidArgument, _);
  EXPECT_THAT(cache.Get(std::array<model::PlanInput, 2>{{{{2}}, {{3}}}}),
              refused);
  EXPECT_THAT(cache.Get({}), refused);
  EXPECT_EQ(Get(cache, {2}), good);
}

TEST(PlanCacheTest, FindingAPlanAllocatesNothing) {
  PlanCache cache = Sums(8);
  Get(cache, {2, 3});
  const int64_t before = test::HeapUseOfThisThread().allocations;
  for (int i = 0; i < 3; ++i) Get(cache, {2, 3});
  EXPECT_EQ(test::HeapUseOfThisThread().allocations, before);
}

TEST(PlanCacheTest, ShapesThatNeverRepeatLeaveThoseThatDoAlone) {
  PlanCache cache = Sums(16);
  std::vector<std::shared_ptr<const LoadedPlan>> useful;
  for (int64_t extent = 1; extent <= 12; ++extent) {
    Get(cache, {extent});
    useful.push_back(Get(cache, {extent}));
  }
  for (int64_t extent = 100; extent < 300; ++extent) Get(cache, {extent});
  for (const auto& plan : useful) EXPECT_FALSE(plan->evicted);
  EXPECT_EQ(cache.stats().cached_plans, 16);
}

TEST(PlanCacheTest, NewShapesThatRepeatTakeOverFromOldOnes) {
  PlanCache cache = Sums(16);
  const auto cycle = [&](int64_t first) {
    const int64_t before = cache.stats().plans_made;
    for (int64_t i = 0; i < 14; ++i) Get(cache, {first + i});
    return cache.stats().plans_made - before;
  };
  for (const int64_t first : {1, 1, 100, 100, 100}) cycle(first);
  EXPECT_EQ(cycle(100), 0);
}

// Its output can be its next first input.
model::Planner Appender() {
  return PlannerFor("Concat", DataType::kFloat32, {{"axis", int64_t{0}}});
}

TEST(GrowthTest, EachPlanIsForItsOwnShapeAndReplacesTheOneBefore) {
  PlanCache cache(Appender(), nullptr, 64, {}, /*max_threads=*/3);
  int64_t past = 0;
  // Each change of step makes the plans on order wrong.
  for (const int64_t step : {1, 3, 1, 2}) {
    for (int i = 0; i < 200; ++i) {
      const auto plan = Get(cache, {past}, {step});
      past += step;
      ASSERT_THAT(plan->plan.outputs[0].dims, ElementsAre(past));
    }
  }
  EXPECT_LE(cache.stats().cached_plans, 12);
}

TEST(GrowthTest, PlansAreMadeAheadOnlyWhereAnOutputComesBack) {
  PlanCache cache(Appender(), nullptr, 64, {}, /*max_threads=*/2);
  for (int64_t extent = 1; extent < 200; ++extent) {
    Get(cache, {extent}, {500});
    std::this_thread::yield();
  }
  EXPECT_EQ(cache.stats().plans_made_ahead, 0);
  for (int64_t past = 1000; cache.stats().plans_made_ahead < 3; ++past) {
    ASSERT_LT(past, 1'000'000);
    Get(cache, {past}, {1});
    std::this_thread::yield();
  }
}

TEST(GrowthTest, ASequenceThatRepeatsIsKept) {
  PlanCache cache(Appender(), nullptr, 64);
  for (int round = 0; round < 3; ++round) {
    const int64_t before = cache.stats().plans_made;
    for (int64_t past = 0; past < 40; ++past) Get(cache, {past}, {1});
    EXPECT_EQ(cache.stats().plans_made == before, round == 2);
  }
}

TEST(FollowingTest, ALaterPartIsPlannedAheadAndAWrongGuessIsNotUsed) {
  PlanCache first(PlannerFor("Add", DataType::kFloat32), nullptr, 8, {},
                  /*max_threads=*/1);
  PlanCache later(PlannerFor("Add", DataType::kFloat32), nullptr, 8, {},
                  /*max_threads=*/1);
  later.Follow(first);
  int64_t length = 1;
  const auto run = [&](int64_t later_length) {
    Get(first, {length++});
    std::this_thread::yield();
    EXPECT_THAT(Get(later, {3, later_length})->plan.outputs[0].dims,
                ElementsAre(3, later_length));
  };
  while (later.stats().plans_made_ahead < 3) {
    ASSERT_LT(length, 1'000'000);
    run(2 * length + 1);
  }
  const int64_t ahead = later.stats().plans_made_ahead;
  run(2 * length);
  EXPECT_EQ(later.stats().plans_made_ahead, ahead);
}

TEST(PlanBinTest, TakesNothingWhoseEndCallsCudaAndMayEndFirst) {
  auto bin = std::make_shared<PlanBin>();
  const auto shared = std::make_shared<std::byte>();
  const auto own = std::make_shared<std::byte>();
  const auto new_plan = [&] {
    std::shared_ptr<LoadedPlan> loaded = bin->NewPlan();
    loaded->plan.weights = {{.shared = true}, {.shared = false}};
    loaded->weights = {shared, own};
    return loaded;
  };
  new_plan();
  EXPECT_EQ(shared.use_count(), 2);
  EXPECT_EQ(own.use_count(), 1);
  for (int i = 0; i < 100; ++i) new_plan();
  EXPECT_LT(shared.use_count(), 10);
  bin->Empty();
  EXPECT_EQ(shared.use_count(), 1);
  std::shared_ptr<LoadedPlan> late = new_plan();
  bin.reset();
  late.reset();
  EXPECT_EQ(shared.use_count(), 1);
}

PlanKey KeyFor(int64_t past, const int32_t& position) {
  const std::array<model::PlanInput, 2> inputs = {
      {{{2, past}}, {{}, std::as_bytes(std::span(&position, 1))}}};
  const PlanKeyBuffer key = KeyOf(inputs, std::array{1});
  return {key.begin(), key.end()};
}

TEST(GrowthTest, SequencesAreFollowedSideBySideWithTheirHostValues) {
  GrowthTracker tracker;
  for (int i = 0; i < 5; ++i) {
    for (const auto& [first, step] : {std::pair(10, 1), std::pair(500, 4)}) {
      const int past = first + i * step;
      PlanKey key = KeyFor(past, -past);
      const auto growth = tracker.Note(
          key, std::array{model::TensorType{.dims = {2, past + step}}});
      ASSERT_EQ(growth.has_value(), i >= 2);
      if (!growth) continue;
      EXPECT_EQ(growth->outgrown, KeyFor(past - step, step - past));
      growth->Advance(key);
      EXPECT_EQ(key, KeyFor(past + step, -past - step));
    }
  }
}

}  // namespace
}  // namespace graphlease::executor
