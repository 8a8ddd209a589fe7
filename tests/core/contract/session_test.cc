// Running, capturing, replaying and caching.

#include <utility>

#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

using Running = SessionTest;
using Capturing = SessionTest;
using Cache = SessionTest;

TEST_F(Running, IsEagerThenRecordedThenConfirmedThenReplayed) {
  const DeviceBuffer counter({0});
  Ints recording;
  const Frozen body([&](Recorder& recorder) {
    EXPECT_EQ(recorder.stream(), stream());
    recording.push_back(CaptureStatusOf(stream()));
    return Increment(recorder, counter.get());
  });
  for (int call = 1; call <= 5; ++call) {
    EXPECT_OK(session_.Run(7, body));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(counter.Read(), Ints({call}));
  }
  EXPECT_EQ(recording,
            Ints({cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive,
                  cudaStreamCaptureStatusActive}));
  const SessionStats stats = session_.stats();
  EXPECT_EQ(stats.eager_runs, 1);
  EXPECT_EQ(stats.captures, 1);
  EXPECT_EQ(stats.replays, 3);
  EXPECT_EQ(stats.updates + stats.fallbacks + stats.evictions, 0);
  EXPECT_EQ(stats.cached_graphs, 1);
}

TEST_F(Running, TheNumberOfEagerCallsIsAnOption) {
  for (const int eager_calls : {0, 3}) {
    Reopen({.eager_calls = eager_calls});
    for (int i = 0; i < 5; ++i) {
      EXPECT_OK(session_.Run(0, Increment, counter_.get()));
    }
    EXPECT_EQ(session_.stats().eager_runs, eager_calls);
    EXPECT_EQ(session_.stats().replays, 4 - eager_calls);
  }
  EXPECT_EQ(Count(), 10);
  EXPECT_TRUE(FailsWith(Session::Create(lease_.token(), {.eager_calls = -1}),
                        kBadArgument, {"eager_calls"}));
}

TEST_F(Running, EagerRunsAreCountedByReason) {
  Reopen({.max_cached_graphs = 1});
  EXPECT_OK(session_.RunEagerly(Increment, counter_.get()));
  constexpr int kKeys = 3;
  for (int i = 0; i < 20 * kKeys; ++i) {
    EXPECT_OK(session_.Run(i % kKeys, Increment, counter_.get()));
  }
  const SessionStats stats = session_.stats();
  const EagerReasons& reasons = stats.eager_reasons;
  EXPECT_EQ(reasons.requested, 1);
  EXPECT_GE(reasons.warming_up, kKeys);
  EXPECT_GT(reasons.cache_full, 0);
  EXPECT_EQ(stats.eager_runs,
            1 + reasons.warming_up + reasons.cache_full + reasons.backing_off);
}

TEST_F(Running, NeverWaitsForTheGpuAndOrdersLaterWork) {
  const PinnedBuffer later({0});
  Gate gate(stream());
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session_.Run(0, Increment, counter_.get()));
  }
  EXPECT_CUDA_OK(
      LaunchOn(stream(), ScaleKernel, counter_.get(), later.get(), 1, 10));
  EXPECT_EQ(counter_[0], 0);
  gate.Open();
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(later[0], 10 * kCalls);
}

TEST_F(Running, APrivateRecordingReplaysOnTheLeasedStream) {
  Reopen({.eager_calls = 0, .record_privately = true});
  const Frozen body([&](Recorder& recorder) {
    EXPECT_NE(recorder.stream(), stream());
    EXPECT_EQ(CaptureStatusOf(stream()), cudaStreamCaptureStatusNone);
    return Increment(recorder, counter_.get());
  });
  for (int i = 0; i < kCalls; ++i) EXPECT_OK(session_.Run(0, body));
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter_[0], kCalls);
}

TEST_F(Running, EagerlyNeverRecordsAndIsDrained) {
  Gate gate(stream());
  for (int value = 1; value <= kCalls; ++value) {
    EXPECT_OK(session_.RunEagerly([&](Recorder& recorder) {
      return FillWith(recorder, counter_.get(), 1, value);
    }));
  }
  ExpectWaitsFor(gate, [&] { EXPECT_OK(session_.Synchronize()); });
  EXPECT_EQ(counter_[0], kCalls);
  EXPECT_EQ(session_.stats().eager_runs, kCalls);
  EXPECT_EQ(session_.stats().cached_graphs, 0);
}

TEST_F(Running, KeysDifferByIdAndByExtents) {
  const GraphKey keys[] = {1,
                           2,
                           {1, {4}},
                           {1, {4, 0}},
                           {1, {1, 2, 3, 4, 5, 6, 7, 8, 9}},
                           {1, {1, 2, 3, 4, 5, 6, 7, 8, 10}}};
  for (int i = 0; i < kCalls; ++i) {
    for (const GraphKey& key : keys) {
      EXPECT_OK(session_.Run(key, Increment, counter_.get()));
    }
  }
  EXPECT_EQ(session_.stats().captures, std::ssize(keys));
  EXPECT_EQ(Count(), kCalls * std::ssize(keys));
}

TEST_F(Running, CloseWaitsAndLaterCallsNameTheSession) {
  WarmUp();
  Gate gate(stream());
  EXPECT_OK(session_.Replay(0));
  ExpectWaitsFor(gate, [&] { EXPECT_OK(session_.Close()); });
  EXPECT_EQ(counter_[0], 1);
  EXPECT_OK(session_.Close());
  EXPECT_TRUE(
      FailsWith(session_.Replay(0), kMisuse, {"decoder", "session_test.cc"}));
  EXPECT_TRUE(
      FailsWith(session_.Capture(0, Increment, counter_.get()), kMisuse));
  EXPECT_TRUE(FailsWith(session_.Inspect(0), kMisuse));
  EXPECT_EQ(session_.stats().replays, kCalls - 1);
}

TEST_F(Running, AMovedSessionKeepsItsGraphs) {
  WarmUp();
  Session moved = std::move(session_);
  EXPECT_OK(moved.Replay(0));
  moved = Session();
  EXPECT_EQ(counter_[0], 1);
}

TEST_F(Running, LeavesTheCallersLastErrorAlone) {
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_EQ(cudaSetDevice(1 << 20), cudaErrorInvalidDevice);
    EXPECT_OK(session_.Run(0, Increment, counter_.get()));
    EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
  }
  EXPECT_EQ(Count(), kCalls);
}

TEST_F(Capturing, RunsNothingAndTheFirstRunOnlyReplays) {
  EXPECT_OK(session_.Capture(0, Increment, counter_.get()));
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter_[0], 0);
  EXPECT_OK(session_.Run(0, Increment, counter_.get()));
  EXPECT_OK(session_.Replay(0));
  EXPECT_EQ(Count(), 2);
  EXPECT_EQ(session_.stats().eager_runs, 0);
  EXPECT_EQ(session_.stats().captures, 1);
  EXPECT_EQ(session_.stats().replays, 2);
}

TEST_F(Capturing, ReplayUsesTheKeysLatestArguments) {
  for (const int value : {5, 6, 5}) {
    EXPECT_OK(session_.Capture(0, FillWith, counter_.get(), 1, value));
    EXPECT_OK(session_.Replay(0));
    EXPECT_EQ(Count(), value);
  }
}

TEST_F(Capturing, ReplayAfterAChangedRunNeverGivesTheOldAnswer) {
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session_.Run(0, FillWith, counter_.get(), 1, 5));
  }
  EXPECT_OK(session_.Run(0, FillWith, counter_.get(), 1, 6));
  EXPECT_OK(session_.Replay(0));
  EXPECT_EQ(Count(), 6);
}

TEST_F(Capturing, AKeyWithoutAGraphIsNamed) {
  EXPECT_OK(session_.Run(41, Increment, counter_.get()));
  for (const absl::Status& status :
       {session_.Replay(41), session_.Replay({41, {2}}),
        session_.Inspect(41).status(), session_.DumpGraphviz(41).status()}) {
    EXPECT_TRUE(FailsWith(status, kBadArgument, {"decoder", "41"}));
  }
  EXPECT_EQ(Count(), 1);
}

TEST_F(Capturing, AGraphCanBeCountedAndDrawn) {
  const auto body = [](Recorder& recorder, int* counter) {
    cudaMemsetAsync(counter, 0, sizeof(int), recorder.stream());
    return IncrementThroughScratch(recorder, counter, 64);
  };
  const DeviceBuffer counter({0});
  EXPECT_OK(session_.Capture(0, body, counter.get()));
  ASSERT_OK_AND_ASSIGN(const GraphInfo info, session_.Inspect(0));
  EXPECT_EQ(info.graph_launches, 1);
  EXPECT_EQ(info.nodes, 5);
  EXPECT_EQ(info.kernel_nodes, 4);
  EXPECT_EQ(info.copy_nodes, 1);
  EXPECT_EQ(info.allocation_nodes, 0);
  EXPECT_EQ(info.scratch_bytes, 256);
  ASSERT_OK_AND_ASSIGN(const std::string dot, session_.DumpGraphviz(0));
  EXPECT_THAT(dot, testing::StartsWith("digraph"));
  EXPECT_THAT(dot, testing::HasSubstr("AddOneKernel"));
}

TEST_F(Cache, EvictingARunningGraphLetsItFinish) {
  EXPECT_OK(session_.Capture(0, IncrementThroughScratch, counter_.get(), 64));
  Gate gate(stream());
  EXPECT_OK(session_.Replay(0));
  EXPECT_OK(session_.Evict(0));
  EXPECT_FALSE(session_.Replay(0).ok());
  gate.Open();
  EXPECT_EQ(Count(), 1);
  EXPECT_EQ(session_.stats().evictions, 1);
  EXPECT_EQ(session_.stats().cached_graphs, 0);
}

TEST_F(Cache, TheLeastRecentlyUsedGraphGoesFirst) {
  Reopen({.eager_calls = 0, .max_cached_graphs = 2});
  for (const int key : {1, 2, 1, 3}) {
    for (int i = 0; i < 20; ++i) {
      EXPECT_OK(session_.Run(key, Increment, counter_.get()));
    }
  }
  EXPECT_OK(session_.Inspect(1));
  EXPECT_FALSE(session_.Inspect(2).ok());
  EXPECT_OK(session_.Inspect(3));
  EXPECT_EQ(session_.stats().evictions, 1);
  EXPECT_EQ(Count(), 80);
}

TEST_F(Cache, ExplicitCapturesAreOutsideTheBudget) {
  Reopen({.eager_calls = 0, .max_cached_graphs = 1});
  EXPECT_OK(session_.Capture(0, Increment, counter_.get()));
  for (int key = 1; key < 10; ++key) {
    EXPECT_OK(session_.Run(key, Increment, counter_.get()));
  }
  EXPECT_OK(session_.Replay(0));
  EXPECT_EQ(session_.stats().cached_graphs, 2);
  EXPECT_EQ(Count(), 10);
}

TEST_F(Cache, ABudgetOfZeroNeverRecords) {
  Reopen({.max_cached_graphs = 0});
  WarmUp();
  EXPECT_EQ(session_.stats().eager_runs, kCalls);
  EXPECT_EQ(session_.stats().captures, 0);
}

TEST_F(Cache, KeysThatNeverRepeatAreNeverRecorded) {
  for (int key = 0; key < 2000; ++key) {
    ASSERT_OK(session_.Run(key, Increment, counter_.get()));
  }
  EXPECT_EQ(Count(), 2000);
  EXPECT_EQ(session_.stats().captures, 0);
}

TEST_F(Cache, ACycleLongerThanTheBudgetBacksOff) {
  constexpr int kRuns = 2000;
  Reopen({.max_cached_graphs = 8});
  for (int i = 0; i < kRuns; ++i) {
    ASSERT_OK(session_.Run(i % 40, Increment, counter_.get()));
    ASSERT_LE(session_.stats().cached_graphs, 8);
  }
  EXPECT_EQ(Count(), kRuns);
  EXPECT_LT(session_.stats().captures + session_.stats().updates, kRuns / 4);
}

TEST_F(Cache, WorkRunsExactlyOnceThroughUpdatesEvictionsAndFallbacks) {
  Reopen({.max_cached_graphs = 2, .max_variants_per_key = 1});
  const auto body = [](Recorder& recorder, int* counter, int variant) {
    const absl::Status status = Increment(recorder, counter);
    if (variant == 2) cudaStreamSynchronize(recorder.stream());
    return status;
  };
  for (int i = 0; i < 240; ++i) {
    ASSERT_OK(session_.Run(i / 60 % 3, body, counter_.get(), i / 20 % 3));
  }
  EXPECT_EQ(Count(), 240);
  const SessionStats stats = session_.stats();
  EXPECT_GT(stats.updates, 0);
  EXPECT_GT(stats.evictions, 0);
  EXPECT_GT(stats.fallbacks, 0);
  EXPECT_EQ(stats.eager_runs + stats.captures + stats.updates + stats.replays,
            240);
}

}  // namespace
}  // namespace graphlease::test
