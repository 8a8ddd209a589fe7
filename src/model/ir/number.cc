#include "src/model/ir/number.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

template <typename T>
T Read(const std::byte* base, int64_t index) {
  T value;
  std::memcpy(&value, base + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void Write(T value, std::byte* base, int64_t index) {
  std::memcpy(base + index * sizeof(T), &value, sizeof(T));
}

double FromFloat16Bits(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude = std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0) {
    magnitude = std::ldexp(fraction, -24);
  } else if (exponent == 31) {
    magnitude = fraction == 0 ? std::numeric_limits<double>::infinity()
                              : std::numeric_limits<double>::quiet_NaN();
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint32_t ShiftRoundingToEven(uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

uint64_t Truncate(double real, DataType to) {
  if (std::isnan(real)) return 0;
  if (to == DataType::kUInt64 && real >= 0) {
    return real >= 0x1p64 ? std::numeric_limits<uint64_t>::max()
                          : static_cast<uint64_t>(real);
  }
  if (real >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return static_cast<int64_t>(std::max(real, -0x1p63));
}

}  // namespace

uint16_t ToFloat16Bits(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520.0F) return sign | 0x7c00;
  if (magnitude < 0x1p-14F) {
    // Floats just above one half are spaced as float16's subnormals are.
    return sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7ff);
  }
  constexpr uint32_t kExponentBiasGap = (127 - 15) << 23;
  return sign | ShiftRoundingToEven(
                    std::bit_cast<uint32_t>(magnitude) - kExponentBiasGap, 13);
}

uint16_t ToBFloat16Bits(float value) {
  if (std::isnan(value)) return 0x7fc0;
  return ShiftRoundingToEven(std::bit_cast<uint32_t>(value), 16);
}

Number Load(DataType type, const std::byte* base, int64_t index) {
  switch (type) {
    case DataType::kFloat16:
      return {FromFloat16Bits(Read<uint16_t>(base, index))};
    case DataType::kBFloat16:
      return {
          std::bit_cast<float>(uint32_t{Read<uint16_t>(base, index)} << 16)};
    case DataType::kFloat32:
      return {Read<float>(base, index)};
    case DataType::kFloat64:
      return {Read<double>(base, index)};
    default: {
      static_assert(std::endian::native == std::endian::little);
      uint64_t bits = 0;
      std::memcpy(&bits, base + index * SizeOf(type), SizeOf(type));
      return {.integer = Wrap(bits, type)};
    }
  }
}

void Store(DataType type, Number number, std::byte* base, int64_t index) {
  const auto single = static_cast<float>(number.real);
  switch (type) {
    case DataType::kFloat16:
      Write(ToFloat16Bits(single), base, index);
      break;
    case DataType::kBFloat16:
      Write(ToBFloat16Bits(single), base, index);
      break;
    case DataType::kFloat32:
      Write(single, base, index);
      break;
    case DataType::kFloat64:
      Write(number.real, base, index);
      break;
    default:
      std::memcpy(base + index * SizeOf(type), &number.integer, SizeOf(type));
  }
}

Number Convert(Number number, DataType from, DataType to) {
  if (to == DataType::kBool) {
    return {.integer = number.real != 0 || number.integer != 0 ? 1 : 0};
  }
  if (!IsFloat(to)) {
    return {.integer =
                Wrap(IsFloat(from) ? Truncate(number.real, to) : number.integer,
                     to)};
  }
  if (from == DataType::kUInt64) {
    number.real = static_cast<double>(static_cast<uint64_t>(number.integer));
  } else if (!IsFloat(from)) {
    number.real = static_cast<double>(number.integer);
  }
  std::array<std::byte, sizeof(double)> rounded = {};
  Store(to, number, rounded.data(), 0);
  return Load(to, rounded.data(), 0);
}

int64_t Wrap(uint64_t bits, DataType type) {
  if (type == DataType::kBool) return bits != 0 ? 1 : 0;
  const int unused = 64 - 8 * SizeOf(type);
  return IsUnsigned(type) ? static_cast<int64_t>(bits << unused >> unused)
                          : static_cast<int64_t>(bits << unused) >> unused;
}

double LargestFinite(DataType type) {
  switch (type) {
    case DataType::kFloat16:
      return 65504;
    case DataType::kBFloat16:
      return 0x1.fep127;
    case DataType::kFloat32:
      return std::numeric_limits<float>::max();
    default:
      return std::numeric_limits<double>::max();
  }
}

}  // namespace graphlease::model
