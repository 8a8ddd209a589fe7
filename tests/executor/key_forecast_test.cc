#include "src/executor/ahead/key_forecast.h"

#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "src/executor/plan_key.h"

namespace graphlease::executor {
namespace {

PlanKey Key(const std::vector<Dims>& shapes) {
  std::vector<model::PlanInput> inputs;
  inputs.reserve(shapes.size());
  for (const Dims& dims : shapes) inputs.push_back({dims});
  const PlanKeyBuffer key = KeyOf(inputs, {});
  return {key.begin(), key.end()};
}

TEST(KeyForecastTest, EachExtentFollowsItsOwnAxis) {
  KeyForecast forecast;
  for (const auto& [height, width] :
       {std::pair(64, 32), std::pair(96, 128), std::pair(32, 64)}) {
    EXPECT_EQ(forecast.Guess(Key({{1, 320, 160}})), std::nullopt);
    forecast.Note(Key({{1, height, width}}),
                  Key({{width / 32, 7}, {2 * height - 1}}));
  }
  EXPECT_EQ(forecast.Guess(Key({{1, 320, 160}})), Key({{5, 7}, {639}}));
  EXPECT_EQ(forecast.Guess(Key({{1, 320, 161}})), std::nullopt);
  EXPECT_EQ(forecast.Guess(Key({{1}, {}, {}})), std::nullopt);
}

TEST(KeyForecastTest, AnExtentThatDependsOnDataIsNotGuessed) {
  KeyForecast forecast;
  for (const auto& [length, frames] :
       {std::pair(10, 41), std::pair(20, 75), std::pair(30, 128)})
    forecast.Note(Key({{length}}), Key({{length, frames}}));
  EXPECT_EQ(forecast.Guess(Key({{40}})), std::nullopt);
}

TEST(KeyForecastTest, OtherRanksStartAfresh) {
  KeyForecast forecast;
  forecast.Note(Key({{1}}), Key({{1, 1}, {}}));
  forecast.Note(Key({{2}}), Key({{2}, {2}}));
  forecast.Note(Key({{3}}), Key({{3}, {3}}));
  EXPECT_EQ(forecast.Guess(Key({{9}})), std::nullopt);
  forecast.Note(Key({{4}}), Key({{4}, {4}}));
  EXPECT_EQ(forecast.Guess(Key({{9}})), Key({{9}, {9}}));
  EXPECT_EQ(forecast.Guess(Key({{std::numeric_limits<int64_t>::max()}})),
            std::nullopt);
}

}  // namespace
}  // namespace graphlease::executor
