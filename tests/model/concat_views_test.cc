// Split and Concat of images, which should leave no copy.

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/ir/graph.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

constexpr int64_t kChannelAxis = 1;

class ConcatViewsTest : public ::testing::Test {
 protected:
  // Of three channels, which a convolution reads in ONNX's order.
  ValueId Image(int64_t batch = 2) { return g_.RandomInput({batch, 3, 4, 5}); }

  ValueId Conv(ValueId x, int64_t from, int64_t to, int64_t taps = 3,
               int64_t groups = 1) {
    return g_.Op("Conv", {x, g_.RandomWeight({to, from / groups, taps, taps})},
                 {{"pads", Ints(4, taps / 2)}, {"group", groups}});
  }
  ValueId Silu(ValueId x) { return g_.Op("Mul", {x, g_.Op("Sigmoid", {x})}); }
  ValueId Pool(ValueId x) {
    return g_.Op("MaxPool", {x},
                 {{"kernel_shape", Ints{3, 3}}, {"pads", Ints(4, 1)}});
  }
  ValueId Concat(const std::vector<ValueId>& parts) {
    return g_.Op("Concat", parts, {{"axis", kChannelAxis}});
  }
  ValueId Channels(ValueId x, int64_t first, int64_t end) {
    return g_.Op("Slice", {x, g_.List({first}), g_.List({end}),
                           g_.List({kChannelAxis})});
  }

  // Checks the rewritten plan against the plain one, and lists its steps in
  // fp16, without the casts at its ends.
  std::string Fused(ValueId x, int64_t channels) {
    g_.Output(Conv(x, channels, 1));
    const PlannerOptions narrow = {.precision = Precision::kFloat16};
    EXPECT_LT(ErrorAgainstUnfused(g_), 1e-5) << Titles(g_);
    EXPECT_LT(ErrorAgainstUnfused(g_, narrow), 1e-2);
    const std::string titles = Titles(g_, narrow);
    const size_t first = titles.find("Conv");
    return titles.substr(first, titles.rfind(" Conv") - first);
  }

  TestGraph g_{21};
};

TEST_F(ConcatViewsTest, ASplitBlockHasNoCopy) {
  const ValueId x = Silu(Conv(Conv(Image(), 3, 8), 8, 16, 1));
  const ValueId second = Channels(x, 8, 16);
  const ValueId y = g_.Op("Add", {second, Conv(second, 8, 8)});
  const ValueId z = Silu(Conv(y, 8, 8));
  EXPECT_EQ(Fused(Concat({Channels(x, 0, 8), second, y, z}), 32),
            "Conv MatMul+silu Conv+residual Conv+silu");
}

TEST_F(ConcatViewsTest, PoolsReadAndWriteTheirSlices) {
  const ValueId x = Conv(Image(1), 3, 8);
  const ValueId y = Pool(x);
  EXPECT_EQ(Fused(Concat({x, y, Pool(y)}), 24), "Conv Pool(max) Pool(max)");
}

TEST_F(ConcatViewsTest, GrowingConcatenationsAreViewsOfTheLast) {
  std::vector<ValueId> features = {Conv(Image(), 3, 8)};
  for (const int64_t channels : {8, 16, 24})
    features.push_back(Conv(Concat(features), channels, 8));
  EXPECT_EQ(Fused(Concat(features), 32), "Conv Conv Conv Conv");
}

TEST_F(ConcatViewsTest, NestedConcatenationsShareOneBuffer) {
  const ValueId x = Conv(Image(), 3, 8);
  const ValueId inner = Concat({Pool(x), x});
  EXPECT_EQ(Fused(Concat({Conv(inner, 16, 8), inner}), 24),
            "Conv Pool(max) Conv");
}

TEST_F(ConcatViewsTest, APartThatIsThereTwiceIsCopiedOnce) {
  const ValueId x = Conv(Image(), 3, 8);
  EXPECT_EQ(Fused(Concat({x, x}), 16), "Conv Elementwise(copy)");
}

TEST_F(ConcatViewsTest, HalvesThatChangePlacesAreCopied) {
  const ValueId x = Conv(Image(), 3, 16);
  EXPECT_EQ(Fused(Concat({Channels(x, 8, 16), Channels(x, 0, 8), Pool(x)}), 32),
            "Conv Pool(max) Elementwise(copy) Elementwise(copy)");
}

TEST_F(ConcatViewsTest, AnUnalignedPartIsCopied) {
  const ValueId x = Conv(Image(), 3, 6);
  EXPECT_EQ(Fused(Concat({x, Conv(x, 6, 10, 3, 2)}), 16),
            "Conv Conv Elementwise(copy) Elementwise(copy)");
}

TEST_F(ConcatViewsTest, AGroupedConvolutionKeepsADenseInput) {
  const ValueId x = Conv(Image(), 3, 8);
  EXPECT_EQ(Fused(Concat({x, Conv(x, 8, 8, 3, 2)}), 16),
            "Conv Conv Elementwise(copy)");
}

TEST(RandomConcatViewsTest, EveryNetworkComputesWhatItDidWithCopies) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    TestGraph g(21);
    struct Image {
      ValueId id;
      int64_t channels;
    };
    const auto convolve = [&](const Image& x, int64_t channels) {
      const int64_t taps = random() % 2 == 0 ? 1 : 3;
      const ValueId filter = g.RandomWeight({channels, x.channels, taps, taps});
      return Image{g.Op("Conv", {x.id, filter}, {{"pads", Ints(4, taps / 2)}}),
                   channels};
    };
    std::vector<Image> images = {
        convolve({g.RandomInput({1 + seed % 2, 3, 2, 1 + seed % 3}), 3}, 8)};
    const auto any = [&] { return images[random() % images.size()]; };
    while (images.size() < 12) {
      const Image x = any();
      const Image last = images.back();
      const auto move = random() % 6;
      if (move == 0 || last.channels > 24) {
        images.push_back(convolve(last, 4 + 4 * (random() % 2)));
      } else if (move == 1) {
        images.push_back({g.Op("Tanh", {x.id}), x.channels});
      } else if (move == 2 && x.channels % 8 == 0) {
        for (const int64_t first : {int64_t{0}, x.channels / 2}) {
          images.push_back({g.Op("Slice", {x.id, g.List({first}),
                                           g.List({first + x.channels / 2}),
                                           g.List({kChannelAxis})}),
                            x.channels / 2});
        }
      } else {
        const Image first =
            move == 3 && images.size() > 1 ? images.end()[-2] : x;
        images.push_back(
            {g.Op("Concat", {first.id, last.id}, {{"axis", kChannelAxis}}),
             first.channels + last.channels});
      }
    }
    g.Output(convolve(images.back(), 4).id);
    g.Output(convolve(any(), 4).id);
    ASSERT_LT(ErrorAgainstUnfused(g), 1e-5) << seed << ": " << Titles(g);
  }
}

}  // namespace
}  // namespace graphlease::model
