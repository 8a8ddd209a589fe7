// Scratch on a device that has no virtual memory management.

#include <cstddef>

#include "tests/core/contract/fixtures.h"
#include "tests/core/sim/simulator.h"

namespace graphlease::test {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

class FractionalGpu : public SessionTest {
 protected:
  FractionalGpu() {
    sim::SetFractionalGpu(true);
    arena_ = OpenArena(lease_, {});
    Reopen({.arena = &arena_});
  }
  ~FractionalGpu() override {
    sim::SetFractionalGpu(false);
    sim::SetMemoryLimit(sim::kDeviceBytes);
  }

  // Adds one to the counter through `mebibytes` of scratch, under that key.
  absl::Status Use(int mebibytes) {
    return session_.Run(mebibytes, IncrementThroughScratch, counter_.get(),
                        mebibytes * kMebibyte / sizeof(int));
  }

  void Record(int mebibytes) {
    for (int i = 0; i < kCalls; ++i) EXPECT_OK(Use(mebibytes));
  }

  Arena arena_;
};

TEST_F(FractionalGpu, OldGraphsStillReplayAfterScratchHasGrown) {
  const int64_t mappings = sim::CallCount("cuMemMap");
  for (const int mebibytes : {1, 5, 24}) Record(mebibytes);
  const int64_t replays = session_.stats().replays;
  for (const int mebibytes : {1, 5, 24}) EXPECT_OK(Use(mebibytes));
  EXPECT_EQ(session_.stats().replays, replays + 3);
  EXPECT_EQ(Count(), 3 * kCalls + 3);
  EXPECT_EQ(sim::CallCount("cuMemMap"), mappings);
}

TEST_F(FractionalGpu, SteadyGrowthHoldsABoundedMultipleOfTheNeed) {
  for (int mebibytes = 1; mebibytes <= 20; ++mebibytes) {
    EXPECT_OK(Use(mebibytes));
    EXPECT_LE(arena_.stats().mapped_bytes, 4 * mebibytes * kMebibyte);
  }
  EXPECT_EQ(Count(), 20);
}

TEST_F(FractionalGpu, TrimFreesALargeBlockAndKeepsThatOfASmallGraph) {
  Record(24);
  Record(1);
  EXPECT_OK(session_.Evict(24));
  EXPECT_OK(arena_.Trim());
  EXPECT_EQ(arena_.stats().mapped_bytes, 2 * kMebibyte);
  EXPECT_OK(Use(1));
  EXPECT_EQ(Count(), 2 * kCalls + 1);
}

TEST_F(FractionalGpu, ARequestBeyondTheDeviceIsRefusedAndLeavesNothing) {
  sim::SetMemoryLimit(16 * kMebibyte);
  EXPECT_TRUE(FailsWith(Use(32), kExhausted));
  EXPECT_EQ(arena_.stats().mapped_bytes, 0);
  EXPECT_OK(Use(1));
  EXPECT_EQ(Count(), 1);
}

}  // namespace
}  // namespace graphlease::test
