// The gate's own failures. The contract suite shows it at work on a GPU.

#include "graphlease/testing/gate.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "gtest/gtest-spi.h"
#include "tests/core/contract/backend/sanitizer.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

class Gates : public CudaTest {
 protected:
  // Watches memory, since under compute-sanitizer a wait for one stream also
  // waits for the gates on all others. Their timeouts bound this one.
  void AwaitTheIncrementOn(cudaStream_t on) {
    while (std::atomic_ref(counter_[0]) == 0) std::this_thread::yield();
    if (UnderComputeSanitizer()) return;
    EXPECT_CUDA_OK(cudaStreamSynchronize(on));
  }
};

TEST_F(Gates, OneThatIsWaitedOnGivesWayAndFailsTheTest) {
  const auto wait_behind_a_gate = [&] {
    const testing::Gate gate(stream(), std::chrono::milliseconds(20));
    EXPECT_CUDA_OK(IncrementOn(stream()));
    EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  };
  EXPECT_NONFATAL_FAILURE(wait_behind_a_gate(), "timed out");
  EXPECT_EQ(counter_[0], 1);
  // It reuses the memory of the one that timed out.
  const testing::Gate gate(stream());
  EXPECT_EQ(cudaStreamQuery(stream()), cudaErrorNotReady);
}

TEST_F(Gates, OpenInAnyOrder) {
  const auto other = MakeStream();
  const testing::Gate first(stream());
  testing::Gate second(other.get());
  ASSERT_CUDA_OK(IncrementOn(other.get()));
  second.Open();
  AwaitTheIncrementOn(other.get());
  EXPECT_EQ(cudaStreamQuery(stream()), cudaErrorNotReady);
}

TEST_F(Gates, ANewOneDoesNotCloseAnOldOneAgain) {
  const auto other = MakeStream();
  testing::Gate front(stream());
  {
    const testing::Gate behind(stream());
  }
  ASSERT_CUDA_OK(IncrementOn(stream()));
  const testing::Gate heir(other.get());
  front.Open();
  AwaitTheIncrementOn(stream());
  EXPECT_EQ(cudaStreamQuery(other.get()), cudaErrorNotReady);
}

TEST_F(Gates, HoldTheDefaultStream) {
  const testing::Gate gate(nullptr);
  EXPECT_EQ(cudaStreamQuery(cudaStreamLegacy), cudaErrorNotReady);
}

TEST_F(Gates, RefuseACapturingStreamAndATimeoutOfZero) {
  CaptureGraph(stream(), [&] {
    EXPECT_NONFATAL_FAILURE(testing::Gate{stream()}, "captured");
  });
  EXPECT_NONFATAL_FAILURE((testing::Gate{stream(), std::chrono::seconds(0)}),
                          "positive");
}

}  // namespace
}  // namespace graphlease::test
