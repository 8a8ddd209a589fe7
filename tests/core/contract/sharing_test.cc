// Sharing a session with other threads, and a stream with a caller's capture.

#include <atomic>
#include <thread>

#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

constexpr int kThreads = 8;

using Threads = SessionTest;
using CallersCapture = SessionTest;

absl::Status IncrementBound(Recorder& recorder, InOut<int> counter) {
  return recorder.Launch("increment", AddOneKernel, kShape, counter, 1);
}

TEST_F(Threads, EachGetsItsOwnAnswerFromOneSession) {
  const PinnedBuffer counters(Ints(kThreads, 0));
  OnThreads(kThreads, [&](int thread) {
    int* counter = &counters[thread];
    for (int i = 0; i < 500; ++i) {
      EXPECT_OK(session_.Run(0, IncrementBound, InOut(counter, 1)));
      EXPECT_OK(session_.Run(1, IncrementThroughScratch, counter, 64));
      if (i % 25 == thread) {
        EXPECT_OK(session_.Synchronize());
      }
    }
  });
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(counters.Read(), Ints(kThreads, 1000));
  EXPECT_EQ(session_.stats().fallbacks, 0);
}

TEST_F(Threads, MayUseTheStreamWhileItRecordsPrivately) {
  Reopen({.record_privately = true});
  const DeviceBuffer counters(Ints(kThreads, 0));
  const PinnedBuffer copies(Ints(kThreads, 0));
  OnThreads(kThreads, [&](int thread) {
    int* counter = counters.get() + thread;
    for (int i = 0; i < 1000; ++i) {
      EXPECT_OK(session_.Run({thread, {i / 100}}, Increment, counter));
      EXPECT_CUDA_OK(cudaMemcpyAsync(&copies[thread], counter, sizeof(int),
                                     cudaMemcpyDefault, stream()));
      EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
      ASSERT_EQ(copies[thread], i + 1);
    }
  });
  EXPECT_EQ(session_.stats().captures, 10 * kThreads);
}

TEST_F(Threads, APrivateRecordingToleratesTheLegacyStream) {
  const auto blocking = MakeStream(cudaStreamDefault);
  const DeviceBuffer unrelated({7});
  StreamLease lease = Borrow(blocking.get());
  Session session = Open(lease, {.record_privately = true});
  const Frozen body([&](Recorder& recorder) {
    OnThreads(1, [&](int) { EXPECT_EQ(unrelated.Read(), Ints({7})); });
    return Increment(recorder, counter_.get());
  });
  for (int i = 0; i < kCalls; ++i) EXPECT_OK(session.Run(0, body));
  EXPECT_OK(lease.Release());
  EXPECT_EQ(counter_[0], kCalls);
  EXPECT_EQ(session.stats().fallbacks, 0);
}

TEST_F(Threads, OneMayCopyInALoopWhileABlockingStreamRecordsPrivately) {
  const auto blocking = MakeStream(cudaStreamDefault);
  const DeviceBuffer unrelated({7});
  StreamLease lease = Borrow(blocking.get());
  Session session =
      Open(lease, {.record_privately = true, .require_capture = true});
  {
    const std::jthread copier([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) EXPECT_EQ(unrelated.Read(), Ints({7}));
    });
    for (int i = 0; i < 150; ++i) {
      EXPECT_OK(session.Run(i / 3, Increment, counter_.get()));
    }
  }
  EXPECT_OK(lease.Release());
  EXPECT_EQ(counter_[0], 150);
  EXPECT_EQ(session.stats().captures, 50);
}

TEST_F(Threads, SessionsComeAndGoWithoutBreakingEachOthersRecordings) {
  const PinnedBuffer counters(Ints(kThreads, 0));
  OnThreads(kThreads, [&](int thread) {
    for (int round = 0; round < 5; ++round) {
      // Half of the threads share the fixture's stream.
      ASSERT_OK_AND_ASSIGN(const StreamLease lease,
                           thread % 2 == 0 ? StreamLease::Create()
                                           : StreamLease::Borrow(stream()));
      Session session = Open(lease, {.require_capture = true});
      for (int i = 0; i < kCalls; ++i) {
        EXPECT_OK(
            session.Run(0, IncrementThroughScratch, &counters[thread], 64));
      }
    }
  });
  EXPECT_EQ(counters.Read(), Ints(kThreads, 5 * kCalls));
}

TEST_F(Threads, NoCallBreaksAnotherThreadsGlobalCapture) {
  const PinnedBuffer counters({0, 0});
  const auto use_everything = [&](int) {
    ASSERT_OK_AND_ASSIGN(const StreamLease lease, StreamLease::Create());
    Arena arena = OpenArena(lease);
    Session session = Open(
        lease,
        {.record_privately = true, .require_capture = true, .arena = &arena});
    for (int i = 0; i < kCalls; ++i) {
      EXPECT_OK(session.Run(0, IncrementThroughScratch, &counters[i / 2], 64));
      EXPECT_OK(session.Run(1, IncrementBound, InOut(&counters[i % 2], 1)));
    }
    EXPECT_OK(session.Capture(2, Increment, counter_.get()));
    EXPECT_OK(session.Inspect(2));
    EXPECT_OK(session.DumpGraphviz(2));
    EXPECT_OK(session.Evict(0));
    EXPECT_OK(arena.Trim());
  };
  const auto graph = CaptureGraph(
      stream(), [&] { OnThreads(1, use_everything); },
      cudaStreamCaptureModeGlobal);
  EXPECT_EQ(counters.Read(), Ints(2, kCalls));
}

TEST_F(Threads, EachRunDuringAReleaseEitherCompletesOrNamesTheLease) {
  std::atomic<int> accepted = 0;
  int finished_at_release = 0;
  OnThreads(kThreads + 1, [&](int thread) {
    if (thread == kThreads) {
      while (accepted < 100 && !HasFailure()) std::this_thread::yield();
      EXPECT_OK(lease_.Release());
      finished_at_release = counter_[0];
      return;
    }
    absl::Status status;
    while ((status = session_.Run(thread, Increment, counter_.get())).ok()) {
      ++accepted;
    }
    EXPECT_TRUE(FailsWith(status, kMisuse, {"engine"}));
  });
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(finished_at_release, accepted);
  EXPECT_EQ(counter_[0], accepted);
}

TEST_F(CallersCapture, TakesInTheBodiesAndOutlivesTheirSessions) {
  Session other = Open(lease_);
  WarmUp();
  const auto graph = CaptureGraph(
      stream(),
      [&] {
        EXPECT_OK(session_.Run(0, Increment, counter_.get()));
        EXPECT_OK(session_.Run(1, IncrementThroughScratch, counter_.get(), 64));
        EXPECT_OK(other.Run(0, IncrementThroughScratch, counter_.get(), 64));
      },
      cudaStreamCaptureModeGlobal);
  const auto executable = Instantiate(graph.get());
  EXPECT_EQ(Count(), 0);
  EXPECT_OK(lease_.Release());
  for (int i = 0; i < 2; ++i) {
    EXPECT_CUDA_OK(cudaGraphLaunch(executable.get(), stream()));
  }
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter_[0], 6);
}

TEST_F(CallersCapture, ThatIsBrokenFailsTheCallAndRunsNothing) {
  WarmUp();
  ASSERT_CUDA_OK(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal));
  OnThreads(1, [](int) { cudaDeviceSynchronize(); });
  EXPECT_FALSE(session_.Run(0, Increment, counter_.get()).ok());
  EXPECT_EQ(DiscardCapture(stream()), cudaErrorStreamCaptureInvalidated);
  EXPECT_OK(session_.Run(0, Increment, counter_.get()));
  EXPECT_EQ(Count(), 1);
}

TEST_F(CallersCapture, SurvivesARefusedReplay) {
  WarmUp();
  const auto graph = CaptureGraph(stream(), [&] {
    EXPECT_TRUE(FailsWith(session_.Replay(0), kMisuse, {"captur"}));
  });
  EXPECT_EQ(Count(), 0);
}

TEST_F(CallersCapture, SurvivesLeasingAndDrainingInsideIt) {
  WarmUp();
  Gate gate(stream());
  EXPECT_OK(session_.Replay(0));
  const auto graph = CaptureGraph(stream(), [&] {
    EXPECT_OK(LeaseToken::Find(stream()));
    EXPECT_OK(StreamLease::Borrow(stream()));
    EXPECT_OK(session_.Run(0, Increment, counter_.get()));
    gate.Open();
    EXPECT_OK(lease_.Release());
    EXPECT_EQ(counter_[0], 1);
  });
}

}  // namespace
}  // namespace graphlease::test
