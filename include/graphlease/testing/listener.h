#ifndef GRAPHLEASE_TESTING_LISTENER_H_
#define GRAPHLEASE_TESTING_LISTENER_H_

#include <string>
#include <vector>

#include "graphlease/testing/internal/audit.h"
#include "graphlease/violation.h"
#include "gtest/gtest.h"

namespace graphlease::testing {

struct ListenerOptions {
  // Sees streams destroyed by any library in the process, through CUPTI. It
  // starts CUDA before the first test, and slows every launch. If CUPTI is
  // missing or a profiler holds it, standard error says so and the tests go on.
  bool watch = true;
};

// Fails the test in which a violation happened, whichever handler is set, or
// which left a lease, session or arena open. What a suite or an environment
// sets up may stay open until its own teardown, which is checked likewise.
class LifetimeListener : public ::testing::EmptyTestEventListener {
 public:
  // Call it once, before RUN_ALL_TESTS(). GoogleTest owns the listener.
  static void Install(ListenerOptions options = {}) {
    ::testing::UnitTest::GetInstance()->listeners().Append(
        new LifetimeListener(options));
  }

 private:
  explicit LifetimeListener(ListenerOptions options) : options_(options) {}

  void OnEnvironmentsSetUpStart(const ::testing::UnitTest&) override {
    Begin();
  }
  void OnTestSuiteStart(const ::testing::TestSuite&) override { Begin(); }
  void OnTestStart(const ::testing::TestInfo&) override { Begin(); }

  void OnTestEnd(const ::testing::TestInfo& test) override {
    End(test.file(), test.line());
  }
  void OnTestSuiteEnd(const ::testing::TestSuite&) override {
    End(nullptr, -1);
  }
  void OnEnvironmentsTearDownEnd(const ::testing::UnitTest&) override {
    End(nullptr, -1);
  }

  void Begin() const { internal::BeginAudit(options_.watch); }

  static void End(const char* file, int line) {
    for (const std::string& finding : internal::EndAudit()) {
      ADD_FAILURE_AT(file, line) << finding;
    }
  }

  const ListenerOptions options_;
};

// The running test's violations so far, which then do not fail it: for a test
// that causes one on purpose. Needs the listener. Thread-safe.
inline std::vector<Violation> TakeViolations() {
  return internal::TakeAuditedViolations();
}

}  // namespace graphlease::testing

#endif  // GRAPHLEASE_TESTING_LISTENER_H_
