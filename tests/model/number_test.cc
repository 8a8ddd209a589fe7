#include <cmath>
#include <cstddef>
#include <cstdint>

#include "gtest/gtest.h"
#include "src/model/ir/number.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

float FromBits(DataType type, uint16_t bits) {
  return static_cast<float>(
      Load(type, reinterpret_cast<const std::byte*>(&bits), 0).real);
}

TEST(NumberTest, EveryFloat16RoundTripsAndTiesGoToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float value = FromBits(DataType::kFloat16, bits);
    const float tie = (value + FromBits(DataType::kFloat16, bits + 1)) / 2;
    ASSERT_EQ(ToFloat16Bits(value), bits);
    ASSERT_EQ(ToFloat16Bits(-value), bits | 0x8000);
    ASSERT_EQ(ToFloat16Bits(tie), bits + bits % 2);
    ASSERT_EQ(ToFloat16Bits(std::nextafter(tie, 0.0F)), bits);
  }
}

TEST(NumberTest, KnownBitPatterns) {
  EXPECT_EQ(ToFloat16Bits(1), 0x3c00);
  EXPECT_EQ(ToFloat16Bits(65519), 0x7bff);
  EXPECT_EQ(ToFloat16Bits(65520), 0x7c00);
  EXPECT_TRUE(
      std::isnan(FromBits(DataType::kFloat16, ToFloat16Bits(std::nanf("")))));
  EXPECT_EQ(ToBFloat16Bits(1 + 0x1p-8F), 0x3f80);
  EXPECT_EQ(ToBFloat16Bits(1 + 0x3p-8F), 0x3f82);
  EXPECT_EQ(FromBits(DataType::kBFloat16, 0xc040), -3);
}

}  // namespace
}  // namespace graphlease::model
