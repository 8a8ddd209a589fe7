#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/host/evaluate.h"
#include "src/model/ir/number.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/ir/weight.h"
#include "src/tensor/data_type.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

using ::testing::ElementsAre;

// Transposes, slices, reverses and broadcasts at random.
View Scramble(View view, std::mt19937& random) {
  const auto below = [&random](int64_t limit) {
    return static_cast<int64_t>(random() % limit);
  };
  Dims order(view.dims.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[0], order[below(view.rank())]);
  view = Permute(view, order);
  const int axis = static_cast<int>(below(view.rank()));
  const int64_t extent = view.dims[axis];
  switch (below(5)) {
    case 0:
      return Slice(view, axis, extent - 1, extent, -1);
    case 1:
      return Slice(view, axis, 0, (extent + 1) / 2, 2);
    case 2:
      return Slice(view, axis, extent / 2, extent - extent / 2);
    case 3:
      view.strides[axis] = 0;
      return view;
    default:
      return view;
  }
}

TEST(ViewTest, ComposeReadsWhatACopyWouldHold) {
  std::mt19937 random;
  int composed_count = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const View source =
        Scramble(DenseView(0, DataType::kFloat32, {2, 3, 4}), random);
    Dims dims = source.dims;
    std::swap(dims[random() % 3], dims[random() % 3]);
    const View reader =
        Scramble(DenseView(1, DataType::kFloat32, dims), random);
    const std::optional<View> composed = Compose(source, reader);
    if (dims == source.dims) {
      ASSERT_TRUE(composed.has_value());
    }
    if (!composed.has_value()) continue;
    ++composed_count;
    for (int64_t i = 0; i < reader.count(); ++i) {
      ASSERT_EQ(PositionOf(*composed, i),
                PositionOf(source, PositionOf(reader, i)))
          << FormatView(source) << " through " << FormatView(reader);
    }
  }
  EXPECT_GT(composed_count, 1000);
}

TEST(ViewTest, ReshapeSplitsStridedDimensionsButCannotMergeAcrossAGap) {
  const View columns =
      Slice(DenseView(0, DataType::kFloat32, {6, 24}), 1, 8, 8);
  const View heads = Reshape(columns, {2, 3, 2, 4}).value();
  EXPECT_THAT(heads.strides, ElementsAre(72, 24, 4, 1));
  EXPECT_EQ(heads.offset, 8);
  EXPECT_TRUE(SameElements(heads, columns));
  EXPECT_FALSE(Reshape(columns, {48}).has_value());
}

TEST(WeightTest, AnyViewIsLaidOutInRowMajorOrder) {
  // Longer than the strips in which matrices are transposed.
  const Dims dims = {3, 131, 5};
  for (const DataType from :
       {DataType::kInt8, DataType::kFloat16, DataType::kFloat32}) {
    Values values(ElementCount(dims));
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<double>(i % 127);
    const HostTensor tensor = Tensor(dims, values, from);
    const View whole = DenseView(0, from, dims);
    for (const View& view :
         {whole, Permute(whole, {0, 2, 1}), Permute(whole, {2, 0, 1}),
          Slice(TransposeMatrix(whole), 2, 129, 65, -2),
          Select(Select(Select(whole, 0, 1), 0, 1), 0, 1)}) {
      for (const DataType to : {from, DataType::kFloat16}) {
        const Weight weight = {
            .type = to, .parts = {{tensor.data, view}, {tensor.data, view}}};
        std::vector<std::byte> bytes(WeightBytes(weight));
        MaterializeWeight(weight, bytes);
        for (int64_t i = 0; i < 2 * view.count(); ++i) {
          ASSERT_EQ(
              Convert(Load(to, bytes.data(), i), to, DataType::kFloat64).real,
              values[PositionOf(view, i % view.count())])
              << FormatView(view);
        }
      }
    }
  }
}

}  // namespace
}  // namespace graphlease::model
