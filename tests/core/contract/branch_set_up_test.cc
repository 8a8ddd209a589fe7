// A recording calls the branches of If() whatever the flag says. What they do
// only once is not lost in silence.

#include "src/base/status_macros.h"
#include "tests/core/contract/replay_fixture.h"

namespace graphlease::test {
namespace {

class BranchSetUp : public ReplayTest {
 protected:
  DeviceBuffer flag_{{0}};
};
WITH_AND_WITHOUT_VALIDATION(BranchSetUp);

TEST_P(BranchSetUp, NewMemoryIsFilledAlthoughTheBranchIsNotTakenYet) {
  const auto blocking = MakeStream(cudaStreamDefault);
  for (cudaStream_t leased : {blocking.get(), cudaStreamLegacy}) {
    UseStream(leased);
    void* memory = nullptr;
    const Frozen body([&](Recorder& r) {
      return r.If(flag_.get(), [&](Recorder& b) {
        if (memory == nullptr) {
          const int seven = 7;
          EXPECT_CUDA_OK(cudaMalloc(&memory, 2 * sizeof(int)));
          EXPECT_CUDA_OK(
              cudaMemsetAsync(memory, 1, 2 * sizeof(int), b.stream()));
          EXPECT_CUDA_OK(
              cudaMemcpy(memory, &seven, sizeof(seven), cudaMemcpyDefault));
        }
        const auto* weights = static_cast<const int*>(memory);
        return b.Launch("add", AddKernel, kShape, weights, weights + 1,
                        y_.get(), 1);
      });
    });
    y_.Write({0});
    for (int i = 0; i < kManyCalls; ++i) {
      flag_.Write({i >= kCalls ? 1 : 0});
      EXPECT_OK(session_.Run(0, body));
      EXPECT_EQ(Read(y_), i >= kCalls ? 7 + 0x01010101 : 0);
    }
    EXPECT_GT(session_.stats().replays, 0);
    EXPECT_CUDA_OK(cudaFree(memory));
  }
  EXPECT_OK(lease_.Release());
}

TEST_P(BranchSetUp, AWorkspaceThatIsRegrownThereIsFreed) {
  void* first = nullptr;
  ASSERT_CUDA_OK(cudaMalloc(&first, sizeof(int)));
  void* workspace = first;
  const Frozen body([&](Recorder& r) {
    return r.If(flag_.get(), [&](Recorder& b) {
      if (workspace == first) {
        EXPECT_CUDA_OK(cudaFree(workspace));
        EXPECT_CUDA_OK(cudaMalloc(&workspace, 2 * sizeof(int)));
      }
      return FillWith(b, static_cast<int*>(workspace), 2, 1);
    });
  });
  for (int i = 0; i < 2; ++i) EXPECT_OK(session_.Run(0, body));
  cudaPointerAttributes attributes = {};
  EXPECT_CUDA_OK(cudaPointerGetAttributes(&attributes, first));
  EXPECT_EQ(attributes.type, cudaMemoryTypeUnregistered);
  EXPECT_CUDA_OK(cudaFree(workspace));
}

TEST_P(BranchSetUp, OtherWorkThatIsQueuedOnceFailsTheCall) {
  int key = 0;
  const auto check = [&](auto set_up) {
    bool is_ready = false;
    const Frozen body([&](Recorder& r) {
      return r.If(flag_.get(), [&](Recorder& b) {
        if (!is_ready) set_up(b.stream());
        is_ready = true;
        return Increment(b, y_.get());
      });
    });
    EXPECT_OK(session_.Run(++key, body));
    EXPECT_TRUE(FailsWith(session_.Run(key, body), absl::StatusCode::kDataLoss,
                          {"lazy set-up", "before the If()"}));
  };
  check([&](cudaStream_t s) { LaunchOn(s, FillKernel, y_.get(), 1, 5); });
  check([&](cudaStream_t) { cudaMemset(y_.get(), 1, sizeof(int)); });
}

TEST_P(BranchSetUp, ALoopThatPollsTheGpuEndsWithAnError) {
  const auto poll = [](Recorder&, const int* done) {
    int value = 0;
    while (value == 0) {
      if (cudaMemcpy(&value, done, sizeof(value), cudaMemcpyDefault) !=
          cudaSuccess)
        return absl::InternalError("the copy failed");
    }
    return absl::OkStatus();
  };
  flag_.Write({1});
  EXPECT_TRUE(FailsWith(session_.Capture(0, poll, flag_.get()), kMisuse,
                        {"cudaMemcpy()"}));

  const auto body = [](Recorder& r, const int* flag, int* y) {
    return r.If(flag, [&](Recorder& b) {
      GL_RETURN_IF_ERROR(decltype(poll)()(b, flag));
      return Increment(b, y);
    });
  };
  for (int i = 0; i < kCalls; ++i)
    EXPECT_OK(session_.Run(1, body, flag_.get(), y_.get()));
  EXPECT_EQ(Read(y_), kCalls);
}

}  // namespace
}  // namespace graphlease::test
