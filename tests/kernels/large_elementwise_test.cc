// The vectorized expression kernel and the tiled transposition.

#include <cmath>
#include <limits>
#include <numeric>
#include <string>

#include "src/kernels/device/divisor.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/reduction/reduce.h"
#include "tests/kernels/elementwise_case.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/small_card.h"
#include "tests/model/activation_reference.h"

namespace graphlease::test {
namespace {

using enum Opcode;
using LargeElementwiseTest = KernelTest;
using X = const Values&;

constexpr char kVectorized[] = "vectorized elementwise";
constexpr char kTranspose[] = "tiled transpose";

KernelCase CopyCase(const Layout& from, const Layout& to,
                    const std::string& kernel) {
  KernelCase copy = ElementwiseCase(
      {{from}}, {{kInput, from.type}}, to, [](X x) { return x[0]; }, kernel);
  copy.tolerance = 0;
  return copy;
}

TEST(DivisorTest, DividesAllThatIsBelowTwoToThe31) {
  constexpr uint32_t kMost = std::numeric_limits<int32_t>::max();
  for (const uint32_t divisor :
       {1U, 2U, 3U, 7U, 49U, 641U, 65536U, 65537U, kMost / 2 + 2, kMost}) {
    for (const uint32_t dividend :
         {0U, 1U, divisor - 1, divisor, kMost, kMost / divisor * divisor - 1}) {
      uint32_t quotient = dividend;
      EXPECT_EQ(kernels::Divisor(divisor).TakeRemainder(quotient),
                dividend % divisor);
      EXPECT_EQ(quotient, dividend / divisor);
    }
  }
}

// Halves of the tensor are too small for the vectorized kernel. The output is
// whether the two results have the same bits.
TEST_F(LargeElementwiseTest, GivesTheBitsOfTheKernelForSmallTensors) {
  // Nor does the straight-line kernel take these.
  constexpr int64_t kHalf = 2101;
  const Dims dims = {2 * kHalf};
  // SiLU is one step, unless its sigmoid is read again or has another factor.
  const Instruction sigmoid = {kSigmoid, kF32, {0}};
  std::vector<Expression> expressions = {
      {sigmoid, {kMul, kF32, {0, 2}}},
      {sigmoid,
       {kMul, kF32, {2, 0}},
       {kMul, kF32, {3, 1}},
       {kSub, kF32, {4, 0}}},
      {sigmoid, {kMul, kF32, {0, 2}}, {kAdd, kF32, {3, 2}}},
      {sigmoid, {kMul, kF32, {1, 2}}},
      {{kSigmoid, kF16, {0}}, {kMul, kF16, {0, 2}}},
      {{kGelu, kF16}},
      {{kGeluTanh, kF16}}};
  for (int code = static_cast<int>(kNeg); code <= static_cast<int>(kXor);
       ++code)
    expressions.push_back({{static_cast<Opcode>(code), kF32, {0, 1}}});
  for (Expression& expression : expressions) {
    SCOPED_TRACE(NameOf(expression.back().opcode));
    expression.insert(expression.begin(),
                      {{kInput, kF32, {0}}, {kInput, kF32, {1}}});
    const Layout layout = DenseLayout(kF32, dims);
    KernelCase both = ElementwiseCase(
        {{layout, WithSpecialValues(31)}, {layout, WithSpecialValues(37)}}, {},
        DenseLayout(kBool, dims), [](X) { return 1; });
    both.launch = [&](Frame& frame, const Inputs& in,
                      const Outputs& out) -> absl::Status {
      GL_ASSIGN_OR_RETURN(const View large, frame.Scratch(kF32, dims));
      GL_ASSIGN_OR_RETURN(const View small, frame.Scratch(kF32, dims));
      GL_RETURN_IF_ERROR(LaunchExpecting(kVectorized, frame,
                                         Elementwise{in, expression, large}));
      for (const int64_t offset : {int64_t{0}, kHalf}) {
        const auto half = [&](const View& view) {
          return View{view.buffer, view.type, offset, {kHalf}, {1}};
        };
        GL_RETURN_IF_ERROR(LaunchExpecting(
            "fused elementwise", frame,
            Elementwise{{half(in[0]), half(in[1])}, expression, half(small)}));
      }
      return CompareBits(frame, large, small, out[0]);
    };
    ExpectMatchesReference(OnSmallCard(both));
  }
}

TEST_F(LargeElementwiseTest, RepeatsAValueAlongEachRow) {
  const Dims dims = {131, 36};
  const Layout dense = DenseLayout(kF16, dims);
  for (const DataType type : {kBool, kF16, kF32}) {
    ExpectMatchesReference(OnSmallCard(ElementwiseCase(
        {{dense}, {{type, 1, dims, {3, 0}}}},
        {{kInput, kF16, {0}}, {kInput, kF16, {1}}, {kMul, kF16, {0, 1}}}, dense,
        [](X x) { return x[0] * x[1]; })));
  }
}

TEST_F(LargeElementwiseTest, KeepsValuesForLaterSteps) {
  // t = x + 1; u = t * t; (t < 2 ? u : 3 - t) * u
  const Expression expression = {{kInput, kF16},
                                 {.type = kF16, .real = 1},
                                 {kAdd, kF16, {0, 1}},
                                 {kMul, kF16, {2, 2}},
                                 {.type = kF16, .real = 2},
                                 {kLess, kBool, {2, 4}},
                                 {.type = kF16, .real = 3},
                                 {kSub, kF16, {6, 2}},
                                 {kSelect, kF16, {5, 3, 7}},
                                 {kMul, kF16, {8, 3}}};
  for (const int64_t count : {4096, 4097, 6143}) {
    const Layout layout = DenseLayout(kF16, {count});
    ExpectMatchesReference(
        OnSmallCard(ElementwiseCase({{layout}}, expression, layout, [](X x) {
          const Number t = x[0] + 1;
          return (t < 2 ? t * t : 3 - t) * t * t;
        })));
  }
}

TEST_F(LargeElementwiseTest, GeluOfFp16IsWithinAStep) {
  const Layout layout = DenseLayout(kF16, {4203});
  const Draw draw = [](std::mt19937_64&, int64_t i) -> Number {
    return i < 3 ? Values{NAN, INFINITY, -INFINITY}[i] : (i - 2100) / 200.0;
  };
  for (const Opcode opcode : {kGelu, kGeluTanh}) {
    KernelCase gelu = ElementwiseCase(
        {{layout, draw}}, {{kInput, kF16}, {opcode, kF16}}, layout,
        [opcode](X x) {
          return model::Activate(
              opcode == kGelu ? Activation::kGelu : Activation::kGeluTanh,
              x[0]);
        });
    gelu.tolerance = 0x1p-10;
    ExpectMatchesReference(OnSmallCard(gelu));
  }
}

TEST_F(LargeElementwiseTest, CastsAndFills) {
  const Dims dims = {4203};
  for (const DataType to : {kBool, kF16, kBF16, kF32}) {
    for (const DataType from : {kBool, kF16, kBF16, kF32}) {
      const Draw draw = from == kBool ? AnyOf(kBool) : WithSpecialValues(23);
      KernelCase cast = ElementwiseCase(
          {{DenseLayout(from, dims), draw}}, {{kInput, from}, {kCast, to}},
          DenseLayout(to == kBool ? to : kF32, dims),
          [&](X x) { return Rounded(x[0], to); });
      cast.tolerance = 0;
      ExpectMatchesReference(OnSmallCard(cast));
    }
    ExpectMatchesReference(OnSmallCard(
        ElementwiseCase({}, {{.type = to, .real = 1, .integer = 1}},
                        DenseLayout(to, dims), [](X) { return 1; })));
  }
}

TEST_F(LargeElementwiseTest, TransposesInputsThatLieAcrossTheOutput) {
  const Dims dims = {2, 70, 45};
  const Layout across = {kF16, 0, dims, {3150, 1, 70}};
  const Layout along = DenseLayout(kF32, dims);
  for (const Layout& output : {across, along}) {
    ExpectMatchesReference(OnSmallCard(ElementwiseCase(
        {{across}, {along}},
        {{kInput, kF32, {0}}, {kInput, kF32, {1}}, {kSub, kF32, {0, 1}}},
        output, [](X x) { return x[0] - x[1]; })));
  }
}

TEST_F(LargeElementwiseTest, ReportsOnlyOverflowsOfItsOwnElements) {
  // The straight-line kernel takes the second count.
  const std::pair<int64_t, Number> cases[] = {
      {4100, -60000}, {4100, 0}, {4104, -60000}, {4104, 0}};
  for (const auto& [count, last] : cases) {
    const ErrorFlag flag;
    const Layout layout = DenseLayout(kF16, {count});
    KernelCase sum = ElementwiseCase(
        {{layout,
          [count, last](std::mt19937_64&, int64_t i) {
            return i == count - 1 ? last : -60000;
          }}},
        {{kInput, kF16}, {.type = kF32, .real = 70000}, {kAdd, kF16, {0, 1}}},
        layout, [](X x) { return Rounded(x[0] + 70000, kF16); });
    sum.launch = [&flag, launch = sum.launch](Frame& frame, const Inputs& in,
                                              const Outputs& out) {
      frame.MarkNarrowed(out[0].buffer);
      frame.overflow_error = [&flag] { return flag.get(); };
      return launch(frame, in, out);
    };
    ExpectMatchesReference(OnSmallCard(sum));
    EXPECT_EQ(*flag.get(), last == 0 ? 1 : 0);
  }
}

TEST_F(LargeElementwiseTest, CopiesAnyLayoutExactly) {
  for (const DataType type : {DataType::kUInt8, DataType::kInt16, kI32}) {
    const std::pair<Layout, Layout> copies[] = {
        {DenseLayout(type, {4099}), DenseLayout(type, {4099})},
        {DenseLayout(type, {30, 160}),
         {type, type == kI32 ? 2 : 4, {30, 160}, {192, 1}}},
        {DenseLayout(type, {700, 6}), {type, 2, {700, 6}, {10, 1}}},
        {{type, 0, {1500, 3}, {1, 1500}}, DenseLayout(type, {1500, 3})},
        {{type, 0, {70, 64}, {0, 2}}, {type, 63, {70, 64}, {64, -1}}},
        {{type, 0, Dims(8, 3), {1, 3, 9, 27, 81, 243, 729, 2187}},
         DenseLayout(type, Dims(8, 3))}};
    for (const auto& [from, to] : copies)
      ExpectMatchesReference(OnSmallCard(CopyCase(from, to, kVectorized)));
  }
}

TEST_F(LargeElementwiseTest, CopiesSeveralChunksToAThread) {
  const Dims dims = {3, 131, 48};
  KernelCase copy = CopyCase({kF16, 96, dims, {-48, 144, 1}},
                             {kF16, 8, dims, {131 * 56, 56, 1}}, "");
  ExpectMatchesReference(OnSmallCard(copy));
}

TEST_F(LargeElementwiseTest, TransposesInTiles) {
  for (const DataType type : {DataType::kUInt8, kF16, kF32, kI64}) {
    const std::pair<Layout, Layout> copies[] = {
        {{type, 0, {64, 128}, {1, 64}}, DenseLayout(type, {64, 128})},
        {DenseLayout(type, {2, 17, 131}),
         {type, 3, {2, 17, 131}, {2700, 1, 20}}},
        {{type, 0, {2, 67, 7, 7}, {3283, 1, 469, 67}},
         DenseLayout(type, {2, 67, 7, 7})},
        {{type, 4096, {32, 3, 65}, {1, 32, -64}},
         DenseLayout(type, {32, 3, 65})}};
    for (const auto& [from, to] : copies)
      ExpectMatchesReference(OnSmallCard(CopyCase(from, to, kTranspose)));
  }
}

// The table is made, transposed and summed on the device, which spares the
// host.
TEST_F(LargeElementwiseTest, TakesTensorsThatFillTheCard) {
  constexpr int64_t kRows = 3001;
  constexpr int64_t kColumns = 2056;
  KernelCase sums = {{{DenseLayout(kF32, {kRows}), Integers(-9, 9)},
                      {DenseLayout(kF16, {kColumns}), Integers(-9, 9)}},
                     {DenseLayout(kF32, {kColumns})}};
  sums.launch = [&](Frame& frame, const Inputs& in,
                    const Outputs& out) -> absl::Status {
    const Dims dims = {kRows, kColumns};
    GL_ASSIGN_OR_RETURN(const View table, frame.Scratch(kF32, dims));
    GL_ASSIGN_OR_RETURN(const View turned,
                        frame.Scratch(kF32, {kColumns, kRows}));
    GL_RETURN_IF_ERROR(kernels::Launch(
        frame,
        Elementwise{
            {{in[0].buffer, kF32, 0, dims, {1, 0}},
             {in[1].buffer, kF16, 0, dims, {0, 1}}},
            {{kInput, kF32, {0}}, {kInput, kF32, {1}}, {kAdd, kF32, {0, 1}}},
            table}));
    GL_RETURN_IF_ERROR(LaunchExpecting(
        kTranspose, frame,
        MakeCopy(table, {turned.buffer, kF32, 0, dims, {1, kRows}})));
    return kernels::Launch(frame, Reduce{Reduction::kSum, turned, out[0]});
  };
  sums.reference = [&](const std::vector<Values>& in) {
    const Number total = std::accumulate(in[0].begin(), in[0].end(), Number{0});
    Values out = in[1];
    for (Number& value : out) value = value * kRows + total;
    return std::vector<Values>{out};
  };
  sums.tolerance = 0;
  ExpectMatchesReference(sums);
}

}  // namespace
}  // namespace graphlease::test
