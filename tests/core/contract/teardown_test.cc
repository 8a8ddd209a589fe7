// Every order in which things can end, the process and the context included.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "tests/core/contract/backend/sanitizer.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ExitedWithCode;
using testing::HasSubstr;

using Teardown = SessionTest;
using TeardownDeathTest = SessionTest;
using TeardownThatFaultsDeathTest = SessionTest;

TEST_F(Teardown, AnyOrderIsSafeWithReplaysInFlight) {
  // Arena, lease, session, and the queue: the stream.
  std::string order = "alqs";
  do {
    SCOPED_TRACE(order);
    auto queue = MakeStream();
    StreamLease lease = Borrow(queue.get());
    Arena arena = OpenArena(lease);
    Session session = Open(lease, {.arena = &arena});
    counter_[0] = 0;
    ASSERT_OK(session.Capture(0, IncrementThroughScratch, counter_.get(), 64));
    Gate gate(queue.get());
    for (int i = 0; i < 3; ++i) EXPECT_OK(session.Replay(0));
    ExpectWaitsFor(gate, [&] {
      for (const char step : order) {
        if (step == 'a') arena = Arena();
        if (step == 'l') lease = StreamLease();
        if (step == 'q') queue.reset();
        if (step == 's') session = Session();
      }
    });
    EXPECT_EQ(counter_[0], 3);
    EXPECT_EQ(TakeViolations().size(),
              order.find('q') < order.find('l') ? 1 : 0);
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Teardown, DestroyingALeasedStreamDrainsItAndNamesEveryHolder) {
  const StreamLease second = Borrow(stream(), {.name = "second"});
  ASSERT_OK_AND_ASSIGN(const Arena arena,
                       Arena::Create(second.token(), {.name = "pool"}));
  WarmUp();
  cudaStream_t handle = stream();
  const int64_t count_before = ViolationCount();
  Gate gate(stream());
  EXPECT_OK(session_.Replay(0));
  ExpectWaitsFor(gate, [&] { stream_.reset(); });
  EXPECT_EQ(counter_[0], 1);
  EXPECT_EQ(ViolationCount(), count_before + 1);

  const std::vector<Violation> violations = TakeViolations();
  ASSERT_EQ(violations.size(), 1);
  EXPECT_EQ(violations[0].stream, handle);
  for (const char* name : {"engine", "second", "decoder", "pool"}) {
    EXPECT_THAT(violations[0].holders, Contains(HasSubstr(name)));
  }
  EXPECT_THAT(violations[0].message,
              AllOf(HasSubstr("decoder"), HasSubstr("teardown_test.cc"),
                    HasSubstr("Release")));
  EXPECT_TRUE(FailsWith(session_.Replay(0), kMisuse, {"engine"}));
  EXPECT_FALSE(second.token().valid());
  EXPECT_OK(lease_.Release());
}

TEST_F(Teardown, AnOwnerThatDestroysItsStreamBeforeItsMembersIsDrained) {
  struct Owner {
    ~Owner() { EXPECT_CUDA_OK(cudaStreamDestroy(stream)); }

    cudaStream_t stream = MakeStream().release();
    StreamLease lease = Borrow(stream);
    Session session = Open(lease, {.name = "member"});
  };
  auto owner = std::make_unique<Owner>();
  EXPECT_OK(
      owner->session.Capture(0, IncrementThroughScratch, counter_.get(), 64));
  Gate gate(owner->stream);
  EXPECT_OK(owner->session.Replay(0));
  ExpectWaitsFor(gate, [&] { owner.reset(); });
  EXPECT_EQ(counter_[0], 1);
  const std::vector<Violation> violations = TakeViolations();
  ASSERT_EQ(violations.size(), 1);
  EXPECT_THAT(violations[0].message, HasSubstr("session 'member'"));
}

TEST_F(Teardown, WhatABodyEndsIsEndedAfterItsWork) {
  for (const int eager_calls : {1, 0}) {
    std::string order = "alqs";
    do {
      SCOPED_TRACE(order);
      auto queue = MakeStream();
      StreamLease lease = Borrow(queue.get());
      Arena arena = OpenArena(lease);
      Session session =
          Open(lease, {.eager_calls = eager_calls, .arena = &arena});
      counter_[0] = 0;
      const Frozen body([&](Recorder& recorder) {
        for (const char step : order) {
          if (step == 'a') arena = Arena();
          if (step == 'l') lease = StreamLease();
          if (step == 'q') queue.reset();
          if (step == 's') session = Session();
        }
        return IncrementThroughScratch(recorder, counter_.get(), 64);
      });
      EXPECT_OK(session.Run(0, body));
      EXPECT_EQ(counter_[0], 1);
      EXPECT_EQ(TakeViolations().size(),
                order.find('q') < order.find('l') ? 1 : 0);
    } while (std::ranges::next_permutation(order).found);
  }
}

TEST_F(Teardown, ACachedGraphMayOwnTheLastHandleOfAnotherSession) {
  auto other = std::make_shared<Session>(Open(lease_));
  EXPECT_OK(other->Run(0, Increment, counter_.get()));
  const auto body = [](Recorder& recorder, int* counter,
                       const std::shared_ptr<Session>& /*owned*/) {
    return Increment(recorder, counter);
  };
  EXPECT_OK(session_.Capture(0, body, counter_.get(), other));
  const std::weak_ptr<Session> observer = std::exchange(other, nullptr);
  EXPECT_FALSE(observer.expired());
  EXPECT_OK(session_.Evict(0));
  EXPECT_TRUE(observer.expired());
  EXPECT_EQ(counter_[0], 1);
}

TEST_F(Teardown, GraphsCloseWhileTheirArenaIsStillMapped) {
  const Arena arena = OpenArena(lease_);
  Reopen({.arena = &arena});
  const auto body = [](Recorder& recorder, int* counter,
                       const std::shared_ptr<void>& /*ends_with_the_graph*/) {
    return IncrementThroughScratch(recorder, counter, 64);
  };
  size_t mapped_at_that_time = 0;
  EXPECT_OK(session_.Capture(0, body, counter_.get(),
                             std::shared_ptr<void>(counter_.get(), [&](void*) {
                               mapped_at_that_time = arena.stats().mapped_bytes;
                             })));
  EXPECT_EQ(mapped_at_that_time, 0);
  EXPECT_OK(lease_.Release());
  EXPECT_GT(mapped_at_that_time, 0);
  EXPECT_EQ(arena.stats().mapped_bytes, 0);
}

TEST_F(Teardown, CallbacksThatThrowStopNeitherTheReleaseNorTheDestroy) {
  const auto fail = [](const auto&...) { throw std::runtime_error("thrown"); };
  StreamLease lease = Borrow(stream(), {.on_drained = fail});
  const ViolationHandler earlier = SetViolationHandler(fail);
  EXPECT_OK(session_.Run(0, Increment, counter_.get()));
  testing::internal::CaptureStderr();
  EXPECT_OK(lease.Release());
  stream_.reset();
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("on_drained"), HasSubstr("violation")));
  EXPECT_EQ(counter_[0], 1);
  SetViolationHandler(earlier);
}

TEST_F(Teardown, ADrainedCallbackMayDestroyTheStreamDuringAViolation) {
  cudaStream_t handle = stream_.release();
  const StreamLease lease = Borrow(handle, {.on_drained = [handle] {
                                     EXPECT_CUDA_OK(cudaStreamDestroy(handle));
                                   }});
  EXPECT_CUDA_OK(cudaStreamDestroy(handle));
  EXPECT_EQ(TakeViolations().size(), 1);
}

TEST_F(Teardown, NoPolicyStopsTheGuard) {
  const StreamLease refusing =
      Borrow(stream(), {.release_policy = ReleasePolicy::kRefuse});
  Session session = Open(refusing);
  EXPECT_OK(session.Run(0, Increment, counter_.get()));
  stream_.reset();
  EXPECT_EQ(counter_[0], 1);
  EXPECT_EQ(TakeViolations().size(), 1);
}

TEST_F(Teardown, TheDefaultHandlerWritesToStandardError) {
  const ViolationHandler handler = SetViolationHandler(nullptr);
  testing::internal::CaptureStderr();
  stream_.reset();
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("decoder"));
  EXPECT_FALSE(SetViolationHandler(handler));
}

TEST_F(Teardown, ACreatedStreamThatTheCallerDestroysIsNotDestroyedAgain) {
  ASSERT_OK_AND_ASSIGN(StreamLease lease, StreamLease::Create());
  EXPECT_CUDA_OK(cudaStreamDestroy(lease.stream()));
  EXPECT_EQ(TakeViolations().size(), 1);
  const auto heir = MakeStream();
  EXPECT_OK(lease.Release());
  EXPECT_CUDA_OK(cudaStreamSynchronize(heir.get()));
}

extern "C" cudaError_t UnguardedDestroy(cudaStream_t stream) __asm__(
    "__real_cudaStreamDestroy");

TEST_F(Teardown, ClosingAfterAnUnseenDestroyStillDrains) {
  EXPECT_OK(session_.Capture(0, IncrementThroughScratch, counter_.get(), 64));
  Gate gate(stream());
  EXPECT_OK(session_.Replay(0));
  const auto destroy = [&] {
    EXPECT_CUDA_OK(UnguardedDestroy(stream_.release()));
  };
  if (!UnderComputeSanitizer()) destroy();
  ExpectWaitsFor(gate, [&] {
    if (UnderComputeSanitizer()) destroy();
    EXPECT_OK(session_.Synchronize());
  });
  EXPECT_EQ(counter_[0], 1);
  EXPECT_OK(session_.Evict(0));
  EXPECT_OK(lease_.Release());
}

TEST_F(Teardown, ARecycledHandleIsNotMistakenForTheLeasedStream) {
  EXPECT_CUDA_OK(UnguardedDestroy(stream_.release()));
  const auto heir = MakeStream();
  EXPECT_TRUE(
      FailsWith(LeaseToken::Find(heir.get()), absl::StatusCode::kNotFound));
  StreamLease lease = Borrow(heir.get());
  Session session = Open(lease);
  EXPECT_OK(lease_.Release());
  EXPECT_OK(session.Run(0, Increment, counter_.get()));
  EXPECT_OK(lease.Release());
  EXPECT_EQ(counter_[0], 1);
  // Noticing the earlier destroy is allowed, and not promised.
  TakeViolations();
}

TEST_F(Teardown, SparesAnotherThreadsGlobalCapture) {
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session_.Run(0, IncrementThroughScratch, counter_.get(), 64));
    EXPECT_OK(session_.Run(1, Increment, counter_.get()));
  }
  const auto other = MakeStream();
  ASSERT_CUDA_OK(
      cudaStreamBeginCapture(other.get(), cudaStreamCaptureModeGlobal));
  OnThreads(1, [&](int) {
    EXPECT_OK(session_.Synchronize());
    EXPECT_OK(session_.Evict(1));
    EXPECT_OK(session_.Close());
    EXPECT_OK(lease_.Release());
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    EXPECT_CUDA_OK(cudaThreadExchangeStreamCaptureMode(&mode));
    EXPECT_EQ(mode, cudaStreamCaptureModeGlobal);
  });
  EXPECT_CUDA_OK(DiscardCapture(other.get()));
}

TEST_F(TeardownDeathTest, ExitDrainsLeasesInGlobals) {
  const auto child = [this] {
    static StreamLease lease = Borrow(stream());
    static Session session = Open(lease);
    const auto body = [](Recorder& recorder) {
      const auto report = [](void*) {
        usleep(20'000);
        std::fputs("the work finished\n", stderr);
      };
      cudaLaunchHostFunc(recorder.stream(), report, nullptr);
    };
    EXPECT_OK(session_.RunEagerly(body));
    EXPECT_OK(session.Run(0, IncrementThroughScratch, counter_.get(), 64));
    ExitWithTestResult();
  };
  EXPECT_EXIT(child(), ExitedWithCode(0), "the work finished");
}

TEST_F(TeardownThatFaultsDeathTest, AKernelFaultIsFatalButNothingHangs) {
  const auto child = [this] {
    const auto body = [](Recorder& recorder, int* flag) {
      return recorder.Launch("fault", FaultIfKernel, kShape, flag);
    };
    EXPECT_OK(session_.Capture(0, body, counter_.get()));
    counter_[0] = 1;
    EXPECT_OK(session_.Replay(0));
    EXPECT_TRUE(FailsWith(session_.Synchronize(), kFatal, {"decoder"}));
    EXPECT_TRUE(FailsWith(session_.Replay(0), kFatal));
    EXPECT_TRUE(FailsWith(session_.Run(1, Increment, counter_.get()), kFatal));
    EXPECT_TRUE(FailsWith(lease_.Release(), kFatal));
    session_ = Session();
    EXPECT_OK(Shutdown());
    ExitWithTestResult();
  };
  EXPECT_EXIT(child(), ExitedWithCode(0), "");
}

TEST_F(TeardownDeathTest, ClosingAfterTheContextIsGoneIsFatalButNothingHangs) {
  const auto child = [this] {
    for (int i = 0; i < kCalls; ++i) {
      EXPECT_OK(session_.Run(0, IncrementThroughScratch, counter_.get(), 64));
    }
    EXPECT_EQ(Count(), kCalls);
    EXPECT_CUDA_OK(cudaDeviceReset());
    // The new context has the old one's handle.
    EXPECT_CUDA_OK(cudaSetDevice(0));
    EXPECT_TRUE(FailsWith(session_.Close(), kFatal));
    EXPECT_TRUE(FailsWith(lease_.Release(), kFatal));
    const PinnedBuffer counter({0});
    ASSERT_OK_AND_ASSIGN(lease_, StreamLease::Create());
    Reopen({.record_privately = true});
    for (int i = 0; i < kCalls; ++i) {
      EXPECT_OK(session_.Run(0, IncrementThroughScratch, counter.get(), 64));
    }
    EXPECT_OK(lease_.Release());
    EXPECT_EQ(counter[0], kCalls);
    ExitWithTestResult();
  };
  EXPECT_EXIT(child(), ExitedWithCode(0), "");
}

TEST_F(Teardown, AForkedChildGetsAnErrorAndTheParentIsUnharmed) {
  WarmUp();
  std::fflush(nullptr);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    EXPECT_TRUE(FailsWith(session_.Replay(0), kMisuse, {"fork"}));
    EXPECT_TRUE(FailsWith(StreamLease::Create(), kMisuse, {"fork"}));
    session_ = Session();
    lease_ = StreamLease();
    std::fflush(nullptr);
    std::_Exit(HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_OK(session_.Replay(0));
  EXPECT_EQ(Count(), 1);
}

}  // namespace
}  // namespace graphlease::test
