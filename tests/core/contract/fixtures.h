// The suite's fixtures, and the bodies that several topics use.

#ifndef GRAPHLEASE_TESTS_CORE_CONTRACT_FIXTURES_H_
#define GRAPHLEASE_TESTS_CORE_CONTRACT_FIXTURES_H_

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "graphlease/graphlease.h"
#include "gtest/gtest.h"
#include "tests/core/contract/backend/backend.h"
#include "tests/core/contract/backend/kernels.h"
#include "tests/core/contract/cuda_objects.h"
#include "tests/support/status_matchers.h"

namespace graphlease::test {

inline constexpr LaunchShape kShape = {.grid = 2, .block = 4};
// Enough for a key to be run eagerly, recorded, and replayed twice.
inline constexpr int kCalls = 4;

absl::Status Increment(Recorder& recorder, int* counter);
absl::Status FillWith(Recorder& recorder, int* y, int n, int value);
// Adds one to the counter by way of both ends of `count` ints of scratch.
absl::Status IncrementThroughScratch(Recorder& recorder, int* counter,
                                     size_t count);

// These fail the test, and give an empty handle, if they fail.
StreamLease Borrow(cudaStream_t stream, LeaseOptions options = {});
Session Open(const StreamLease& lease, SessionOptions options = {});
Arena OpenArena(const StreamLease& lease, ArenaOptions options = {});

// Success if `status` has this code and its message has each of the parts.
::testing::AssertionResult FailsWith(
    const absl::Status& status, absl::StatusCode code,
    const std::vector<std::string>& parts = {});
template <typename T>
::testing::AssertionResult FailsWith(
    const absl::StatusOr<T>& result, absl::StatusCode code,
    const std::vector<std::string>& parts = {}) {
  return FailsWith(result.status(), code, parts);
}
inline constexpr auto kMisuse = absl::StatusCode::kFailedPrecondition;
inline constexpr auto kBadArgument = absl::StatusCode::kInvalidArgument;
inline constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;
inline constexpr auto kFatal = absl::StatusCode::kAborted;

// Runs `call` on another thread, expects it to block until the gate opens, and
// opens the gate.
void ExpectWaitsFor(Gate& gate, const std::function<void()>& call);

// Runs `work(0)` to `work(count - 1)`, each on a thread of its own.
void OnThreads(int count, const std::function<void(int)>& work);

// Ends a death test's child, with the test's failures on standard error.
[[noreturn]] void ExitWithTestResult();

// Leaves no violation unclaimed, no lease alive and nothing leaked.
class ContractTest : public ::testing::Test {
 protected:
  ContractTest();
  ~ContractTest() override;

  std::vector<Violation> TakeViolations();

 private:
  std::vector<Violation> violations_;
  ViolationHandler earlier_handler_;
};

// Tests of CUDA itself, which may leave a last error.
class CudaTest : public ContractTest {
 protected:
  ~CudaTest() override { cudaGetLastError(); }

  cudaStream_t stream() const { return stream_.get(); }
  cudaError_t IncrementOn(cudaStream_t on) {
    return LaunchOn(on, AddOneKernel, counter_.get(), 1);
  }

  PinnedBuffer counter_{{0}};
  Owned<cudaStream_t> stream_ = MakeStream();
};

// A session named "decoder" on a lease named "engine".
class SessionTest : public ContractTest {
 protected:
  cudaStream_t stream() const { return stream_.get(); }
  void Reopen(SessionOptions options);
  // Waits for the session, then reads the counter.
  int Count();
  // Records key 0 as Increment, and sets the counter back to zero.
  void WarmUp();

  PinnedBuffer counter_{{0}};
  Owned<cudaStream_t> stream_ = MakeStream();
  StreamLease lease_ = Borrow(stream(), {.name = "engine"});
  Session session_ = Open(lease_, {.name = "decoder"});
};

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_CORE_CONTRACT_FIXTURES_H_
