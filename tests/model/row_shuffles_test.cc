// The rolls and the windows of a Swin block.

#include <cstdint>
#include <string>

#include "gtest/gtest.h"
#include "src/model/ir/graph.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

constexpr int64_t kSide = 6;

class RowShufflesTest : public ::testing::Test {
 protected:
  ValueId Image(int64_t batch, int64_t channels) {
    return g_.Op("Softmax", {g_.RandomInput({batch, kSide, kSide, channels})});
  }

  ValueId Roll(ValueId x, int64_t axis, int64_t shift = 2) {
    const auto part = [&](int64_t first, int64_t end) {
      return g_.Op("Slice",
                   {x, g_.List({first}), g_.List({end}), g_.List({axis})});
    };
    return g_.Op("Concat", {part(shift, 100), part(0, shift)},
                 {{"axis", axis}});
  }

  ValueId Windows(ValueId x, int64_t channels) {
    x = g_.Op("Reshape", {x, g_.List({-1, 2, 3, 2, 3, channels})});
    x = g_.Op("Transpose", {x}, {{"perm", Ints{0, 1, 3, 2, 4, 5}}});
    return g_.Op("Reshape", {x, g_.List({-1, 9, channels})});
  }

  // Checks the rewritten plan against the plain one, and counts its copies.
  int CopiesBefore(ValueId x) {
    g_.Output(g_.Op("Softmax", {x}));
    EXPECT_LT(ErrorAgainstUnfused(g_), 1e-6);
    const std::string titles = Titles(g_);
    int count = 0;
    for (const char* const name : {"copy", "Gather"}) {
      for (size_t at = 0; (at = titles.find(name, at)) != std::string::npos;
           ++at)
        ++count;
    }
    return count;
  }

  TestGraph g_;
};

TEST_F(RowShufflesTest, TwoRollsAndAPartitionAreOneGather) {
  EXPECT_EQ(CopiesBefore(Windows(Roll(Roll(Image(3, 8), 1), 2), 8)), 1);
}

TEST_F(RowShufflesTest, ImagesMayChangePlacesToo) {
  EXPECT_EQ(CopiesBefore(Roll(Roll(Image(3, 8), 0, 1), 2)), 1);
}

TEST_F(RowShufflesTest, ARollOfChannelsNarrowsTheRows) {
  EXPECT_EQ(CopiesBefore(Roll(Roll(Image(1, 24), 3, 8), 1)), 1);
}

TEST_F(RowShufflesTest, ShortRowsStayCopies) {
  EXPECT_EQ(CopiesBefore(Roll(Roll(Image(2, 3), 1), 2)), 4);
}

TEST_F(RowShufflesTest, AStageThatIsReadAgainEndsTheChain) {
  const ValueId once = Roll(Image(2, 8), 1);
  g_.Output(g_.Op("Softmax", {once}));
  EXPECT_EQ(CopiesBefore(Windows(Roll(once, 2), 8)), 3);
}

}  // namespace
}  // namespace graphlease::model
