// Each host allocation and each CUDA call fails in turn, and nothing is left.

#include <stdexcept>
#include <string>
#include <utility>

#include "src/base/status_macros.h"
#include "tests/core/contract/fixtures.h"
#include "tests/core/sim/simulator.h"
#include "tests/support/heap.h"

namespace graphlease::test {
namespace {

// Each body adds one to the counter, and touches it only in its last launch.
using Body = absl::Status (*)(Recorder&, In<int> one, InOut<int> counter);

absl::Status AddTo(Recorder& recorder, InOut<int> counter, const int* step) {
  return recorder.Launch("add", AddKernel, {}, counter, step, counter, 1);
}

absl::Status Staged(Recorder& recorder, In<int> one, InOut<int> counter) {
  GL_ASSIGN_OR_RETURN(const int* step, recorder.Stage(one));
  return AddTo(recorder, counter, step);
}

absl::Status Branched(Recorder& recorder, In<int> one, InOut<int> counter) {
  GL_ASSIGN_OR_RETURN(int* step, recorder.Scratch<int>(1));
  GL_RETURN_IF_ERROR(recorder.Launch("clear", FillKernel, {}, step, 1, -2));
  const auto add = [step](Recorder& r) {
    return r.Launch("step", AddOneKernel, {}, step, 1);
  };
  const auto nothing = [](Recorder&) {};
  GL_RETURN_IF_ERROR(recorder.Parallel(
      nothing, [&](Recorder& r) { return r.While(one, 2, add); }));
  GL_RETURN_IF_ERROR(recorder.If(one, add, nothing));
  return AddTo(recorder, counter, step);
}

absl::Status Segmented(Recorder& recorder, In<int> one, InOut<int> counter) {
  GL_ASSIGN_OR_RETURN(int* step, recorder.Scratch<int>(1));
  GL_RETURN_IF_ERROR(recorder.Launch("clear", FillKernel, {}, step, 1, 0));
  GL_RETURN_IF_ERROR(recorder.Eager(
      [](cudaStream_t stream, const int* from, int* to) {
        LaunchOn(stream, ScaleKernel, from, to, 1, 1);
      },
      one, step));
  return AddTo(recorder, counter, step);
}

// The simulator keeps blocks of its own from the first time.
void LoadAnyLibrary() {
  cudaLibrary_t library = nullptr;
  EXPECT_CUDA_OK(cudaLibraryLoadData(&library, "", nullptr, nullptr, 0, nullptr,
                                     nullptr, 0));
}

enum class Victim : uint8_t { kAllocation, kCudaCall };

class EachFailure : public CudaTest,
                    public testing::WithParamInterface<Victim> {
 protected:
  EachFailure() { LoadAnyLibrary(); }

  template <typename Scenario>
  void InTurn(const Scenario& scenario) {
    const sim::Resources before = sim::LiveResources();
    for (int64_t turn = 0;; ++turn) {
      skip_ = turn;
      failed_ = false;
      size_t blocks_left = 0;
      {
        const BlockTracker tracker;
        scenario();
        EXPECT_EQ(sim::PendingWork(), 0) << "the teardown did not drain";
        sim::FinishWork();
        EXPECT_OK(Shutdown());
        blocks_left = tracker.live_blocks();
      }
      EXPECT_EQ(blocks_left, 0);
      EXPECT_EQ(sim::LiveResources(), before);
      EXPECT_CUDA_OK(cudaGetLastError());
      ASSERT_FALSE(HasFailure()) << "in turn " << turn << " " << failed_call_;
      if (failed_) continue;
      EXPECT_GT(turn, 5);
      return;
    }
  }

  // Only calls made through this count, so that the test's own never fail.
  template <typename Call>
  absl::Status Exposed(const Call& call) {
    if (failed_) return call();
    const int64_t calls_before = sim::CallCount();
    if (GetParam() == Victim::kAllocation) {
      FailAllocation(skip_);
    } else {
      sim::FailCall("", cudaErrorUnknown, skip_);
    }
    absl::Status status = call();
    if (GetParam() == Victim::kAllocation) {
      skip_ = StopFailingAllocations();
    } else {
      skip_ -= sim::CallCount() - calls_before;
      failed_call_ = sim::ClearFailures().c_str();
    }
    failed_ = skip_ < 0;
    if (!failed_) {
      EXPECT_OK(status);
    }
    return status;
  }

  // Only one thing fails, so whatever fails must work the second time.
  template <typename Call>
  void WithOneRetry(const Call& call) {
    if (Exposed(call).ok()) return;
    EXPECT_OK(call());
  }

  template <typename Handle>
  void End(Handle& handle) {
    EXPECT_OK(Exposed([&] {
      handle = Handle();
      return absl::OkStatus();
    }));
  }

  absl::Status Run(Session& session, Body body, int call) {
    return session.Run(0, body, In(&ones_[call % 2], 1),
                       InOut(&counters_[call % 2], 1));
  }

  // Eager, recorded and patched; then the destructors, with work in flight.
  void UseAndEnd(Body body, const SessionOptions& options) {
    StreamLease lease;
    Session session;
    WithOneRetry([&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(lease, StreamLease::Create());
      GL_ASSIGN_OR_RETURN(session, Session::Create(lease.token(), options));
      return absl::OkStatus();
    });
    for (int call = 0; call < 3; ++call) {
      int& counter = counters_[call % 2];
      counter = 0;
      if (!Exposed([&] { return Run(session, body, call); }).ok()) {
        EXPECT_EQ(sim::LiveResources().open_captures, 0);
        EXPECT_OK(session.Synchronize());
        EXPECT_EQ(sim::PendingWork(), 0) << "failed work escaped the drain";
        EXPECT_LE(std::exchange(counter, 0), 1) << "a failed call ran twice";
        EXPECT_OK(Run(session, body, call));
      }
      WithOneRetry([&] { return session.Synchronize(); });
      EXPECT_EQ(counter, 1);
    }
    EXPECT_OK(Run(session, body, 0));
    End(session);
    End(lease);
    EXPECT_EQ(counters_[0], 2);
  }

  PinnedBuffer ones_{{1, 1}};
  PinnedBuffer counters_{{0, 0}};
  // Has room, so that assigning to it allocates nothing.
  std::string failed_call_ = std::string(64, ' ');

 private:
  int64_t skip_ = 0;
  bool failed_ = false;
};

TEST_P(EachFailure, WithStaging) {
  InTurn([&] { UseAndEnd(Staged, {.record_privately = true}); });
}

TEST_P(EachFailure, WithBranchesConditionsAndLoops) {
  InTurn([&] { UseAndEnd(Branched, {}); });
}

TEST_P(EachFailure, WithAnEagerStep) {
  InTurn([&] { UseAndEnd(Segmented, {}); });
}

TEST_P(EachFailure, UnderValidation) {
  InTurn([&] { UseAndEnd(Staged, {.validate = true}); });
}

TEST_P(EachFailure, InTheCallersCapture) {
  InTurn([&] {
    StreamLease lease = Borrow(stream());
    Session session = Open(lease);
    cudaGraph_t graph = nullptr;
    for (int attempt = 0; graph == nullptr && attempt < 2; ++attempt) {
      EXPECT_CUDA_OK(
          cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal));
      if (Exposed([&] { return Run(session, Branched, 0); }).ok()) {
        EXPECT_CUDA_OK(cudaStreamEndCapture(stream(), &graph));
      } else {
        DiscardCapture(stream());
      }
    }
    End(lease);
    counters_[0] = 0;
    EXPECT_CUDA_OK(cudaGraphLaunch(Instantiate(graph).get(), stream()));
    EXPECT_CUDA_OK(cudaGraphDestroy(graph));
    EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
    EXPECT_EQ(counters_[0], 1);
  });
}

TEST_P(EachFailure, WhileGraphsAreUpdatedEvictedAndTrimmed) {
  InTurn([&] {
    StreamLease lease;
    Arena arena;
    Session session;
    WithOneRetry([&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(lease, StreamLease::Borrow(stream()));
      GL_ASSIGN_OR_RETURN(arena, Arena::Create(lease.token()));
      GL_ASSIGN_OR_RETURN(
          session, Session::Create(lease.token(), {.eager_calls = 0,
                                                   .max_cached_graphs = 2,
                                                   .arena = &arena}));
      return absl::OkStatus();
    });
    for (const auto& [key, value] : {std::pair{0, 1}, {0, 2}, {0, 1}, {1, 3}}) {
      WithOneRetry(
          [&] { return session.Run(key, FillWith, counter_.get(), 1, value); });
      EXPECT_OK(session.Synchronize());
      EXPECT_EQ(counter_[0], value);
    }
    WithOneRetry([&] {
      return session.Capture(2, IncrementThroughScratch, counter_.get(), 8);
    });
    WithOneRetry([&] { return session.Replay(2); });
    WithOneRetry([&] { return session.Evict(2); });
    WithOneRetry([&] { return arena.Trim(); });
    End(arena);
    WithOneRetry([&] { return lease.Release(); });
    EXPECT_EQ(counter_[0], 4);
  });
}

// The report may be lost, but no later call may reach the dead stream, which
// the simulator would show.
TEST_P(EachFailure, WhileALeasedStreamIsDestroyed) {
  const ViolationHandler earlier = SetViolationHandler([](const Violation&) {});
  for (const bool from_the_body : {false, true}) {
    InTurn([&] {
      cudaStream_t doomed = MakeStream().release();
      StreamLease lease = Borrow(doomed);
      Session session = Open(lease);
      EXPECT_OK(Run(session, Staged, 0));
      const auto destroy = [&] {
        cudaStreamDestroy(std::exchange(doomed, nullptr));
      };
      Exposed([&] {
        if (from_the_body) {
          session.RunEagerly([&](Recorder&) { destroy(); }).IgnoreError();
        }
        if (doomed != nullptr) destroy();
        return absl::OkStatus();
      }).IgnoreError();
      // The test's own destroy may be the call that failed.
      if (failed_call_ == "cudaStreamDestroy") cudaGetLastError();
      EXPECT_TRUE(FailsWith(Run(session, Staged, 0), kMisuse, {"destroyed"}));
      EXPECT_OK(lease.Release());
    });
  }
  SetViolationHandler(earlier);
}

INSTANTIATE_TEST_SUITE_P(
    , EachFailure, testing::Values(Victim::kAllocation, Victim::kCudaCall),
    [](const testing::TestParamInfo<Victim>& victim) {
      return victim.param == Victim::kAllocation ? "Allocation" : "CudaCall";
    });

using HostMemory = SessionTest;

TEST_F(HostMemory, ShutdownLeavesNoBlockAndMayBeFollowedByNewUse) {
  EXPECT_OK(lease_.Release());
  EXPECT_OK(Shutdown());
  const PinnedBuffer one({1});
  LoadAnyLibrary();
  const BlockTracker tracker;
  for (int round = 0; round < 2; ++round) {
    {
      ASSERT_OK_AND_ASSIGN(const StreamLease lease, StreamLease::Create());
      Session session = Open(lease, {.validate = true});
      const auto run = [&] {
        EXPECT_OK(session.Run(0, Branched, In(one.get(), 1),
                              InOut(counter_.get(), 1)));
      };
      for (int i = 0; i < kCalls; ++i) run();
      CaptureGraph(lease.stream(), run);
    }
    sim::FinishWork();
    EXPECT_GT(tracker.live_blocks(), 0) << "there was nothing to shut down";
    EXPECT_OK(Shutdown());
    EXPECT_EQ(tracker.live_blocks(), 0);
  }
  EXPECT_EQ(counter_[0], 2 * kCalls);
}

TEST_F(HostMemory, AHundredFailedRecordingsLeaveItLevel) {
  const auto body = [](Recorder& recorder, int* counter, Scalar<int> /*call*/,
                       bool throws) {
    GL_RETURN_IF_ERROR(IncrementThroughScratch(recorder, counter, 64));
    if (throws) throw std::runtime_error("thrown halfway");
    return absl::DataLossError("returned halfway");
  };
  Reopen({.eager_calls = 0});
  const auto fail = [&](int call) {
    EXPECT_THAT(
        session_.Run(0, body, counter_.get(), Scalar(call), call % 2 == 0)
            .ToString(),
        testing::HasSubstr("halfway"));
  };
  fail(0);
  const sim::Resources baseline = sim::LiveResources();
  const BlockTracker tracker;
  for (int call = 0; call < 100; ++call) fail(call);
  EXPECT_EQ(tracker.live_blocks(), 0);
  EXPECT_EQ(sim::LiveResources(), baseline);
}

using FailedPatch = SessionTest;

TEST_F(FailedPatch, LeavesAGraphThatIsRefusedWithItsCauseUntilRecorded) {
  const auto body = [](Recorder& r, int* y, Scalar<int> value) {
    return r.Launch("fill", FillKernel, {}, y, 1, value);
  };
  const auto run = [&](int value) {
    EXPECT_OK(session_.Run(0, body, counter_.get(), Scalar(value)));
    EXPECT_EQ(Count(), value);
  };
  EXPECT_OK(session_.Capture(0, body, counter_.get(), Scalar(1)));
  sim::FailCall("cudaGraphExecKernelNodeSetParams", cudaErrorUnknown);
  sim::FailCall("cudaStreamBeginCapture", cudaErrorUnknown);
  run(2);
  EXPECT_TRUE(FailsWith(session_.Replay(0), kMisuse,
                        {"could not be patched", "cudaErrorUnknown"}));
  run(3);
  counter_[0] = 0;
  EXPECT_OK(session_.Replay(0));
  EXPECT_EQ(Count(), 3);
}

}  // namespace
}  // namespace graphlease::test
