// What a session takes from the host and the device: nothing for a replay, a
// bounded amount for endless keys, and nothing lost when a body fails.

#include <functional>
#include <stdexcept>

#include "src/base/status_macros.h"
#include "tests/core/contract/backend/sanitizer.h"
#include "tests/core/contract/fixtures.h"
#include "tests/core/memory/probes.h"
#include "tests/support/heap.h"

namespace graphlease::test {
namespace {

// A tenth of a byte for each of 10,000 calls would show.
constexpr int64_t kHeapNoise = 512;

class Memory : public SessionTest {
 protected:
  // The first round fills every cache; the second must add nothing.
  void ExpectLevelsOff(const std::function<void()>& round) {
    round();
    EXPECT_OK(session_.Synchronize());
    const int64_t driver = DriverBytes();
    const int64_t heap = HeapUseOfThisThread().live_bytes;
    round();
    EXPECT_OK(session_.Synchronize());
    EXPECT_LE(HeapUseOfThisThread().live_bytes - heap, kHeapNoise);
    if (UnderComputeSanitizer()) return;
    EXPECT_LE(DriverBytes() - driver, DriverBytesNoise());
  }

  template <typename Call>
  int64_t AllocationsOf(const Call& call) {
    const int64_t before = HeapUseOfThisThread().allocations;
    const absl::Status status = call();
    const int64_t after = HeapUseOfThisThread().allocations;
    EXPECT_OK(status);
    return after - before;
  }
};
using Footprint = Memory;

absl::Status Accumulate(Recorder& recorder, In<int> x, Scalar<int> scale,
                        InOut<int> sum, const Ints& /*options*/) {
  GL_ASSIGN_OR_RETURN(int* step, recorder.Scratch<int>(1));
  GL_ASSIGN_OR_RETURN(const int* staged, recorder.Stage(x));
  GL_RETURN_IF_ERROR(recorder.Parallel([&](Recorder& r) {
    return r.Launch("step", ScaleKernel, kShape, staged, step, 1, scale);
  }));
  return recorder.Launch("add", AddKernel, kShape, sum, step, sum, 1);
}

TEST_F(Memory, AReplayAllocatesNothingEvenWithNewBindings) {
  const PinnedBuffer x({1, 10});
  const Ints options(100);
  const auto run = [&](int i) {
    return session_.Run({0, {1, 2, 3, 4, 5, 6, 7, 8}}, Accumulate,
                        In(&x[i % 2], 1), Scalar(i), InOut(counter_.get(), 1),
                        options);
  };
  EXPECT_OK(run(0));
  EXPECT_OK(run(0));
  EXPECT_GT(AllocationsOf([&] { return run(0); }), 0);
  for (const int i : {0, 1, 2, 2}) {
    EXPECT_EQ(AllocationsOf([&] { return run(i); }), 0);
  }
  EXPECT_EQ(AllocationsOf(
                [&] { return session_.Replay({0, {1, 2, 3, 4, 5, 6, 7, 8}}); }),
            0);
  EXPECT_EQ(Count(), 10 + 2 + 2 + 2);
}

TEST_F(Memory, AReplayOfALoopAndAStepAllocatesNothing) {
  const auto body = [](Recorder& recorder, In<int> flag, int* counter) {
    GL_RETURN_IF_ERROR(recorder.Eager([](cudaStream_t, const int*) {}, flag));
    return recorder.While(flag, 2,
                          [&](Recorder& r) { return Increment(r, counter); });
  };
  const DeviceBuffer flags({0, 1});
  EXPECT_OK(session_.Capture(0, body, In(flags.get(), 1), counter_.get()));
  EXPECT_EQ(AllocationsOf([&] {
              return session_.Run(0, body, In(flags.get() + 1, 1),
                                  counter_.get());
            }),
            0);
  EXPECT_EQ(Count(), 2);
}

TEST_F(Footprint, LevelsOffForKeysThatNeverRepeat) {
  int key = 0;
  ExpectLevelsOff([&] {
    for (int i = 0; i < 10'000; ++i, ++key) {
      ASSERT_OK(session_.Run({0, {key}}, Increment, counter_.get()));
    }
  });
  EXPECT_EQ(Count(), 20'000);
  EXPECT_EQ(session_.stats().eager_runs, 20'000);
  EXPECT_EQ(session_.stats().cached_graphs, 0);
}

TEST_F(Footprint, LevelsOffWhenEveryKeyIsRecordedAndNeverReturns) {
  Reopen({.eager_calls = 0, .max_cached_graphs = 8});
  int key = 0;
  ExpectLevelsOff([&] {
    for (int i = 0; i < 5'000; ++i, ++key) {
      ASSERT_OK(session_.Run(key, Increment, counter_.get()));
    }
  });
  EXPECT_EQ(Count(), 10'000);
  EXPECT_EQ(session_.stats().cached_graphs, 8);
}

TEST_F(Footprint, LevelsOffForACycleOfShapesPastTheBudget) {
  Reopen({.max_cached_graphs = 8});
  const auto body = [](Recorder& recorder, int* counter, int shape) {
    GL_RETURN_IF_ERROR(recorder.Scratch<int>(1000 * shape).status());
    return Increment(recorder, counter);
  };
  const auto round = [&] {
    for (int i = 0; i < 5'000; ++i) {
      const int shape = i % 1000;
      ASSERT_OK(session_.Run({0, {shape}}, body, counter_.get(), shape));
    }
  };
  // The graphs that stay are confirmed only in the second round.
  round();
  ExpectLevelsOff(round);
  EXPECT_EQ(Count(), 15'000);
  const SessionStats stats = session_.stats();
  EXPECT_EQ(stats.cached_graphs, 8);
  EXPECT_GT(stats.evictions, 0);
  EXPECT_GT(stats.eager_runs, 14'000);
}

TEST_F(Footprint, LevelsOffForArgumentsThatNeverRepeat) {
  int value = 0;
  ExpectLevelsOff([&] {
    for (int i = 0; i < 1000; ++i) {
      ASSERT_OK(session_.Run(0, FillWith, counter_.get(), 1, ++value));
    }
  });
  EXPECT_EQ(Count(), 2000);
  EXPECT_EQ(session_.stats().cached_graphs, 1);
}

TEST_F(Footprint, IsUnchangedByBodiesThatFailHalfway) {
  Reopen({.eager_calls = 0});
  const auto body = [](Recorder& recorder, int* counter, bool throws) {
    GL_RETURN_IF_ERROR(IncrementThroughScratch(recorder, counter, 1 << 20));
    if (throws) throw std::runtime_error("halfway");
    return absl::UnknownError("halfway");
  };
  ExpectLevelsOff([&] {
    for (int i = 0; i < 100; ++i) {
      ASSERT_TRUE(FailsWith(session_.Run(0, body, counter_.get(), i % 2 == 0),
                            absl::StatusCode::kUnknown, {"halfway"}));
    }
  });
  EXPECT_OK(session_.Run(0, Increment, counter_.get()));
  // Each was run eagerly as far as it went.
  EXPECT_EQ(Count(), 201);
  EXPECT_EQ(session_.stats().captures, 1);
}

}  // namespace
}  // namespace graphlease::test
