#include "src/kernels/elementwise/elementwise.h"

#include <cmath>
#include <limits>

#include "tests/kernels/elementwise_case.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/reference.h"
#include "tests/kernels/small_card.h"

namespace graphlease::test {
namespace {

using enum Opcode;
using testing::HasSubstr;
using SmallElementwiseTest = KernelTest;

// Each case runs on the kernels for small tensors, and on those for large ones.
class ElementwiseTest : public KernelTest,
                        public testing::WithParamInterface<bool> {
 protected:
  static bool IsLarge() { return GetParam(); }
  static int64_t Count() { return IsLarge() ? 4099 : 203; }

  void Expect(const KernelCase& kernel_case) {
    ExpectMatchesReference(IsLarge() ? OnSmallCard(kernel_case) : kernel_case);
  }

  static KernelCase BinaryCase(Opcode opcode, DataType type, DataType result,
                               const Draw& a, const Draw& b,
                               const Formula& formula) {
    const Layout layout = DenseLayout(type, {Count()});
    return ElementwiseCase(
        {{layout, a}, {layout, b}},
        {{kInput, type, {0}}, {kInput, type, {1}}, {opcode, result, {0, 1}}},
        DenseLayout(result, {Count()}), formula);
  }
};

INSTANTIATE_TEST_SUITE_P(, ElementwiseTest, testing::Bool(),
                         [](const auto& test) {
                           return test.param ? "Large" : "Small";
                         });

constexpr Number kNan = std::numeric_limits<Number>::quiet_NaN();

Number First(const Values& x) { return x[0]; }

Number Wrapped(__int128 value, DataType type) {
  const int spare_bits = 64 - 8 * SizeOf(type);
  const uint64_t high = static_cast<uint64_t>(value) << spare_bits;
  return IsUnsigned(type) ? Number(high >> spare_bits)
                          : Number(static_cast<int64_t>(high) >> spare_bits);
}

TEST_P(ElementwiseTest, ComputesEachFunctionOfFloats) {
  using X = const Values&;
  const std::vector<std::pair<Opcode, Formula>> functions = {
      {kNeg, [](X x) { return -x[0]; }},
      {kAbs, [](X x) { return std::abs(x[0]); }},
      {kRelu, [](X x) { return std::fmax(x[0], 0); }},
      {kSqrt, [](X x) { return std::sqrt(x[0]); }},
      {kExp, [](X x) { return std::exp(x[0]); }},
      {kLog, [](X x) { return std::log(x[0]); }},
      {kErf, [](X x) { return std::erf(x[0]); }},
      {kTanh, [](X x) { return std::tanh(x[0]); }},
      {kSigmoid, [](X x) { return 1 / (1 + std::exp(-x[0])); }},
      {kSin, [](X x) { return std::sin(x[0]); }},
      {kCos, [](X x) { return std::cos(x[0]); }},
      {kExpm1, [](X x) { return std::expm1(x[0]); }},
      {kLog1p, [](X x) { return std::log1p(x[0]); }},
      {kTan, [](X x) { return std::tan(x[0]); }},
      {kAsin, [](X x) { return std::asin(x[0]); }},
      {kAcos, [](X x) { return std::acos(x[0]); }},
      {kAtan, [](X x) { return std::atan(x[0]); }},
      {kSinh, [](X x) { return std::sinh(x[0]); }},
      {kCosh, [](X x) { return std::cosh(x[0]); }},
      {kAsinh, [](X x) { return std::asinh(x[0]); }},
      {kAcosh, [](X x) { return std::acosh(x[0]); }},
      {kAtanh, [](X x) { return std::atanh(x[0]); }},
      {kRound, [](X x) { return std::nearbyint(x[0]); }},
      {kFloor, [](X x) { return std::floor(x[0]); }},
      {kCeil, [](X x) { return std::ceil(x[0]); }},
      {kGelu,
       [](X x) { return x[0] / 2 * std::erfc(-x[0] / std::sqrt(2.0L)); }},
      {kGeluTanh, [](X x) { return GeluTanh(x[0]); }},
      {kAdd, [](X x) { return x[0] + x[1]; }},
      {kSub, [](X x) { return x[0] - x[1]; }},
      {kMul, [](X x) { return x[0] * x[1]; }},
      {kDiv, [](X x) { return x[0] / x[1]; }},
      {kRemainder, [](X x) { return std::fmod(x[0], x[1]); }},
      {kModulo, [](X x) { return x[0] - std::floor(x[0] / x[1]) * x[1]; }},
      {kPow, [](X x) { return std::pow(x[0], x[1]); }},
      {kMin, [](X x) { return std::fmin(x[0], x[1]); }},
      {kMax, [](X x) { return std::fmax(x[0], x[1]); }}};
  for (const auto& [opcode, formula] : functions) {
    SCOPED_TRACE(static_cast<int>(opcode));
    for (const DataType type : {kF32, kF64}) {
      Expect(BinaryCase(opcode, type, type, Normal(0, 2), Integers(1, 3),
                        formula));
    }
  }
}

TEST_P(ElementwiseTest, IntegersAreExactAndWrap) {
  using Wide = __int128;
  const std::pair<Opcode, Wide (*)(Wide, Wide)> functions[] = {
      {kNeg, [](Wide a, Wide) { return -a; }},
      {kAbs, [](Wide a, Wide) { return a < 0 ? -a : a; }},
      {kAdd, [](Wide a, Wide b) { return a + b; }},
      {kSub, [](Wide a, Wide b) { return a - b; }},
      {kMul, [](Wide a, Wide b) { return a * static_cast<int64_t>(b); }},
      {kDiv, [](Wide a, Wide b) { return b == 0 ? 0 : a / b; }},
      {kRemainder, [](Wide a, Wide b) { return b == 0 ? 0 : a % b; }},
      {kModulo, [](Wide a, Wide b) { return b == 0 ? 0 : (a % b + b) % b; }},
      {kAnd, [](Wide a, Wide b) { return a & b; }},
      {kOr, [](Wide a, Wide b) { return a | b; }},
      {kShiftLeft, [](Wide a, Wide b) { return b < 0 ? 0 : a << b; }},
      {kShiftRight, [](Wide a, Wide b) { return a >> (b < 0 ? 127 : b); }},
      {kMin, [](Wide a, Wide b) { return std::min(a, b); }},
      {kMax, [](Wide a, Wide b) { return std::max(a, b); }},
      {kXor, [](Wide a, Wide b) { return a ^ b; }}};
  for (const DataType type :
       {DataType::kInt8, DataType::kUInt16, kI32, kI64, DataType::kUInt64}) {
    for (const auto& entry : functions) {
      SCOPED_TRACE(static_cast<int>(entry.first));
      const bool small = (entry.first >= kDiv && entry.first <= kModulo) ||
                         entry.first >= kShiftLeft;
      const Draw second =
          small ? Integers(IsUnsigned(type) ? 0 : -3, 3) : AnyOf(type);
      Expect(BinaryCase(
          entry.first, type, type, AnyOf(type), second, [&](const Values& x) {
            return Wrapped(
                entry.second(static_cast<Wide>(x[0]), static_cast<Wide>(x[1])),
                type);
          }));
    }
  }
}

TEST_P(ElementwiseTest, ComparesAndCombinesTruths) {
  using X = const Values&;
  for (const DataType type : {kF16, kF64, kI64}) {
    const Draw few = Integers(-2, 2);
    Expect(BinaryCase(kEqual, type, kBool, few, few,
                      [](X x) { return x[0] == x[1]; }));
    Expect(BinaryCase(kLess, type, kBool, few, few,
                      [](X x) { return x[0] < x[1]; }));
    Expect(BinaryCase(kLessOrEqual, type, kBool, few, few,
                      [](X x) { return x[0] <= x[1]; }));
  }
  const Draw truth = AnyOf(kBool);
  Expect(BinaryCase(kNot, kBool, kBool, truth, truth,
                    [](X x) { return x[0] == 0; }));
  Expect(BinaryCase(kAnd, kBool, kBool, truth, truth,
                    [](X x) { return x[0] * x[1]; }));
  Expect(BinaryCase(kOr, kBool, kBool, truth, truth,
                    [](X x) { return x[0] + x[1] > 0; }));
  Expect(BinaryCase(kXor, kBool, kBool, truth, truth,
                    [](X x) { return x[0] != x[1]; }));
}

TEST_P(ElementwiseTest, PassesNanOn) {
  using X = const Values&;
  const Draw a = Cycle({kNan, 1, -1});
  const Draw b = Cycle({0, kNan});
  Expect(BinaryCase(kIsNan, kF16, kBool, a, b,
                    [](X x) { return std::isnan(x[0]); }));
  Expect(BinaryCase(kMax, kF32, kF32, a, b, [](X x) {
    return std::isnan(x[0] + x[1]) ? kNan : std::fmax(x[0], x[1]);
  }));
  Expect(BinaryCase(kMin, kF32, kF32, a, b, [](X x) {
    return std::isnan(x[0] + x[1]) ? kNan : std::fmin(x[0], x[1]);
  }));
}

TEST_P(ElementwiseTest, CastsBetweenAllTypes) {
  for (const DataType from : kAllTypes) {
    for (const DataType to : {kBool, DataType::kUInt8, kI64, kBF16, kF64}) {
      const Draw draw = IsFloat(from) ? Cycle({0, 0.5, 1.75, 100.25, 3.14159})
                                      : Integers(0, 127);
      KernelCase cast = ElementwiseCase(
          {{DenseLayout(from, {Count()}), draw}}, {{kInput, from}, {kCast, to}},
          DenseLayout(to, {Count()}),
          [&](const Values& x) { return Rounded(x[0], to); });
      cast.tolerance = 0;
      SCOPED_TRACE(NameOf(to));
      Expect(cast);
    }
  }
}

TEST_P(ElementwiseTest, OnlyCastsRoundTo16Bits) {
  // The fp64 output takes the general kernel.
  for (const DataType output : {kF32, kF64}) {
    KernelCase cast = ElementwiseCase(
        {{DenseLayout(kF32, {Count()})}},
        {{kInput, kF16}, {kCast, kF16}, {kSub, kF16, {0, 1}}},
        DenseLayout(output, {Count()}),
        [](const Values& x) { return x[0] - Rounded(x[0], kF16); });
    cast.tolerance = 0;
    Expect(cast);
  }
}

TEST_P(ElementwiseTest, TurnsAnIntegerMaskIntoAnAdditiveOne) {
  constexpr double kLowest = std::numeric_limits<float>::lowest();
  const Expression expression = {{kInput, kI64},
                                 {.type = kI64, .integer = 1},
                                 {kEqual, kBool, {0, 1}},
                                 {.type = kF32, .real = 0},
                                 {.type = kF32, .real = kLowest},
                                 {kSelect, kF32, {2, 3, 4}}};
  const Dims dims = {2, Count() / 14 + 1, 7};
  Expect(ElementwiseCase(
      {{{kI64, 0, dims, {7, 0, 1}}, Integers(0, 1)}}, expression,
      DenseLayout(kF32, dims),
      [&](const Values& x) { return x[0] == 1 ? 0 : kLowest; }));
}

TEST_P(ElementwiseTest, MixesSixInputsOfAnyLayout) {
  const Expression expression = {
      {kInput, kF32, {0}},       {kInput, kF32, {1}},  {kInput, kF32, {2}},
      {kInput, kF32, {3}},       {kInput, kF32, {4}},  {kInput, kBool, {5}},
      {kMul, kF32, {0, 1}},      {kAdd, kF32, {6, 2}}, {kSub, kF32, {3, 4}},
      {kSelect, kF32, {5, 7, 8}}};
  for (const DataType type : {kF32, kF16, kBF16, kF64}) {
    for (const int64_t n : {1, 7, 132, 136}) {
      const int64_t m = IsLarge() ? 1500 / n + 6 : 5;
      const Dims dims = {3, m, n};
      KernelCase mix =
          ElementwiseCase({{DenseLayout(type, dims)},
                           {{kF32, 0, dims, {0, 0, 1}}},
                           {{kF16, 0, dims, {m, 1, 0}}},
                           {{type, 2, dims, {1, 3, 3 * m}}},
                           {{kBF16, n - 1, dims, {m * n, n, -1}}},
                           {DenseLayout(kBool, dims)}},
                          expression, {type, 8, dims, {m * (n + 8), n + 8, 1}},
                          [](const Values& x) {
                            return x[5] != 0 ? x[0] * x[1] + x[2] : x[3] - x[4];
                          });
      // The expression itself is in fp32.
      if (type == kF64) mix.tolerance = 1e-6;
      Expect(mix);
    }
  }
}

TEST_F(SmallElementwiseTest, CopiesAnyLayoutExactly) {
  for (const DataType type : {DataType::kUInt8, kF16, kF32, kI64}) {
    const std::pair<Layout, Layout> copies[] = {
        {DenseLayout(type, {}), DenseLayout(type, {})},
        {DenseLayout(type, {4, 0, 3}), DenseLayout(type, {4, 0, 3})},
        {DenseLayout(type, {9, 160}), {type, 16, {9, 160}, {192, 1}}},
        {DenseLayout(type, {9, 6}), {type, 2, {9, 6}, {10, 1}}},
        {{type, 0, {33, 17}, {1, 33}}, DenseLayout(type, {33, 17})},
        {{type, 0, Dims(8, 2), {1, 2, 4, 8, 16, 32, 64, 128}},
         DenseLayout(type, Dims(8, 2))}};
    for (const auto& [from, to] : copies) {
      KernelCase copy = ElementwiseCase({{from}}, {{kInput, type}}, to, First);
      copy.tolerance = 0;
      ExpectMatchesReference(copy);
    }
  }
}

TEST_P(ElementwiseTest, Fills) {
  constexpr int64_t kOdd = (int64_t{1} << 62) + 1;
  Expect(ElementwiseCase({}, {{.type = kI64, .integer = kOdd}},
                         DenseLayout(kI64, {Count()}),
                         [&](const Values&) { return kOdd; }));
  Expect(ElementwiseCase({}, {{.type = kF16, .real = 1.5}},
                         DenseLayout(kF16, {Count()}),
                         [](const Values&) { return 1.5; }));
}

TEST_F(SmallElementwiseTest, RefusesWhatItCannotRunSafely) {
  constexpr absl::StatusCode kInvalid = absl::StatusCode::kInvalidArgument;
  const Layout ints = DenseLayout(kI32, {4});
  const auto status_of = [&](const Expression& expression,
                             const Layout& output) {
    return StatusOfLaunch(ElementwiseCase({{ints}}, expression, output, First));
  };
  EXPECT_THAT(status_of({{kInput, kI32, {1}}}, ints),
              StatusIs(kInvalid, HasSubstr("not given")));
  EXPECT_THAT(status_of({{kNeg, kI32, {0}}}, ints),
              StatusIs(kInvalid, HasSubstr("not yet defined")));
  EXPECT_THAT(status_of({{kInput, kI32}, {kExp, kI32}}, ints),
              StatusIs(kInvalid, HasSubstr("floating")));
  EXPECT_THAT(status_of({{kInput, kI32}}, DenseLayout(kI32, {5})),
              StatusIs(kInvalid, HasSubstr("dims [5]")));
  EXPECT_THAT(status_of({{kInput, kI32}}, {kI32, 0, {4}, {0}}),
              StatusIs(kInvalid, HasSubstr("broadcast")));

  KernelCase overrun = ElementwiseCase({{ints}}, {}, ints, First);
  overrun.launch = [](Frame& frame, Inputs in, const Outputs& out) {
    in[0].offset = 1;
    return kernels::Copy(frame, in[0], out[0]);
  };
  EXPECT_THAT(StatusOfLaunch(overrun),
              StatusIs(kInvalid, HasSubstr("outside its buffer of 16 bytes")));
}

}  // namespace
}  // namespace graphlease::test
