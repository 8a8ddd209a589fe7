#include <cstdint>
#include <numeric>
#include <optional>
#include <random>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/base/data_type.h"
#include "src/model/host/evaluate.h"
#include "src/model/tensor.h"
#include "src/model/view.h"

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

}  // namespace
}  // namespace graphlease::model
