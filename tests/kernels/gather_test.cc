#include "src/kernels/indexing/gather.h"

#include <limits>

#include "tests/kernels/kernel_test.h"

namespace graphlease::test {
namespace {

using GatherTest = KernelTest;

KernelCase CaseOf(const Layout& data, const Operand& indices, int axis,
                  int32_t* index_error) {
  const int64_t entries = data.dims[axis];
  const int64_t outer =
      ElementCount({data.dims.begin(), data.dims.begin() + axis});
  const int64_t inner =
      ElementCount({data.dims.begin() + axis + 1, data.dims.end()});
  Dims dims = data.dims;
  dims.insert(dims.erase(dims.begin() + axis), indices.layout.dims.begin(),
              indices.layout.dims.end());
  return {{{data}, indices},
          {DenseLayout(data.type, dims)},
          [=](Frame& frame, const Inputs& in, const Outputs& out) {
            frame.index_error = [=] { return index_error; };
            return kernels::Launch(frame, Gather{in[0], in[1], axis, out[0]});
          },
          [=](const std::vector<Values>& in) {
            Values result;
            for (int64_t i = 0; i < outer; ++i) {
              for (const Number index : in[1]) {
                const Number entry = index < 0 ? index + entries : index;
                for (int64_t j = 0; j < inner; ++j) {
                  const bool valid = entry >= 0 && entry < entries;
                  result.push_back(
                      valid
                          ? in[0][(i * entries + static_cast<int64_t>(entry)) *
                                      inner +
                                  j]
                          : 0);
                }
              }
            }
            return std::vector<Values>{result};
          },
          0};
}

TEST_F(GatherTest, PicksAlongEachAxis) {
  const ErrorFlag error;
  for (const DataType type : {DataType::kBool, kF16, kF32, kI64}) {
    for (int axis = 0; axis < 3; ++axis) {
      const Layout data = DenseLayout(type, {5, 7, 16});
      const Draw index = Integers(-data.dims[axis], data.dims[axis] - 1);
      ExpectMatchesReference(
          CaseOf(data, {DenseLayout(axis == 1 ? kI32 : kI64, {2, 3}), index},
                 axis, error.get()));
    }
  }
  EXPECT_EQ(*error.get(), 0);
}

TEST_F(GatherTest, TakesAnyLayout) {
  const Draw index = Integers(-5, 4);
  ExpectMatchesReference(CaseOf({kF32, 3, {5, 9}, {1, 6}},
                                {{kI64, 8, {3, 5}, {0, -2}}, index}, 0,
                                nullptr));
  // Each row is a whole number of wide words, but the rows start between them.
  ExpectMatchesReference(CaseOf({kF32, 0, {5, 8}, {9, 1}},
                                {DenseLayout(kI32, {6}), index}, 0, nullptr));
  ExpectMatchesReference(CaseOf(DenseLayout(kF64, {5}),
                                {DenseLayout(kI64, {}), index}, 0, nullptr));
  ExpectMatchesReference(CaseOf(DenseLayout(kF32, {5, 4}),
                                {DenseLayout(kI64, {0}), index}, 0, nullptr));
}

TEST_F(GatherTest, AnIndexOutOfRangeGivesZerosAndIsFlagged) {
  using Limits = std::numeric_limits<int64_t>;
  for (const int64_t bad : {int64_t{5}, int64_t{-6}, int64_t{1} << 32,
                            Limits::min(), Limits::max()}) {
    const ErrorFlag error;
    ExpectMatchesReference(CaseOf(
        DenseLayout(kF32, {5, 8}),
        {DenseLayout(kI64, {3}), Cycle({4, Number(bad), -5})}, 0, error.get()));
    EXPECT_EQ(*error.get(), 1) << bad;
  }
  ExpectMatchesReference(CaseOf(DenseLayout(kF32, {0, 8}),
                                {DenseLayout(kI32, {2}), Cycle({0, -1})}, 0,
                                nullptr));
}

}  // namespace
}  // namespace graphlease::test
