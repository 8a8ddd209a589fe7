// Planning does a bounded amount of work, and leaves long axes to the device.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/host/emitter.h"
#include "src/model/ir/draft.h"
#include "src/model/operators/computed_taps.h"
#include "src/model/operators/interpolation.h"
#include "src/model/operators/term.h"
#include "src/model/planner.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

using namespace std::string_literals;
using ::testing::HasSubstr;

constexpr int64_t kHour = 3600 * 44100;

// Plans `g` for an hour of audio, and gives the bytes of its weights.
size_t WeightBytesForAnHour(const TestGraph& g) {
  const std::vector<PlanInput> inputs = {{{1, 1, kHour}}};
  const Plan plan = Planner::Create(g.graph()).value().MakePlan(inputs).value();
  size_t bytes = 0;
  for (const Weight& weight : plan.weights) bytes += WeightBytes(weight);
  return bytes;
}

TEST(LimitsTest, AnHourOfAudioNeedsNoLongTable) {
  for (const std::string mode : {"edge", "reflect", "wrap"}) {
    TestGraph g;
    g.Output(g.Op("Pad",
                  {g.RandomInput({1, 1, 1}), g.List({0, 0, 200, 0, 0, kHour})},
                  {{"mode", mode}}));
    EXPECT_LT(WeightBytesForAnHour(g), 1 << 20) << mode;
  }
  for (const std::string mode : {"nearest", "linear", "cubic"}) {
    TestGraph g;
    g.Output(g.Op("Resize",
                  {g.RandomInput({1, 1, 1}), kNoValue,
                   g.Constant(Tensor({3}, {1, 1, 48.0 / 44.1}))},
                  {{"mode", mode}}));
    EXPECT_LT(WeightBytesForAnHour(g), 1 << 20) << mode;
  }
}

TEST(LimitsTest, ALongAxisIsPaddedAsAShortOneIs) {
  const auto ends = [](const std::string& mode) {
    TestGraph g;
    const Values padded =
        ValuesOf(g.Evaluate(g.Op("Pad", {g.Input(Iota({2000})), g.List({2, 1})},
                                 {{"mode", mode}}))
                     .value());
    return Values{padded[0], padded[1], padded[2], padded[2001], padded[2002]};
  };
  EXPECT_EQ(ends("edge"), (Values{0, 0, 0, 1999, 1999}));
  EXPECT_EQ(ends("reflect"), (Values{2, 1, 0, 1999, 1998}));
  EXPECT_EQ(ends("wrap"), (Values{1998, 1999, 0, 1999, 0}));
}

TEST(LimitsTest, ComputedTapsAreThoseOfTheTable) {
  constexpr int64_t kFirst = 2;
  for (int form = 0; form < 7 * 3 * 4 * 2; ++form) {
    const Interpolation how = {
        .mode = static_cast<Interpolation::Mode>(form % 3),
        .rounding = static_cast<Interpolation::Rounding>(form % 4),
        .coordinates = static_cast<Interpolation::Coordinates>(form % 7),
        .cubic_coefficient = -0.75F,
        .exclude_outside = form % 2 == 1,
        .antialias = form % 4 >= 2};
    const int64_t to = form < 7 * 3 * 4 ? 7 : 40;
    const ResizedAxis axis = {20, to, static_cast<float>(to) / 20, 0.1F, 1.3F};
    Draft draft;
    Emitter emitter(draft, draft.steps, "");
    const Taps taps =
        ComputeTaps(emitter, how, axis, kFirst, to - kFirst).value();
    const TapTable table = MakeTapTable(how, axis);
    ASSERT_EQ(taps.sources.dims, (Dims{to - kFirst, table.taps}));
    ASSERT_EQ(taps.weights.dims, taps.sources.dims);
    for (int64_t i = 0; i < taps.sources.count(); ++i) {
      const int64_t row = kFirst * table.taps + i;
      ASSERT_EQ(emitter.Element(taps.sources, i).integer, table.sources[row])
          << "form " << form;
      if (table.sources[row] < 0) continue;
      ASSERT_NEAR(emitter.Element(taps.weights, i).real, table.weights[row],
                  1e-5)
          << "form " << form;
    }
  }
}

TEST(LimitsTest, AShapeThatTakesTooMuchWorkIsRefusedBeforeTheWork) {
  TestGraph g;
  const ValueId huge = g.Op("Expand", {g.List({4}), g.List({10'000'000'000})});
  g.Output(g.Op("Reshape", {g.RandomInput({4}), g.Op("ReduceMax", {huge})}));
  EXPECT_THAT(g.MakePlan().status().ToString(),
              HasSubstr("the limit is 67108864"));
}

TEST(LimitsTest, TheLimitOnWorkIsForAWholePlan) {
  Draft draft = {.host_work = kMaxHostElements - 150};
  Emitter emitter(draft, draft.steps, "");
  EXPECT_TRUE(Positions(emitter, {100}, 0).view().ok());
  EXPECT_TRUE(
      absl::IsResourceExhausted(Positions(emitter, {100}, 0).view().status()));
}

}  // namespace
}  // namespace graphlease::model
