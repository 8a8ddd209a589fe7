#include "src/kernels/reduction/reduce.h"

#include <cmath>

#include "tests/kernels/kernel_test.h"
#include "tests/kernels/small_card.h"

namespace graphlease::test {
namespace {

using ReduceTest = KernelTest;

Number ReduceRow(Reduction reduction, DataType type, const Number* row,
                 int64_t length) {
  Number sum = 0;
  Number product = 1;
  Number low = INFINITY;
  Number high = -INFINITY;
  for (int64_t i = 0; i < length; ++i) {
    if (std::isnan(row[i])) return row[i];
    sum += row[i];
    if (reduction == Reduction::kProduct) product *= row[i];
    low = row[i] < low ? row[i] : low;
    high = row[i] > high ? row[i] : high;
  }
  switch (reduction) {
    case Reduction::kSum:
      return sum;
    case Reduction::kMean:
      return IsFloat(type) ? sum / length : std::trunc(sum / length);
    case Reduction::kMax:
      return high;
    case Reduction::kMin:
      return low;
    case Reduction::kProduct:
      return product;
  }
  return 0;
}

KernelCase CaseOf(Reduction reduction, const Operand& input) {
  const Layout layout = input.layout;
  const Dims dims(layout.dims.begin(), layout.dims.end() - 1);
  return {{input},
          {DenseLayout(layout.type, dims)},
          [=](Frame& frame, const Inputs& in, const Outputs& out) {
            return kernels::Launch(frame, Reduce{reduction, in[0], out[0]});
          },
          [=](const std::vector<Values>& in) {
            const int64_t length = layout.dims.back();
            Values result(ElementCount(dims));
            for (int64_t i = 0; i < std::ssize(result); ++i) {
              result[i] = ReduceRow(reduction, layout.type,
                                    in[0].data() + i * length, length);
            }
            return std::vector<Values>{result};
          }};
}

TEST_F(ReduceTest, CountsBools) {
  for (const Reduction reduction :
       {Reduction::kSum, Reduction::kMax, Reduction::kMin}) {
    for (const Dims& dims :
         {Dims{5, 3}, Dims{70001}, Dims{80000}, Dims{999, 32}}) {
      // Some short rows are all true, and some all false.
      const Draw draw = [](std::mt19937_64& random, int64_t i) {
        return (random() % 30 == 0) != (i / 320 % 2 == 0);
      };
      KernelCase count =
          CaseOf(reduction, {DenseLayout(DataType::kBool, dims), draw});
      count.outputs[0].type = dims.size() == 1 ? kI64 : kI32;
      ExpectMatchesReference(OnSmallCard(count, 4));
    }
  }
}

TEST_F(ReduceTest, FindsExtremesOfEveryType) {
  for (const DataType type : kAllTypes) {
    const Dims dims = {37, type == DataType::kBool ? 2 : 45};
    ExpectMatchesReference(CaseOf(Reduction::kMax, {DenseLayout(type, dims)}));
    ExpectMatchesReference(CaseOf(Reduction::kMin, {DenseLayout(type, dims)}));
  }
}

TEST_F(ReduceTest, SumsRowsAndColumnsOfAnyLength) {
  for (const DataType type : {kF32, kF16, kF64}) {
    for (const int64_t length : {1, 3, 130, 1500}) {
      ExpectMatchesReference(
          CaseOf(Reduction::kSum, {DenseLayout(type, {2, 3, length})}));
      ExpectMatchesReference(
          CaseOf(Reduction::kMean,
                 {{type, 1, {2, 19, length}, {19 * length, 1, 19}}}));
    }
  }
}

TEST_F(ReduceTest, IntegersAreExact) {
  constexpr int64_t kLarge = int64_t{1} << 56;
  ExpectMatchesReference(CaseOf(Reduction::kSum, {DenseLayout(kI64, {5, 100}),
                                                  Integers(-kLarge, kLarge)}));
  ExpectMatchesReference(
      CaseOf(Reduction::kMean, {DenseLayout(kI32, {5, 100})}));
  ExpectMatchesReference(CaseOf(
      Reduction::kProduct, {DenseLayout(kI64, {5, 7}), Integers(-500, 500)}));
}

TEST_F(ReduceTest, SplitsALongRowBetweenBlocks) {
  ExpectMatchesReference(
      CaseOf(Reduction::kMean, {DenseLayout(kF16, {70001}), Normal(3)}));
  EXPECT_EQ(graph_.kernel_nodes, 2);
  ExpectMatchesReference(
      CaseOf(Reduction::kMean,
             {{DataType::kInt8, 0, {3, 40001}, {1, 3}}, Integers(-10, 100)}));
  EXPECT_EQ(graph_.kernel_nodes, 2);
}

TEST_F(ReduceTest, ReadsLargeInputsInChunks) {
  using enum Reduction;
  const Draw factors = [normal = Normal(0, 0.02)](std::mt19937_64& random,
                                                  int64_t i) -> Number {
    if (i == 777) return NAN;
    return i == 4000 ? -INFINITY : std::exp(normal(random, i));
  };
  for (const DataType type : kFloatTypes) {
    // Along rows, across adjacent rows, and across an outer axis.
    const Layout layouts[] = {DenseLayout(type, {37, 120}),
                              {type, 0, {3, 40, 49}, {1960, 1, 40}},
                              {type, 0, {16, 5, 53}, {1, 848, 16}}};
    for (const Layout& layout : layouts) {
      for (const Reduction reduction : {kMean, kMax, kMin, kProduct})
        ExpectMatchesReference(
            OnSmallCard(CaseOf(reduction, {layout, factors})));
    }
  }
  for (const Layout& layout :
       {DenseLayout(kF16, {40008}), Layout{kF16, 0, {8, 20001}, {1, 8}}}) {
    ExpectMatchesReference(OnSmallCard(CaseOf(kMean, {layout, Normal(3)})));
    EXPECT_EQ(graph_.kernel_nodes, 2);
  }
}

TEST_F(ReduceTest, HandlesNanAndNothing) {
  for (const Reduction reduction :
       {Reduction::kSum, Reduction::kMean, Reduction::kMax, Reduction::kMin,
        Reduction::kProduct}) {
    ExpectMatchesReference(
        CaseOf(reduction,
               {DenseLayout(kF32, {9, 5}), Cycle({1, 2, 3, NAN, -1, 0.5, 4})}));
    ExpectMatchesReference(CaseOf(reduction, {DenseLayout(kF32, {3, 0})}));
    ExpectMatchesReference(CaseOf(reduction, {DenseLayout(kF32, {0, 3})}));
  }
}

}  // namespace
}  // namespace graphlease::test
