// Proves a teardown with graphlease::testing.

#include <cuda_runtime_api.h>
#include <graphlease/graphlease.h>
#include <graphlease/testing/testing.h>
#include <gtest/gtest.h>

#include <chrono>

namespace gl = graphlease;

namespace {

absl::Status ClearScratch(gl::Recorder& r) {
  absl::StatusOr<char*> scratch = r.Scratch<char>(1024);
  if (scratch.ok()) cudaMemsetAsync(*scratch, 0, 1024, r.stream());
  return scratch.status();
}

using EngineTest = gl::testing::LeasedStreamTest;

TEST_F(EngineTest, ReleaseWaitsForWorkInFlight) {
  auto lease = gl::StreamLease::Borrow(stream());
  ASSERT_TRUE(lease.ok()) << lease.status();
  auto session = gl::Session::Create(lease->token());
  ASSERT_TRUE(session.ok()) << session.status();
  ASSERT_EQ(session->Capture(0, ClearScratch), absl::OkStatus());

  gl::testing::Gate gate(stream());
  ASSERT_EQ(session->Replay(0), absl::OkStatus());
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(lease->Release(std::chrono::seconds(0))));
  gate.Open();
  EXPECT_EQ(lease->Release(), absl::OkStatus());
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  gl::testing::LifetimeListener::Install();
  return RUN_ALL_TESTS();
}
