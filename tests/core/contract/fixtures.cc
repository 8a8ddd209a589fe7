#include "tests/core/contract/fixtures.h"

#include <atomic>
#include <chrono>
#include <iostream>
#include <thread>
#include <utility>

#include "src/base/status_macros.h"

namespace graphlease::test {
namespace {

template <typename T>
T ValueOrEmpty(absl::StatusOr<T> result) {
  EXPECT_OK(result);
  return result.ok() ? *std::move(result) : T();
}

}  // namespace

absl::Status Increment(Recorder& recorder, int* counter) {
  return recorder.Launch("increment", AddOneKernel, kShape, counter, 1);
}

absl::Status FillWith(Recorder& recorder, int* y, int n, int value) {
  return recorder.Launch("fill", FillKernel, kShape, y, n, value);
}

absl::Status IncrementThroughScratch(Recorder& recorder, int* counter,
                                     size_t count) {
  GL_ASSIGN_OR_RETURN(int* first, recorder.Scratch<int>(count));
  int* last = first + count - 1;
  GL_RETURN_IF_ERROR(
      recorder.Launch("load", ScaleKernel, kShape, counter, first, 1, 1));
  GL_RETURN_IF_ERROR(
      recorder.Launch("move", ScaleKernel, kShape, first, last, 1, 1));
  GL_RETURN_IF_ERROR(Increment(recorder, last));
  return recorder.Launch("store", ScaleKernel, kShape, last, counter, 1, 1);
}

StreamLease Borrow(cudaStream_t stream, LeaseOptions options) {
  return ValueOrEmpty(StreamLease::Borrow(stream, std::move(options)));
}

Session Open(const StreamLease& lease, SessionOptions options) {
  return ValueOrEmpty(Session::Create(lease.token(), std::move(options)));
}

Arena OpenArena(const StreamLease& lease, ArenaOptions options) {
  return ValueOrEmpty(Arena::Create(lease.token(), std::move(options)));
}

testing::AssertionResult FailsWith(const absl::Status& status,
                                   absl::StatusCode code,
                                   const std::vector<std::string>& parts) {
  if (status.code() != code) {
    return testing::AssertionFailure() << "got " << status;
  }
  for (const std::string& part : parts) {
    if (std::string(status.message()).find(part) == std::string::npos) {
      return testing::AssertionFailure() << "no '" << part << "' in " << status;
    }
  }
  return testing::AssertionSuccess();
}

void ExpectWaitsFor(Gate& gate, const std::function<void()>& call) {
  std::atomic<bool> started = false;
  std::atomic<bool> returned = false;
  std::thread caller([&] {
    started = true;
    call();
    returned = true;
  });
  while (!started) std::this_thread::yield();
  // Only gives a call that fails to wait the time to show it. A call that does
  // wait passes however long or short this is.
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_FALSE(returned) << "the call did not wait for the work in flight";
  gate.Open();
  caller.join();
}

void OnThreads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

void ExitWithTestResult() {
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int i = 0; i < result.total_part_count(); ++i) {
    std::cerr << result.GetTestPartResult(i);
  }
  std::exit(result.Failed() ? EXIT_FAILURE : EXIT_SUCCESS);
}

ContractTest::ContractTest()
    : earlier_handler_(SetViolationHandler([this](const Violation& violation) {
        violations_.push_back(violation);
      })) {
  PrepareBackend();
}

ContractTest::~ContractTest() {
  SetViolationHandler(std::move(earlier_handler_));
  for (const Violation& violation : violations_) {
    ADD_FAILURE() << violation.message;
  }
  FinishBackendWork();
  EXPECT_OK(Shutdown());
  EXPECT_CUDA_OK(cudaGetLastError());
  ExpectNoLeaks();
}

std::vector<Violation> ContractTest::TakeViolations() {
  return std::exchange(violations_, {});
}

void SessionTest::Reopen(SessionOptions options) {
  options.name = "decoder";
  session_ = Open(lease_, std::move(options));
}

int SessionTest::Count() {
  EXPECT_OK(session_.Synchronize());
  return counter_[0];
}

void SessionTest::WarmUp() {
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session_.Run(0, Increment, counter_.get()));
  }
  EXPECT_OK(session_.Synchronize());
  counter_[0] = 0;
}

}  // namespace graphlease::test
