// SessionOptions::record_in_green_context.

#include <cuda_runtime_api.h>

#include <thread>

#include "graphlease/graphlease.h"
#include "gtest/gtest.h"
#include "src/base/status_macros.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

class GreenContextTest : public SessionTest {
 protected:
  GreenContextTest() {
    Reopen({.record_in_green_context = true, .trust_bodies = true});
  }
};

TEST_F(GreenContextTest, AnotherThreadMayWaitForTheDeviceDuringARecording) {
  const auto body = [](Recorder& r, const int* flag, int* counter) {
    const auto add = [&](Recorder& b) {
      std::thread([] { EXPECT_CUDA_OK(cudaDeviceSynchronize()); }).join();
      return Increment(b, counter);
    };
    GL_RETURN_IF_ERROR(r.Parallel(add));
    return r.If(flag, add);
  };
  const DeviceBuffer flag({1});
  for (int call = 0; call < kCalls; ++call) {
    EXPECT_OK(session_.Run(0, body, flag.get(), counter_.get()));
  }
  EXPECT_EQ(Count(), 2 * kCalls);
  EXPECT_EQ(session_.stats().last_fallback_reason, "");
  EXPECT_EQ(session_.stats().replays, kCalls - 2);
}

TEST_F(GreenContextTest, ItsGraphsArePatchedAndUpdated) {
  const auto body = [](Recorder& r, Out<int> y, int value) {
    return r.Launch("fill", FillKernel, kShape, y, 1, value);
  };
  const PinnedBuffer y(Ints(6));
  for (int call = 0; call < 6; ++call) {
    EXPECT_OK(session_.Run(0, body, Out(y.get() + call, 1), call < 4 ? 1 : 2));
  }
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(y.Read(), Ints({1, 1, 1, 1, 2, 2}));
  EXPECT_EQ(session_.stats().captures, 1);
  EXPECT_EQ(session_.stats().updates, 1);
  EXPECT_EQ(session_.stats().patches, 3);
}

TEST_F(GreenContextTest, ItsStagedScalarsArePatched) {
  const auto body = [](Recorder& r, Scalar<int> x, int* y) {
    GL_ASSIGN_OR_RETURN(const int* const staged, r.Stage(x));
    return r.Launch("copy", ScaleKernel, kShape, staged, y, 1, 1);
  };
  for (int call = 0; call < kCalls; ++call) {
    EXPECT_OK(session_.Run(0, body, Scalar(call), counter_.get()));
    EXPECT_EQ(Count(), call);
  }
  EXPECT_EQ(session_.stats().replays, kCalls - 2);
}

TEST_F(GreenContextTest, ItsStreamsHaveTheLeasedStreamsPriority) {
  cudaStream_t urgent = nullptr;
  ASSERT_CUDA_OK(
      cudaStreamCreateWithPriority(&urgent, cudaStreamNonBlocking, -2));
  {
    const StreamLease lease = Borrow(urgent);
    Session session = Open(lease, {.record_in_green_context = true});
    const auto body = [](Recorder& r, int* counter) {
      return r.Parallel([&](Recorder& b) {
        int priority = 0;
        EXPECT_CUDA_OK(cudaStreamGetPriority(b.stream(), &priority));
        EXPECT_EQ(priority, -2);
        return Increment(b, counter);
      });
    };
    for (int call = 0; call < kCalls; ++call) {
      EXPECT_OK(session.Run(0, body, counter_.get()));
    }
    EXPECT_EQ(session.stats().captures, 1);
  }
  EXPECT_CUDA_OK(cudaStreamDestroy(urgent));
}

}  // namespace
}  // namespace graphlease::test
