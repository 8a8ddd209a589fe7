#include "src/kernels/reduction/softmax.h"

#include <cmath>
#include <limits>

#include "tests/kernels/kernel_test.h"
#include "tests/kernels/reference.h"
#include "tests/kernels/small_card.h"

namespace graphlease::test {
namespace {

using SoftmaxTest = KernelTest;

KernelCase CaseOf(const Operand& input, const Layout& output) {
  return {{input},
          {output},
          [](Frame& frame, const Inputs& in, const Outputs& out) {
            return kernels::Launch(frame, graphlease::Softmax{in[0], out[0]});
          },
          [width = output.dims.back()](const std::vector<Values>& in) {
            Values result;
            for (auto row = in[0].begin(); row != in[0].end(); row += width) {
              for (const Number value : Softmax({row, row + width}))
                result.push_back(value);
            }
            return std::vector<Values>{result};
          }};
}

TEST_F(SoftmaxTest, TakesAnyWidth) {
  for (const DataType type : kFloatTypes) {
    for (const int64_t width : {0, 1, 9, 128, 257, 1000, 9001}) {
      const Layout layout = DenseLayout(type, {width > 200 ? 3 : 131, width});
      ExpectMatchesReference(CaseOf({layout, Normal(100, 3)}, layout));
    }
  }
}

TEST_F(SoftmaxTest, SpreadsLongRowsOverTheCard) {
  const Layout layout = DenseLayout(kF32, {2, 40001});
  ExpectMatchesReference(CaseOf({layout, Normal(-50, 2)}, layout));
  EXPECT_EQ(graph_.nodes, 3);
  const Layout halves = DenseLayout(kF16, {3, 9000});
  ExpectMatchesReference(OnSmallCard(CaseOf({halves, Normal(0, 3)}, halves)));
  ExpectMatchesReference(OnSmallCard(
      CaseOf({{kBF16, 1, {9, 8200}, {1, 9}}}, DenseLayout(kBF16, {9, 8200}))));
}

TEST_F(SoftmaxTest, TakesLongRowsThatAreMostlyMasked) {
  constexpr int64_t kWidth = 9000;
  const Values survivors = {-INFINITY, -200, NAN, INFINITY};
  const Draw draw = [&](std::mt19937_64&, int64_t i) {
    return i % kWidth / 3 == 2000 ? survivors[i / kWidth] : -INFINITY;
  };
  const Layout layout = DenseLayout(kF32, {4, kWidth});
  ExpectMatchesReference(CaseOf({layout, draw}, layout));
}

TEST_F(SoftmaxTest, GivesLogarithmsFarBelowTheSmallestFloat) {
  for (const DataType type : kFloatTypes) {
    for (const int64_t width : {1, 9, 1000, 9001, 9008}) {
      const Layout layout = DenseLayout(type, {3, width});
      KernelCase logarithms = CaseOf({layout, Normal(100, 60)}, layout);
      logarithms.launch = [](Frame& frame, const Inputs& in,
                             const Outputs& out) {
        return kernels::Launch(frame, LogSoftmax{in[0], out[0]});
      };
      logarithms.reference =
          [softmax = logarithms.reference](const std::vector<Values>& in) {
            std::vector<Values> out = softmax(in);
            for (Number& value : out[0]) value = std::log(value);
            return out;
          };
      ExpectMatchesReference(logarithms);
    }
  }
}

TEST_F(SoftmaxTest, TakesAnyStrides) {
  ExpectMatchesReference(CaseOf({{kF32, 1, {3, 5, 40}, {200, 1, 5}}},
                                {kF32, 0, {3, 5, 40}, {1, 3, 16}}));
}

TEST_F(SoftmaxTest, TreatsMaskedRowsAsArithmeticDoes) {
  constexpr Number kLowest = std::numeric_limits<float>::lowest();
  const Layout layout = DenseLayout(kF32, {4, 2});
  ExpectMatchesReference(CaseOf(
      {layout,
       Cycle({-INFINITY, -INFINITY, kLowest, kLowest, -INFINITY, 1, NAN, 0})},
      layout));
}

}  // namespace
}  // namespace graphlease::test
