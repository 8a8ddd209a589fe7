// Division by a number that the host knows, in three instructions.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_DIVISOR_H_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_DIVISOR_H_

#include <bit>
#include <cstdint>

namespace graphlease::kernels {

// Granlund and Montgomery's method. The divisor and every dividend are below
// 2^31.
class Divisor {
 public:
  Divisor() = default;
  explicit constexpr Divisor(int64_t value)
      : value_(static_cast<uint32_t>(value)),
        shift_(std::bit_width(value_ - 1)),
        multiplier_(static_cast<uint32_t>(
            (((uint64_t{1} << shift_) - value_) << 32) / value_ + 1)) {}

  constexpr uint32_t value() const { return value_; }

  // Divides `dividend` in place.
  constexpr uint32_t TakeRemainder(uint32_t& dividend) const {
    const uint32_t whole = dividend;
    const auto high =
        static_cast<uint32_t>(uint64_t{whole} * multiplier_ >> 32);
    dividend = (high + whole) >> shift_;
    return whole - dividend * value_;
  }

 private:
  uint32_t value_ = 1;
  uint32_t shift_ = 0;
  uint32_t multiplier_ = 1;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_DIVISOR_H_
