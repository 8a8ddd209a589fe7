// Memory stays level over many lives of a lease. It reads free device memory,
// so it must have the GPU to itself.

#include <malloc.h>

#include <cstdint>
#include <iostream>

#include "graphlease/testing/listener.h"
#include "tests/core/contract/backend/sanitizer.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

constexpr int kWarmUpCycles = 200;
constexpr int kCycles = 10'000;

[[maybe_unused]] const bool kInstalled =
    (testing::LifetimeListener::Install({.watch = false}), true);

int64_t HostBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

int64_t DeviceBytes() {
  size_t free = 0;
  size_t total = 0;
  EXPECT_CUDA_OK(cudaMemGetInfo(&free, &total));
  return static_cast<int64_t>(total - free);
}

TEST(Cycles, OfLeaseCaptureReplayAndReleaseLeaveMemoryLevel) {
  const PinnedBuffer counter({0});
  const auto cycle = [&](int count) {
    for (int i = 0; i < count; ++i) {
      ASSERT_OK_AND_ASSIGN(StreamLease lease, StreamLease::Create());
      Session session = Open(lease);
      ASSERT_OK(session.Capture(0, IncrementThroughScratch, counter.get(), 64));
      ASSERT_OK(session.Replay(0));
      ASSERT_OK(lease.Release());
    }
  };
  cycle(kWarmUpCycles);
  EXPECT_EQ(counter[0], kWarmUpCycles);
  if (UnderComputeSanitizer()) return;
  const int64_t device_before = DeviceBytes();
  const int64_t host_before = HostBytes();
  cycle(kCycles);
  const int64_t host_growth = HostBytes() - host_before;
  const int64_t device_growth = DeviceBytes() - device_before;
  std::cout << kCycles << " cycles added " << host_growth
            << " bytes on the host and " << device_growth << " on the device\n";
  EXPECT_EQ(counter[0], kWarmUpCycles + kCycles);
  EXPECT_LE(device_growth, 0);
  // The smallest block that a cycle could leak takes 32 bytes.
  EXPECT_LT(host_growth, 16 * kCycles);
}

}  // namespace
}  // namespace graphlease::test
