// The core when CUDA fails under it.

#include <functional>
#include <string>

#include "src/base/status_macros.h"
#include "tests/core/contract/fixtures.h"
#include "tests/core/sim/simulator.h"

namespace graphlease::test {
namespace {

// Adds one to `counter` in its last step, so a failed call adds nothing.
absl::Status StagedIncrement(Recorder& recorder, In<int> one, Scalar<int> scale,
                             InOut<int> counter, int /*variant*/) {
  GL_ASSIGN_OR_RETURN(int* step, recorder.Scratch<int>(1));
  GL_ASSIGN_OR_RETURN(const int* staged, recorder.Stage(one));
  GL_RETURN_IF_ERROR(
      recorder.Launch("step", ScaleKernel, kShape, staged, step, 1, scale));
  return recorder.Launch("add", AddKernel, kShape, counter, step, counter, 1);
}

class InjectedFailures : public CudaTest {
 protected:
  ~InjectedFailures() override {
    sim::ClearFailures();
    sim::SetMemoryLimit(sim::kDeviceBytes);
  }

  // Repeats `scenario`, failing its first CUDA call, then its second, and so
  // on. None of them may leak or leave an error behind.
  void FailEachCallOf(const std::function<void()>& scenario) {
    const sim::Resources before = sim::LiveResources();
    for (const auto error : {cudaErrorMemoryAllocation, cudaErrorUnknown}) {
      for (int call = 0;; ++call) {
        sim::FailCall("", error, call);
        scenario();
        EXPECT_OK(Shutdown());
        const std::string failed = sim::ClearFailures();
        sim::FinishWork();
        EXPECT_EQ(sim::LiveResources(), before);
        EXPECT_CUDA_OK(cudaGetLastError());
        ASSERT_FALSE(HasFailure()) << "when call " << call << ", " << failed
                                   << ", gave " << cudaGetErrorName(error);
        if (!failed.empty()) continue;
        EXPECT_GT(call, 10);
        break;
      }
    }
  }

  // Only one call fails, so whatever fails must work the second time.
  static void WithOneRetry(const std::function<absl::Status()>& step) {
    if (step().ok()) return;
    EXPECT_OK(step());
  }

  void UseAndTearDown(bool owned_stream) {
    StreamLease lease;
    Arena arena;
    Session session;
    WithOneRetry([&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(lease, owned_stream ? StreamLease::Create()
                                              : StreamLease::Borrow(stream()));
      GL_ASSIGN_OR_RETURN(arena, Arena::Create(lease.token()));
      GL_ASSIGN_OR_RETURN(
          session,
          Session::Create(lease.token(),
                          {.record_privately = owned_stream, .arena = &arena}));
      return absl::OkStatus();
    });
    // Eager, recorded, patched, updated, and recorded as a second variant.
    int call = 0;
    for (const int variant : {0, 0, 0, 1, 1, 0}) {
      int& counter = counters_[call % 2];
      counter = 0;
      const auto run = [&] {
        return session.Run(0, StagedIncrement, In(&ones_[call % 2], 1),
                           Scalar(call + 1), InOut(&counter, 1), variant);
      };
      if (!run().ok()) {
        sim::FinishWork();
        EXPECT_LE(counter, call + 1) << "a failed call ran twice";
        counter = 0;
        EXPECT_OK(run());
      }
      WithOneRetry([&] { return session.Synchronize(); });
      EXPECT_EQ(counter, ++call);
      EXPECT_EQ(sim::LiveResources().open_captures, 0);
    }
    WithOneRetry([&] { return session.Evict(0); });
    WithOneRetry([&] { return arena.Trim(); });
    WithOneRetry([&] {
      return session.Capture(1, IncrementThroughScratch, counter_.get(), 64);
    });
    WithOneRetry([&] { return session.Replay(1); });
    WithOneRetry([&] { return lease.Release(); });
    EXPECT_EQ(sim::PendingWork(), 0);
  }

  PinnedBuffer ones_{{1, 1}};
  PinnedBuffer counters_{{0, 0}};
};

TEST_F(InjectedFailures, AnyCallMayFailOnABorrowedStream) {
  FailEachCallOf([this] { UseAndTearDown(/*owned_stream=*/false); });
}

TEST_F(InjectedFailures, AnyCallMayFailOnAnOwnedStreamThatRecordsPrivately) {
  FailEachCallOf([this] { UseAndTearDown(/*owned_stream=*/true); });
}

TEST_F(InjectedFailures, AGraphThatCannotBeInstantiatedRunsEagerly) {
  const StreamLease lease = Borrow(stream());
  Session session = Open(lease, {.eager_calls = 0});
  sim::FailCall("cudaGraphInstantiate", cudaErrorMemoryAllocation);
  EXPECT_OK(session.Run(0, Increment, counter_.get()));
  EXPECT_OK(session.Synchronize());
  EXPECT_EQ(counter_[0], 1);
  EXPECT_THAT(session.stats().last_fallback_reason,
              testing::HasSubstr("cudaGraphInstantiate"));
}

TEST_F(InjectedFailures, AFullDeviceIsExhaustionAndSmallerCallsStillWork) {
  const StreamLease lease = Borrow(stream());
  Session session = Open(lease);
  sim::SetMemoryLimit(2 * sim::kGranuleBytes);
  EXPECT_TRUE(FailsWith(session.Run(0, IncrementThroughScratch, counter_.get(),
                                    sim::kGranuleBytes),
                        kExhausted));
  EXPECT_OK(session.Run(1, IncrementThroughScratch, counter_.get(), 64));
  EXPECT_OK(session.Synchronize());
  EXPECT_EQ(counter_[0], 1);
}

TEST(FirstUseDeathTest, NothingCallsCudaBeforeItAndNoDriverIsAClearError) {
  const auto child = [] {
    EXPECT_OK(Shutdown());
    EXPECT_EQ(ViolationCount(), 0);
    EXPECT_EQ(sim::CallCount(), 0);
    sim::SetDriverError(cudaErrorInsufficientDriver);
    EXPECT_TRUE(FailsWith(StreamLease::Create(), absl::StatusCode::kUnavailable,
                          {"driver"}));
    EXPECT_CUDA_OK(cudaGetLastError());
    ExitWithTestResult();
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

TEST(FirstUseDeathTest, GlobalsOlderThanTheDriverEndWithoutCallingIt) {
  const auto child = [] {
    static StreamLease lease;
    static Session session;
    PrepareBackend();
    static const auto* const counter = new PinnedBuffer({0});
    ASSERT_OK_AND_ASSIGN(lease, StreamLease::Create());
    session = Open(lease);
    for (int i = 0; i < kCalls; ++i) {
      EXPECT_OK(session.Run(0, IncrementThroughScratch, counter->get(), 64));
    }
    sim::SetFaultHandler(nullptr);
    ExitWithTestResult();
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace graphlease::test
