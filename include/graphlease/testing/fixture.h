#ifndef GRAPHLEASE_TESTING_FIXTURE_H_
#define GRAPHLEASE_TESTING_FIXTURE_H_

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/stream_lease.h"
#include "gtest/gtest.h"

namespace graphlease::testing {

// Gives each test a new, leased, non-blocking stream on the current device.
//
// The lease begins before the members of a derived fixture and ends after them,
// and SetUp() and TearDown() are free to override. The test fails if a session
// or arena of the lease is still open by then, or if a kernel has faulted.
// The fixture owns the stream. Any thread may call stream() and token().
//
// Without a GPU the test is skipped, or fails if GRAPHLEASE_REQUIRE_GPU=1. A
// derived constructor still runs, and then sees a null stream().
class LeasedStreamTest : public ::testing::Test {
 protected:
  LeasedStreamTest() { TakeLease(); }

  ~LeasedStreamTest() override {
    if (!leased_) return;
    const absl::Status released = lease_.Release();
    if (!released.ok()) ADD_FAILURE() << released;
  }

  cudaStream_t stream() const { return lease_.stream(); }
  LeaseToken token() const { return lease_.token(); }

 private:
  void TakeLease() {
    absl::StatusOr<StreamLease> lease = StreamLease::Create(
        {.name = "LeasedStreamTest", .release_policy = ReleasePolicy::kRefuse});
    const char* const required = std::getenv("GRAPHLEASE_REQUIRE_GPU");
    if (absl::IsUnavailable(lease.status()) &&
        (required == nullptr || std::string_view(required) != "1")) {
      GTEST_SKIP() << lease.status();
    }
    if (!lease.ok()) GTEST_FAIL() << lease.status();
    lease_ = *std::move(lease);
    leased_ = true;
  }

  StreamLease lease_;
  bool leased_ = false;
};

}  // namespace graphlease::testing

#endif  // GRAPHLEASE_TESTING_FIXTURE_H_
