// Bodies that fail, launches that are refused, and recordings that break.

#include <stdexcept>

#include "src/base/status_macros.h"
#include "tests/core/contract/replay_fixture.h"

namespace graphlease::test {
namespace {

using FailingBodies = SessionTest;
using Launches = SessionTest;
using Fallback = SessionTest;

absl::Status IncrementAndWait(Recorder& recorder, int* counter) {
  GL_RETURN_IF_ERROR(Increment(recorder, counter));
  return cudaStreamSynchronize(recorder.stream()) == cudaSuccess
             ? absl::OkStatus()
             : absl::InternalError("the wait failed");
}

absl::Status IncrementWithShape(Recorder& recorder, int* counter,
                                LaunchShape shape) {
  return recorder.Launch("shaped", DependentAddOneKernel, shape, counter, 1);
}

TEST_F(FailingBodies, ErrorsAndExceptionsComeBackAndTheNextCaptureWorks) {
  const auto body = [](Recorder& recorder, int* counter, int how) {
    GL_RETURN_IF_ERROR(IncrementThroughScratch(recorder, counter, 64));
    if (how == 0) throw std::runtime_error("thrown by the body");
    if (how == 1) throw 7;
    return absl::DataLossError("returned by the body");
  };
  for (const int eager_calls : {0, 1000}) {
    Reopen({.eager_calls = eager_calls});
    for (int i = 0; i < 20; ++i) {
      EXPECT_THAT(session_.Run(0, body, counter_.get(), 0).ToString(),
                  testing::HasSubstr("thrown by the body"));
      EXPECT_FALSE(session_.Run(0, body, counter_.get(), 1).ok());
      EXPECT_TRUE(FailsWith(session_.Run(0, body, counter_.get(), 2),
                            absl::StatusCode::kDataLoss, {"returned by"}));
    }
    EXPECT_EQ(CaptureStatusOf(stream()), cudaStreamCaptureStatusNone);
    EXPECT_EQ(session_.stats().cached_graphs, 0);
    EXPECT_OK(session_.Capture(0, FillWith, counter_.get(), 1, -5));
    EXPECT_OK(session_.Replay(0));
    EXPECT_EQ(Count(), -5);
  }
}

TEST_F(FailingBodies, WorkQueuedBeforeTheFailureIsStillDrained) {
  Gate gate(stream());
  EXPECT_FALSE(session_
                   .RunEagerly([&](Recorder& recorder) {
                     EXPECT_OK(Increment(recorder, counter_.get()));
                     return absl::DataLossError("halfway");
                   })
                   .ok());
  ExpectWaitsFor(gate, [&] { EXPECT_OK(lease_.Release()); });
  EXPECT_EQ(counter_[0], 1);
}

TEST_F(FailingBodies, ANullFunctionIsRefused) {
  absl::Status (*body)(Recorder&) = nullptr;
  EXPECT_TRUE(FailsWith(session_.Run(0, body), kBadArgument));
}

TEST_F(FailingBodies, AnEmptyCaptureIsReported) {
  const auto nothing = [](Recorder&) {};
  EXPECT_TRUE(
      FailsWith(session_.Capture(0, nothing), kBadArgument, {"decoder"}));
}

TEST_F(Launches, ABadShapeNamesTheKernelAndLeavesTheSessionUsable) {
  const LaunchShape shapes[] = {
      {.grid = 0, .block = 1},
      {.grid = 1, .block = 2048},
      {.grid = 1, .block = 1, .shared_bytes = 1 << 20}};
  for (const LaunchShape& shape : shapes) {
    EXPECT_TRUE(
        FailsWith(session_.Run(0, IncrementWithShape, counter_.get(), shape),
                  kBadArgument, {"shaped"}));
    EXPECT_TRUE(FailsWith(
        session_.Capture(1, IncrementWithShape, counter_.get(), shape),
        kBadArgument, {"shaped"}));
  }
  EXPECT_OK(session_.Run(0, IncrementWithShape, counter_.get(), kShape));
  EXPECT_EQ(Count(), 1);
}

TEST_F(Launches, AFailureThatTheBodyIgnoresStillFailsIt) {
  const auto checked = [](Recorder& recorder, int* counter) {
    IncrementWithShape(recorder, counter, {.grid = 1, .block = 2048})
        .IgnoreError();
  };
  const auto raw = [](Recorder& recorder, int* counter) {
    int n = 1;
    void* arguments[] = {static_cast<void*>(&counter), &n};
    cudaLaunchKernel(reinterpret_cast<void*>(AddOneKernel), 1, 2048, arguments,
                     0, recorder.stream());
  };
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_FALSE(session_.Run(0, checked, counter_.get()).ok());
    EXPECT_FALSE(session_.Run(1, raw, counter_.get()).ok());
  }
}

TEST_F(Launches, TheSharedMemoryLimitIsRaisedAndNeverLowered) {
  for (int i = 0; i < kCalls; ++i) {
    for (const size_t kibibytes : {90, 60}) {
      EXPECT_OK(session_.Run(
          kibibytes, IncrementWithShape, counter_.get(),
          LaunchShape{.grid = 1, .block = 1, .shared_bytes = kibibytes << 10}));
    }
  }
  EXPECT_EQ(Count(), 2 * kCalls);
}

TEST_F(Launches, AChainWithProgrammaticEdgesCanBePatched) {
  const auto chain = [](Recorder& recorder, InOut<int> x) {
    for (int i = 0; i < 10; ++i) {
      GL_RETURN_IF_ERROR(recorder.Launch(
          "link", DependentAddOneKernel,
          {.grid = 1, .block = 1, .waits_on_predecessor = true}, x, 1));
    }
    return absl::OkStatus();
  };
  const DeviceBuffer x({0, 0});
  for (int i = 0; i < 6; ++i) {
    EXPECT_OK(session_.Run(0, chain, InOut(x.get() + i % 2, 1)));
  }
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(x.Read(), Ints({30, 30}));
  EXPECT_EQ(session_.stats().replays, 4);
}

TEST_F(Fallback, ABodyThatCannotBeCapturedRunsEagerlyAndBacksOff) {
  for (int i = 0; i < 100; ++i) {
    ASSERT_OK(session_.Run(0, IncrementAndWait, counter_.get()));
  }
  EXPECT_EQ(Count(), 100);
  const SessionStats stats = session_.stats();
  EXPECT_EQ(stats.eager_runs, 100);
  EXPECT_GT(stats.fallbacks, 1);
  EXPECT_LT(stats.fallbacks, 20);
  EXPECT_EQ(
      stats.eager_reasons.backing_off,
      stats.eager_runs - stats.fallbacks - stats.eager_reasons.warming_up);
  EXPECT_NE(stats.last_fallback_reason, "");
}

TEST_F(Fallback, CanBeMadeAnErrorThatOutranksTheBodys) {
  Reopen({.eager_calls = 0, .require_capture = true});
  for (const absl::Status& status :
       {session_.Run(0, IncrementAndWait, counter_.get()),
        session_.Capture(0, IncrementAndWait, counter_.get())}) {
    EXPECT_THAT(status.ToString(), testing::HasSubstr("decoder"));
    EXPECT_NE(status.message(), "the wait failed");
  }
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter_[0], 0);
}

TEST_F(Fallback, ARecordingBrokenFromOutsideIsTriedAgain) {
  Reopen({.eager_calls = 0});
  bool interfere = true;
  const Frozen body([&](Recorder& recorder) {
    GL_RETURN_IF_ERROR(Increment(recorder, counter_.get()));
    if (std::exchange(interfere, false)) {
      OnThreads(1, [](int) { UNGUARDED(cudaDeviceSynchronize)(); });
    }
    return Increment(recorder, counter_.get());
  });
  for (int call = 1; call <= 20; ++call) {
    EXPECT_OK(session_.Run(0, body));
    EXPECT_EQ(Count(), 2 * call);
  }
  EXPECT_EQ(session_.stats().fallbacks, 1);
  EXPECT_EQ(session_.stats().captures, 1);
}

TEST_F(Fallback, AnUnjoinedForkLeavesNoStreamCapturing) {
  const auto side = MakeStream();
  const auto event = MakeEvent();
  const Frozen body([&](Recorder& recorder) {
    cudaEventRecord(event.get(), recorder.stream());
    cudaStreamWaitEvent(side.get(), event.get());
    LaunchOn(side.get(), AddOneKernel, counter_.get(), 1);
  });
  for (int i = 0; i < kCalls; ++i) EXPECT_OK(session_.Run(0, body));
  EXPECT_CUDA_OK(cudaStreamSynchronize(side.get()));
  EXPECT_EQ(counter_[0], kCalls);
  EXPECT_GT(session_.stats().replays, 0);
}

TEST_F(Fallback, LazySetUpNeedsNoWarmUpByHand) {
  std::unique_ptr<DeviceBuffer> step;
  const Frozen body([&](Recorder& recorder) {
    if (step == nullptr) step = std::make_unique<DeviceBuffer>(Ints{5});
    return recorder.Launch("add", AddKernel, kShape, step->get(),
                           counter_.get(), counter_.get(), 1);
  });
  for (int i = 0; i < kCalls; ++i) EXPECT_OK(session_.Run(0, body));
  EXPECT_EQ(Count(), 5 * kCalls);
  EXPECT_EQ(session_.stats().replays, kCalls - 2);
}

}  // namespace
}  // namespace graphlease::test
