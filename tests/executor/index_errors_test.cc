#include "src/executor/index_errors.h"

#include <array>
#include <cstdint>
#include <memory>

#include "gtest/gtest.h"
#include "tests/support/status_matchers.h"

namespace graphlease::executor {
namespace {

using ::graphlease::test::StatusIs;
using ::testing::HasSubstr;

constexpr absl::StatusCode kInvalid = absl::StatusCode::kInvalidArgument;

class IndexErrorsTest : public testing::Test {
 protected:
  std::array<int32_t, 3> flags_ = {};
  IndexErrors errors_{std::shared_ptr<int32_t>(flags_.data(), [](int32_t*) {}),
                      flags_.size()};
};

TEST_F(IndexErrorsTest, ARaisedFlagNamesItsNodeOnce) {
  int32_t* words = errors_.FlagFor("words");
  int32_t* positions = errors_.FlagFor("positions");
  EXPECT_EQ(errors_.FlagFor("words"), words);
  EXPECT_OK(errors_.Take());
  *positions = 1;
  EXPECT_THAT(errors_.Take(),
              StatusIs(kInvalid, HasSubstr("at node 'positions', so")));
  EXPECT_OK(errors_.Take());
}

TEST_F(IndexErrorsTest, AnOverflowNamesItsNodeAndTheRemedy) {
  int32_t* overflow = errors_.OverflowFlagFor("norm");
  EXPECT_NE(errors_.FlagFor("norm"), overflow);
  *overflow = 1;
  EXPECT_THAT(
      errors_.Take(),
      StatusIs(kInvalid, testing::AllOf(HasSubstr("overflowed at node 'norm'"),
                                        HasSubstr("precision=bf16"),
                                        testing::Not(HasSubstr("index")))));
}

TEST_F(IndexErrorsTest, NodesPastTheLastFlagShareIt) {
  for (const char* node : {"a", "b", "c"}) errors_.FlagFor(node);
  ASSERT_EQ(errors_.FlagFor("d"), &flags_.back());
  flags_.front() = flags_.back() = 1;
  EXPECT_THAT(errors_.Take(),
              StatusIs(kInvalid, HasSubstr("'a', 'c' or a later one")));
}

}  // namespace
}  // namespace graphlease::executor
