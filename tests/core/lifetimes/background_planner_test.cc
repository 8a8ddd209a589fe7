// The library's only threads, through teardown, exit and fork.

#include "src/executor/ahead/background_planner.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gtest/gtest.h"
#include "src/executor/plan_key.h"

namespace graphlease::executor {
namespace {

constexpr int64_t kRefused = -1;
constexpr int64_t kThrows = -2;

// The threads that have made a plan and not ended.
constinit std::atomic<int> live_threads = 0;
constinit std::atomic<int> plans_begun = 0;

// A plan that tells its key.
absl::StatusOr<PlanAhead> Make(PlanKeyView key) {
  thread_local const struct Presence {
    Presence() { ++live_threads; }
    ~Presence() { --live_threads; }
  } presence;
  ++plans_begun;
  if (key[0] == kRefused) return absl::InvalidArgumentError("refused");
  if (key[0] == kThrows) throw std::bad_alloc();
  std::this_thread::yield();
  return PlanAhead{{.scratch_bytes = static_cast<size_t>(key[0])}};
}

// Returns once a thread has begun on each of `keys`.
void Begin(BackgroundPlanner& planner, const std::vector<PlanKey>& keys) {
  const int64_t expected = plans_begun + std::ssize(keys);
  planner.Order(keys);
  while (plans_begun < expected) std::this_thread::yield();
}

TEST(BackgroundPlannerTest, APlanIsTakenOnceAndOnlyForItsKey) {
  BackgroundPlanner planner(Make, 2);
  Begin(planner, {{5}, {6}});
  EXPECT_FALSE(planner.Take({7}).has_value());
  EXPECT_FALSE(planner.Take({6, 0}).has_value());
  EXPECT_EQ(planner.Take({6}).value().plan.scratch_bytes, 6);
  EXPECT_FALSE(planner.Take({6}).has_value());
}

TEST(BackgroundPlannerTest, AFailureIsLeftForTheCallerAndEndsNoThread) {
  BackgroundPlanner planner(Make, 1);
  Begin(planner, {{kRefused}, {kThrows}, {3}});
  EXPECT_FALSE(planner.Take({kRefused}).has_value());
  EXPECT_FALSE(planner.Take({kThrows}).has_value());
  EXPECT_TRUE(planner.Take({3}).has_value());
}

TEST(BackgroundPlannerTest, OrdersThatNobodyTakesMakeRoomForNewOnes) {
  BackgroundPlanner planner(Make, 1);
  std::vector<PlanKey> keys;
  for (int64_t i = 0; keys.size() < BackgroundPlanner::kMaxOrders; ++i)
    keys.push_back({i});
  Begin(planner, keys);
  for (int i = 0; i < BackgroundPlanner::kPatience; ++i) planner.Take({99});
  Begin(planner, {{100}});
  EXPECT_FALSE(planner.Take({0}).has_value());
  EXPECT_TRUE(planner.Take({100}).has_value());
}

TEST(BackgroundPlannerTest, ThreadsEndWithItWhateverTheyAreDoing) {
  for (int round = 0; round < 20; ++round) {
    {
      BackgroundPlanner planner(Make, 3);
      Begin(planner, {{1000}});
      std::array<std::jthread, 3> callers;
      for (std::jthread& caller : callers) {
        caller = std::jthread([&planner] {
          for (int64_t i = 0; i < 50; ++i) {
            planner.Order(std::vector<PlanKey>{{i + 1}, {i + 2}, {i + 3}});
            if (const std::optional<PlanAhead> made = planner.Take({i})) {
              EXPECT_EQ(made->plan.scratch_bytes, i);
            }
          }
        });
      }
      EXPECT_GT(live_threads, 0);
    }
    ASSERT_EQ(live_threads, 0);
  }
}

TEST(BackgroundPlannerTest, AForkedChildNeedsNoneOfTheThreads) {
  auto planner = std::make_unique<BackgroundPlanner>(Make, 2);
  Begin(*planner, {{1}, {2}});
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    planner->Order(std::vector<PlanKey>{{3}});
    const bool has_plan = planner->Take({1}).has_value();
    planner.reset();
    _exit(has_plan ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(planner->Take({1}).has_value());
}

[[noreturn]] void ExitUnderAPlanner() {
  // Made first, so it ends after the library's own globals.
  static struct Witness {
    ~Witness() {
      planner->Order(std::vector<PlanKey>{{3}});
      const int threads = live_threads;
      planner.reset();
      _exit(threads);
    }
    std::unique_ptr<BackgroundPlanner> planner;
  } witness;
  witness.planner = std::make_unique<BackgroundPlanner>(Make, 2);
  Begin(*witness.planner, {{1}, {2}});
  std::exit(9);
}

TEST(BackgroundPlannerDeathTest, ThreadsEndAtExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(ExitUnderAPlanner(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace graphlease::executor
