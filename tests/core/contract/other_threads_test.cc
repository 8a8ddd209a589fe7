// While a session records, the calls of other threads succeed.

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <thread>
#include <vector>

#include "src/base/status_macros.h"
#include "tests/core/contract/replay_fixture.h"

namespace graphlease::test {
namespace {

class OtherThreads : public ReplayTest {
 protected:
  // Another thread makes `call` while each call of the body is under way.
  void RunBeside(const std::function<void()>& call,
                 const std::function<void(Recorder&)>& before = {}) {
    std::vector<std::jthread> threads;
    const Frozen body([&](Recorder& r) {
      GL_RETURN_IF_ERROR(Increment(r, y_.get()));
      if (before) before(r);
      std::atomic<bool> started = false;
      threads.emplace_back([&] {
        started = true;
        call();
      });
      while (!started) std::this_thread::yield();
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      return absl::OkStatus();
    });
    y_.Write({0});
    for (int i = 0; i < kCalls; ++i) {
      EXPECT_OK(session_.Run(0, body));
      bystanders_ += std::ssize(threads);
      threads.clear();
    }
    EXPECT_EQ(Read(y_), kCalls);
    EXPECT_EQ(session_.stats().replays, kCalls - 2);
  }

  int64_t bystanders_ = 0;
};
WITH_AND_WITHOUT_VALIDATION(OtherThreads);

TEST_P(OtherThreads, MayWaitForTheDevice) {
  RunBeside([] { EXPECT_CUDA_OK(cudaDeviceSynchronize()); });
}

TEST_P(OtherThreads, MayWaitForTheLeasedStream) {
  RunBeside([&] { EXPECT_CUDA_OK(cudaStreamSynchronize(stream())); });
}

TEST_P(OtherThreads, MayCopyBesideABlockingOrTheDefaultStream) {
  const auto blocking = MakeStream(cudaStreamDefault);
  const DeviceBuffer other({0});
  for (cudaStream_t leased : {blocking.get(), cudaStreamLegacy}) {
    UseStream(leased);
    RunBeside([&] {
      const int one = 1;
      EXPECT_CUDA_OK(
          cudaMemcpy(other.get(), &one, sizeof(one), cudaMemcpyHostToDevice));
    });
  }
}

TEST_P(OtherThreads, MayCopyBesideABlockingStreamThatTheBodyForks) {
  const auto side = MakeStream(cudaStreamDefault);
  const auto event = MakeEvent();
  const DeviceBuffer other({0});
  RunBeside([&] { EXPECT_CUDA_OK(cudaMemset(other.get(), 0, sizeof(int))); },
            [&](Recorder& r) {
              EXPECT_CUDA_OK(cudaEventRecord(event.get(), r.stream()));
              EXPECT_CUDA_OK(cudaStreamWaitEvent(side.get(), event.get()));
              EXPECT_CUDA_OK(cudaEventRecord(event.get(), side.get()));
              EXPECT_CUDA_OK(cudaStreamWaitEvent(r.stream(), event.get()));
            });
}

TEST_P(OtherThreads, MayRunASessionOnTheDefaultStreamBesideABlockingOne) {
  const auto blocking = MakeStream(cudaStreamDefault);
  UseStream(blocking.get());
  const StreamLease legacy = Borrow(cudaStreamLegacy);
  Session other = Open(legacy);
  RunBeside([&] { EXPECT_OK(other.Run(0, Increment, counter_.get())); });
  EXPECT_OK(other.Synchronize());
  EXPECT_EQ(counter_[0], bystanders_);
  EXPECT_OK(lease_.Release());
}

TEST_P(OtherThreads, MayLaunchOnTheLeasedStreamAndEachLaunchRunsOnce) {
  RunBeside([&] {
    EXPECT_CUDA_OK(LaunchOn(stream(), AddOneKernel, counter_.get(), 1));
  });
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter_[0], bystanders_);
}

TEST_P(OtherThreads, AreNotHeldForEverByABodyThatWaitsForThem) {
  const auto body = [](Recorder& r, int* y) {
    cudaStream_t stream = r.stream();
    OnThreads(2, [&](int) { LaunchOn(stream, AddOneKernel, y, 1); });
  };
  for (int i = 0; i < kManyCalls; ++i)
    EXPECT_OK(session_.Run(0, body, y_.get()));
  EXPECT_EQ(Read(y_), 2 * kManyCalls);
  ExpectEagerBecauseOf("another thread");
  EXPECT_EQ(session_.stats().fallbacks, 2);
}

TEST_P(OtherThreads, MayKeepWaitingForTheDeviceWhileBranchesAreRecorded) {
  std::atomic<bool> done = false;
  const std::jthread other([&] {
    while (!done) EXPECT_CUDA_OK(cudaDeviceSynchronize());
  });
  const auto body = [](Recorder& r, const int* flag, int* y) {
    return r.If(flag, [&](Recorder& b) { return Increment(b, y); });
  };
  const DeviceBuffer flag({1});
  constexpr int kKeys = 20;
  for (int i = 0; i < kKeys * kCalls; ++i)
    EXPECT_OK(session_.Run(i % kKeys, body, flag.get(), y_.get()));
  done = true;
  EXPECT_EQ(Read(y_), kKeys * kCalls);
  EXPECT_GT(session_.stats().replays, kKeys);
}

TEST_P(OtherThreads, MayWaitForTheDeviceWhileAStepRuns) {
  const auto body = [](Recorder& r, int* y) {
    GL_RETURN_IF_ERROR(Increment(r, y));
    return r.Eager([](cudaStream_t) {
      auto waited = std::async(std::launch::async,
                               [] { return cudaDeviceSynchronize(); });
      EXPECT_EQ(waited.wait_for(std::chrono::seconds(8)),
                std::future_status::ready);
      EXPECT_CUDA_OK(waited.get());
    });
  };
  for (int i = 0; i < kCalls; ++i) EXPECT_OK(session_.Run(0, body, y_.get()));
  EXPECT_EQ(Read(y_), kCalls);
  ExpectReplays();
}

}  // namespace
}  // namespace graphlease::test
