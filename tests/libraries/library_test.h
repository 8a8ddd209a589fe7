#ifndef GRAPHLEASE_TESTS_LIBRARIES_LIBRARY_TEST_H_
#define GRAPHLEASE_TESTS_LIBRARIES_LIBRARY_TEST_H_

#include <bit>
#include <functional>
#include <vector>

#include "tests/core/contract/replay_fixture.h"

namespace graphlease::test {

// Compares a session with one that never records, on inputs that keep changing.
class LibraryTest : public ReplayTest {
 protected:
  static constexpr int kSide = 256;
  static constexpr int kCount = kSide * kSide;

  float* x() const { return reinterpret_cast<float*>(input_.get()); }
  float* y() const { return reinterpret_cast<float*>(output_.get()); }

  // `call` reads x() and writes y(). `restart` resets a library's own state.
  void ExpectEqualsEager(
      const std::function<absl::Status(Session&)>& call,
      const std::function<void()>& restart = [] {}) {
    Session eager = Open(lease_, {.max_cached_graphs = 0});
    restart();
    const std::vector<Ints> expected = Results(eager, call);
    EXPECT_TRUE(expected[0] != expected[1]) << "the input has no effect";
    restart();
    const std::vector<Ints> results = Results(session_, call);
    for (int i = 0; i < kManyCalls; ++i)
      EXPECT_TRUE(results[i] == expected[i]) << "call " << i;
  }

  // From the third call on, or the fourth where a library sets itself up anew
  // when it is first captured.
  void ExpectReplaysSoon() {
    const SessionStats stats = session_.stats();
    EXPECT_GE(stats.replays, kManyCalls - 3) << stats.last_fallback_reason;
  }

 private:
  std::vector<Ints> Results(Session& session,
                            const std::function<absl::Status(Session&)>& call) {
    std::vector<Ints> results;
    Ints values(kCount);
    for (int i = 0; i < kManyCalls; ++i) {
      for (int j = 0; j < kCount; ++j)
        values[j] =
            std::bit_cast<int>(static_cast<float>((j * 7 + i) % 13 + i));
      input_.Write(values);
      output_.Write(Ints(kCount));
      EXPECT_OK(call(session));
      EXPECT_OK(session.Synchronize());
      results.push_back(output_.Read());
    }
    return results;
  }

  DeviceBuffer input_{Ints(kCount)};
  DeviceBuffer output_{Ints(kCount)};
};

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_LIBRARIES_LIBRARY_TEST_H_
