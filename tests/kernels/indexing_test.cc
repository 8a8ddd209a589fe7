// Scan, TopK, GatherElements and Scatter.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "src/kernels/indexing/scatter.h"
#include "src/kernels/reduction/scan.h"
#include "src/kernels/reduction/top_k.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/small_card.h"

namespace graphlease::test {
namespace {

using ScanTest = KernelTest;
using TopKTest = KernelTest;
using ElementsTest = KernelTest;
using Results = std::vector<Values>;

KernelCase ScanCase(const Operand& input, bool multiplies, bool exclusive) {
  const Dims& dims = input.layout.dims;
  return {{input},
          {DenseLayout(input.layout.type, dims)},
          [=](Frame& frame, const Inputs& in, const Outputs& out) {
            return kernels::Launch(frame,
                                   Scan{in[0], multiplies, exclusive, out[0]});
          },
          [=](const Results& in) {
            Values result;
            Number total = 0;
            for (const Number x : in[0]) {
              if (result.size() % dims.back() == 0) total = multiplies ? 1 : 0;
              const Number before = total;
              total = multiplies ? total * x : total + x;
              result.push_back(exclusive ? before : total);
            }
            return Results{result};
          }};
}

TEST_F(ScanTest, CarriesAcrossWarpsAndStretches) {
  for (const int64_t length : {1, 3, 32, 33, 700, 5000}) {
    for (const DataType type : {kF16, kF32, kF64, kI32}) {
      ExpectMatchesReference(
          ScanCase({DenseLayout(type, {5, length}), Integers(-3, 3)}, false,
                   type == kF32));
    }
    ExpectMatchesReference(
        ScanCase({DenseLayout(kI64, {2, length}), Cycle({-1, 1, 1, -1, -1})},
                 true, length > 32));
  }
}

TEST_F(ScanTest, SpreadsLongRowsOverTheCard) {
  for (const DataType type : {kBF16, kF32, kF64, DataType::kInt16, kI64}) {
    const KernelCase sums =
        ScanCase({DenseLayout(type, {2, 20011}), Integers(-3, 3)}, false,
                 SizeOf(type) == 8);
    ExpectMatchesReference(type == kF32 ? OnSmallCard(sums) : sums);
    EXPECT_EQ(graph_.nodes, 3);
  }
  ExpectMatchesReference(ScanCase(
      {{kI32, 8999, {9000}, {-1}}, Cycle({-1, 1, 1, -1, -1})}, true, true));
  const Draw infinities = [](std::mt19937_64&, int64_t i) -> Number {
    return i == 3000 ? INFINITY : i == 7000 ? -INFINITY : 1;
  };
  ExpectMatchesReference(
      ScanCase({DenseLayout(kF32, {9000}), infinities}, false, false));
}

TEST_F(ScanTest, GivesAThreadSeveralElementsOfManyRows) {
  for (const int64_t length : {8, 37, 300, 1000}) {
    for (const DataType type : {kF32, kI64}) {
      ExpectMatchesReference(OnSmallCard(ScanCase(
          {DenseLayout(type, {4200 / length + 1, length}), Integers(-3, 3)},
          false, type == kI64)));
    }
  }
  // Columns, with the other axes exchanged.
  ExpectMatchesReference(ScanCase(
      {{kF32, 0, {91, 91, 11}, {1, 91, 8281}}, Integers(-3, 3)}, false, true));
}

TEST_F(ScanTest, TakesAnyLayout) {
  ExpectMatchesReference(
      ScanCase({{kF32, 0, {9000, 3}, {1, 9000}}}, true, false));
  ExpectMatchesReference(
      ScanCase({{kF32, 99, {3, 100}, {0, -1}}}, false, false));
}

KernelCase TopKCase(const Operand& input, int64_t k, bool largest) {
  Dims dims = input.layout.dims;
  const int64_t length = std::exchange(dims.back(), k);
  return {{input},
          {DenseLayout(kI64, dims)},
          [=](Frame& frame, const Inputs& in, const Outputs& out) {
            return kernels::Launch(frame, TopK{in[0], largest, out[0]});
          },
          [=](const Results& in) {
            const auto less = [](Number a, Number b) {
              return std::isnan(b) ? !std::isnan(a) : a < b;
            };
            Values result;
            std::vector<int> order(length);
            for (auto row = in[0].begin(); row != in[0].end(); row += length) {
              std::iota(order.begin(), order.end(), 0);
              // Tests are not optimized, so this avoids iterators and ranges.
              const Number* const x = &*row;
              std::stable_sort(
                  order.data(), order.data() + length, [&](int a, int b) {
                    return largest ? less(x[b], x[a]) : less(x[a], x[b]);
                  });
              result.insert(result.end(), order.begin(), order.begin() + k);
            }
            return Results{result};
          },
          0};
}

// One for each kernel.
constexpr std::pair<int64_t, int64_t> kLengthsAndKs[] = {
    {300, 1}, {40, 7}, {300, 37}};

TEST_F(TopKTest, OrdersEveryType) {
  for (const DataType type : kAllTypes) {
    for (const auto& [length, k] : kLengthsAndKs)
      ExpectMatchesReference(
          TopKCase({DenseLayout(type, {3, length})}, k, SizeOf(type) != 4));
  }
}

TEST_F(TopKTest, KeepsEqualsInOrderAndPutsNanAboveAll) {
  using Limits = std::numeric_limits<Number>;
  const Draw special = Cycle({0.0, 1, -Limits::infinity(), -0.0,
                              Limits::quiet_NaN(), Limits::infinity(), -1});
  for (const bool largest : {false, true}) {
    for (const auto& [length, k] : kLengthsAndKs)
      ExpectMatchesReference(
          TopKCase({DenseLayout(kF32, {2, length}), special}, k, largest));
    ExpectMatchesReference(
        TopKCase({DenseLayout(kF64, {700}), special}, 700, largest));
  }
}

TEST_F(TopKTest, MergesThePartsOfLongRows) {
  // Two, five and seventeen parts, the last of one element.
  for (const int64_t k : {50, 513, 4097})
    ExpectMatchesReference(TopKCase({DenseLayout(kF32, {2, 4097})}, k, true));
  for (const DataType type : {kF16, kI64}) {
    for (const int64_t k : {1, type == kF16 ? 512 : 16385})
      ExpectMatchesReference(TopKCase({DenseLayout(type, {16385})}, k, k > 1));
  }
  ExpectMatchesReference(TopKCase({DenseLayout(kF32, {65537})}, 5000, false));
}

TEST_F(TopKTest, MergesManyTicketsInPairs) {
  // Five parts, the last of one element, and three.
  for (const int64_t k : {1000, 5000, 16385}) {
    ExpectMatchesReference(
        OnSmallCard(TopKCase({DenseLayout(kF16, {16385})}, k, true)));
  }
  ExpectMatchesReference(
      OnSmallCard(TopKCase({DenseLayout(kI64, {2, 9000})}, 2049, false)));
  const Draw rising = [](std::mt19937_64&, int64_t i) { return i / 3; };
  for (const bool largest : {false, true}) {
    ExpectMatchesReference(OnSmallCard(
        TopKCase({DenseLayout(kI32, {2, 9000}), rising}, 9000, largest)));
  }
}

TEST_F(TopKTest, KeepsEqualsInOrderAcrossParts) {
  const Operand special = {{kF32, 1, {2, 9000}, {1, 2}},
                           Cycle({0.0, -INFINITY, -0.0, NAN, INFINITY, 1, 1})};
  for (const int64_t k : {1, 300, 6000})
    ExpectMatchesReference(TopKCase(special, k, k != 300));
  // All that is large falls to a few threads.
  const Draw clustered = [](std::mt19937_64&, int64_t i) { return i % 512; };
  ExpectMatchesReference(
      TopKCase({DenseLayout(kI32, {9000}), clustered}, 500, true));
}

TEST_F(TopKTest, FindsTheBestOfManyRowsInAnyOrder) {
  ExpectMatchesReference(
      OnSmallCard(TopKCase({DenseLayout(kF32, {17, 1001})}, 1, true)));
  for (const int64_t k : {1, 3, 70}) {
    ExpectMatchesReference(
        OnSmallCard(TopKCase({{kF16, 0, {5, 7, 70}, {1, 5, 35}}}, k, false)));
  }
}

TEST_F(TopKTest, TakesLongAndStridedRows) {
  ExpectMatchesReference(TopKCase({DenseLayout(kF16, {20000})}, 1, true));
  ExpectMatchesReference(TopKCase({DenseLayout(kF16, {20000})}, 2500, true));
  ExpectMatchesReference(TopKCase({{kF32, 0, {9000, 3}, {1, 9000}}}, 1, true));
  ExpectMatchesReference(TopKCase({{kI32, 297, {3, 100}, {1, -3}}}, 9, true));
  EXPECT_THAT(StatusOfLaunch(TopKCase({DenseLayout(kF32, {3})}, 4, true)),
              StatusIs(absl::StatusCode::kInvalidArgument,
                       ::testing::HasSubstr("cannot pick 4")));
}

constexpr int64_t kEntries = 5;
constexpr int64_t kWidth = 8;

// Where in [kEntries, kWidth] index number `i` points along axis 0, or -1.
int64_t Target(const Values& indices, size_t i) {
  const Number entry = indices[i] < 0 ? indices[i] + kEntries : indices[i];
  if (entry < 0 || entry >= kEntries) return -1;
  return static_cast<int64_t>(entry) * kWidth +
         static_cast<int64_t>(i % kWidth);
}

KernelCase GatherCase(DataType type, const Operand& indices, int32_t* error) {
  return {{{DenseLayout(type, {kEntries, kWidth})}, indices},
          {DenseLayout(type, indices.layout.dims)},
          [=](Frame& frame, const Inputs& in, const Outputs& out) {
            frame.index_error = [=] { return error; };
            return kernels::Launch(frame,
                                   GatherElements{in[0], in[1], 0, out[0]});
          },
          [](const Results& in) {
            Values result(in[1].size());
            for (size_t i = 0; i < result.size(); ++i) {
              if (Target(in[1], i) >= 0) result[i] = in[0][Target(in[1], i)];
            }
            return Results{result};
          },
          0};
}

KernelCase ScatterCase(DataType type, const Operand& indices,
                       std::optional<Reduction> reduction, int32_t* error) {
  const Layout data = DenseLayout(type, {kEntries, kWidth});
  const Draw small = Integers(IsUnsigned(type) ? 1 : -2, 2);
  return {
      {{data, small}, indices, {DenseLayout(type, indices.layout.dims), small}},
      {data},
      [=](Frame& frame, const Inputs& in, const Outputs& out) {
        frame.index_error = [=] { return error; };
        return kernels::Launch(
            frame, Scatter{in[0], in[1], in[2], 0, reduction, out[0]});
      },
      [=](const Results& in) {
        Values result = in[0];
        for (size_t i = 0; i < in[1].size(); ++i) {
          if (Target(in[1], i) < 0) continue;
          Number& x = result[Target(in[1], i)];
          const Number update = in[2][i];
          if (!reduction) x = update;
          if (reduction == Reduction::kSum) x += update;
          if (reduction == Reduction::kProduct) x *= update;
          if (reduction == Reduction::kMax) x = std::max(x, update);
          if (reduction == Reduction::kMin) x = std::min(x, update);
        }
        return Results{result};
      },
      0};
}

// The same index all along each row, which then moves in wide words.
Operand RowIndices(const Values& indices) {
  return {{kI64, 0, {std::ssize(indices), kWidth}, {1, 0}},
          [=](std::mt19937_64&, int64_t position) {
            return indices[position / kWidth];
          }};
}

TEST_F(ElementsTest, GathersAndScattersElementsAndRows) {
  const ErrorFlag error;
  for (const DataType type : {DataType::kUInt8, kF16, kF32, kI64}) {
    for (const Operand& indices :
         {RowIndices({3, -5, 1}),
          Operand{DenseLayout(kI32, {2, kWidth}), Cycle({4, 0, -2})}}) {
      ExpectMatchesReference(GatherCase(type, indices, error.get()));
      ExpectMatchesReference(ScatterCase(type, indices, {}, error.get()));
    }
  }
  EXPECT_EQ(*error.get(), 0);
}

TEST_F(ElementsTest, AThreadGathersSeveralOfMany) {
  for (const int64_t beyond : {0, 1}) {
    const ErrorFlag error;
    for (const DataType type : {DataType::kUInt8, kF16, kF32, kI64}) {
      const Operand indices = {
          DenseLayout(type == kF16 ? kI32 : kI64, {301, kWidth}),
          Integers(-kEntries - beyond, kEntries - 1 + beyond)};
      ExpectMatchesReference(
          OnSmallCard(GatherCase(type, indices, error.get())));
    }
    EXPECT_EQ(*error.get(), beyond);
  }
}

TEST_F(ElementsTest, CombinesUpdatesThatCollide) {
  const Operand indices = {DenseLayout(kI64, {25, kWidth}),
                           Integers(-kEntries, kEntries - 1)};
  for (const DataType type :
       {kI32, DataType::kUInt32, kI64, DataType::kUInt64, kF32, kF64}) {
    for (const Reduction reduction : {Reduction::kSum, Reduction::kProduct,
                                      Reduction::kMax, Reduction::kMin})
      ExpectMatchesReference(ScatterCase(type, indices, reduction, nullptr));
  }
}

TEST_F(ElementsTest, AnIndexOutOfRangeIsSkippedAndFlagged) {
  for (const Number bad : {5.0L, -6.0L, 0x1p32L, -0x1p63L}) {
    const Operand indices = RowIndices({2, bad});
    const ErrorFlag errors[3];
    ExpectMatchesReference(GatherCase(kF32, indices, errors[0].get()));
    ExpectMatchesReference(ScatterCase(kF32, indices, {}, errors[1].get()));
    ExpectMatchesReference(
        ScatterCase(kF32, indices, Reduction::kSum, errors[2].get()));
    for (const ErrorFlag& error : errors) EXPECT_EQ(*error.get(), 1) << bad;
  }
}

}  // namespace
}  // namespace graphlease::test
