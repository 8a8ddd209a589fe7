// Plain arguments that change between calls: never an old answer.

#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <string>
#include <variant>

#include "src/base/status_macros.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

class Arguments : public SessionTest {
 protected:
  // Runs key 0 until it replays, and expects the counter after each call.
  template <typename Body, typename... Args>
  void ExpectEveryCallGives(int expected, Body body, const Args&... args) {
    for (int i = 0; i < kCalls; ++i) {
      counter_[0] = 0;
      EXPECT_OK(session_.Run(0, body, counter_.get(), args...));
      EXPECT_EQ(Count(), expected) << "in call " << i;
    }
  }
};

absl::Status Store(Recorder& recorder, int* y, int value) {
  return FillWith(recorder, y, 1, value);
}

absl::Status IncrementTimes(Recorder& recorder, int* counter, int times) {
  for (int i = 0; i < times; ++i) {
    GL_RETURN_IF_ERROR(Increment(recorder, counter));
  }
  return absl::OkStatus();
}

absl::Status StoreNegated(Recorder& recorder, int* y, int value) {
  return Store(recorder, y, -value);
}

TEST_F(Arguments, ANewValueAtEveryCallIsSeenEvenInFlight) {
  const PinnedBuffer y(Ints(30, -1));
  Gate gate(stream());
  for (int i = 0; i < 30; ++i) EXPECT_OK(session_.Run(0, Store, &y[i], i));
  gate.Open();
  EXPECT_OK(session_.Synchronize());
  Ints expected(30);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(y.Read(), expected);
  EXPECT_LE(session_.stats().cached_graphs, 8);
}

TEST_F(Arguments, EverySizeWritesOnlyItsOwnElements) {
  for (const int n : {3, 3, 3, 7, 1, 3, 7, 7, 1}) {
    const PinnedBuffer y(Ints(9, -1));
    EXPECT_OK(session_.Run(0, FillWith, &y[1], n, 5));
    EXPECT_OK(session_.Synchronize());
    Ints expected(9, -1);
    std::fill_n(expected.begin() + 1, n, 5);
    EXPECT_EQ(y.Read(), expected);
  }
}

TEST_F(Arguments, ValuesThatComeBackReplay) {
  const auto alternate = [&] {
    for (int i = 0; i < 12; ++i) {
      EXPECT_OK(session_.Run(0, Store, counter_.get(), i % 3));
      EXPECT_EQ(Count(), i % 3);
    }
  };
  alternate();
  const int64_t replays = session_.stats().replays;
  alternate();
  EXPECT_EQ(session_.stats().replays, replays + 12);
}

TEST_F(Arguments, WithOneVariantAChangeUpdatesTheGraph) {
  Reopen({.max_variants_per_key = 1});
  for (const int value : {1, 2, 1}) ExpectEveryCallGives(value, Store, value);
  EXPECT_EQ(session_.stats().captures, 1);
  EXPECT_EQ(session_.stats().updates, 2);
}

TEST_F(Arguments, AChangeOfTopologyMakesANewGraph) {
  Reopen({.max_variants_per_key = 1});
  for (const int n : {1, 3, 1}) ExpectEveryCallGives(n, IncrementTimes, n);
  EXPECT_EQ(session_.stats().captures, 3);
  EXPECT_EQ(session_.stats().cached_graphs, 1);
}

TEST_F(Arguments, AnotherBodyUnderTheSameKeyIsAChange) {
  ExpectEveryCallGives(3, Store, 3);
  ExpectEveryCallGives(-3, StoreNegated, 3);
  ExpectEveryCallGives(
      4, [](Recorder& r, int* y, int v) { return Store(r, y, v + 1); }, 3);
  ExpectEveryCallGives(
      5, [](Recorder& r, int* y, int v) { return Store(r, y, v + 2); }, 3);
  ExpectEveryCallGives(3, Store, 3);
}

TEST_F(Arguments, ContainersCompareByContent) {
  const auto body = [](Recorder& recorder, int* y, const Ints& terms,
                       const std::string& text) {
    return Store(recorder, y,
                 std::reduce(terms.begin(), terms.end(), +text[0]));
  };
  Ints terms = {1, 2};
  std::string text = "a";
  ExpectEveryCallGives('a' + 3, body, terms, text);
  terms[1] = 5;
  ExpectEveryCallGives('a' + 6, body, terms, text);
  text[0] = 'b';
  ExpectEveryCallGives('b' + 6, body, terms, text);
  const int64_t replays = session_.stats().replays;
  ExpectEveryCallGives('b' + 6, body, Ints{1, 5}, std::string("b"));
  EXPECT_EQ(session_.stats().replays, replays + kCalls);
}

struct Table {
  using value_type = int;
  auto begin() const { return cells.begin(); }
  auto end() const { return cells.end(); }
  bool operator==(const Table&) const = default;

  Ints cells;
  int rows;
};

TEST_F(Arguments, ATypeThatIteratesIsStillMoreThanItsElements) {
  const auto body = [](Recorder& recorder, int* y, const Table& table) {
    return Store(recorder, y, table.rows);
  };
  ExpectEveryCallGives(2, body, Table{Ints(6), 2});
  ExpectEveryCallGives(3, body, Table{Ints(6), 3});
}

TEST_F(Arguments, OptionalsAndVariantsCompareByWhatTheyHold) {
  using Maybe = std::optional<std::variant<float, std::string>>;
  const auto body = [](Recorder& recorder, int* y, const Maybe& x) {
    if (!x.has_value()) return Store(recorder, y, 7);
    if (x->index() == 1) return Store(recorder, y, 8);
    return Store(recorder, y, std::signbit(std::get<0>(*x)) ? -1 : 1);
  };
  ExpectEveryCallGives(7, body, Maybe());
  ExpectEveryCallGives(1, body, Maybe(0.0F));
  ExpectEveryCallGives(-1, body, Maybe(-0.0F));
  ExpectEveryCallGives(8, body, Maybe("text"));
  EXPECT_EQ(session_.stats().updates, 3);
}

TEST_F(Arguments, FloatsCompareByTheirBits) {
  const auto body = [](Recorder& recorder, int* y, float x) {
    return Store(recorder, y, std::signbit(x) ? -1 : 1);
  };
  ExpectEveryCallGives(1, body, 0.0F);
  ExpectEveryCallGives(-1, body, -0.0F);
  const int64_t replays = session_.stats().replays;
  ExpectEveryCallGives(1, body, std::numeric_limits<float>::quiet_NaN());
  EXPECT_GT(session_.stats().replays, replays);
}

TEST_F(Arguments, AReplayReadsWhatIsInMemoryNow) {
  const PinnedBuffer x({0});
  const auto body = [](Recorder& recorder, int* y, const int* input) {
    return recorder.Launch("double", ScaleKernel, kShape, input, y, 1, 2);
  };
  for (int i = 0; i < 20; ++i) {
    x[0] = i;
    ExpectEveryCallGives(2 * i, body, x.get());
  }
  EXPECT_EQ(session_.stats().captures, 1);
}

TEST_F(Arguments, FrozenCapturesAreReadOnlyWhileRecording) {
  int value = 1;
  const Frozen body(
      [&](Recorder& recorder, int* y) { return Store(recorder, y, value); });
  ExpectEveryCallGives(1, body);
  value = 2;
  ExpectEveryCallGives(1, body);
  EXPECT_OK(session_.Evict(0));
  ExpectEveryCallGives(2, body);
}

}  // namespace
}  // namespace graphlease::test
