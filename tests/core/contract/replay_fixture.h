#ifndef GRAPHLEASE_TESTS_CORE_CONTRACT_REPLAY_FIXTURE_H_
#define GRAPHLEASE_TESTS_CORE_CONTRACT_REPLAY_FIXTURE_H_

#include <dlfcn.h>

#include <string>

#include "tests/core/contract/fixtures.h"

// CUDA's own function, as another shared library would call it.
#define UNGUARDED(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(RTLD_DEFAULT, #function))

// Runs the suite's tests with default options, and again under validation.
#define WITH_AND_WITHOUT_VALIDATION(suite)                                   \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Bool(), [](const auto& run) { \
    return run.param ? "Validating" : "Default";                             \
  })

namespace graphlease::test {

// Enough for a key to be confirmed, or to be given up and tried again.
inline constexpr int kManyCalls = 12;

class ReplayTest : public SessionTest,
                   public ::testing::WithParamInterface<bool> {
 protected:
  ReplayTest() { Reopen({.validate = validates()}); }

  static bool validates() { return GetParam(); }

  // Moves the session to a lease on another stream.
  void UseStream(cudaStream_t stream, SessionOptions options = {}) {
    lease_ = Borrow(stream);
    options.validate = validates();
    Reopen(options);
  }

  int Read(const DeviceBuffer& buffer) {
    EXPECT_OK(session_.Synchronize());
    return buffer.Read()[0];
  }

  void ExpectEagerBecauseOf(const std::string& part) {
    EXPECT_EQ(session_.stats().replays, 0);
    EXPECT_THAT(session_.stats().last_fallback_reason,
                ::testing::HasSubstr(part));
  }

  void ExpectReplays() {
    EXPECT_GT(session_.stats().replays, 0);
    EXPECT_EQ(session_.stats().last_fallback_reason, "");
  }

  DeviceBuffer y_{{0}};
};

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_CORE_CONTRACT_REPLAY_FIXTURE_H_
