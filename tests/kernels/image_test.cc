// Pooling and resampling.

#include "src/kernels/image/image.h"

#include <limits>
#include <vector>

#include "tests/kernels/image_case.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/small_card.h"
#include "tests/model/image_reference.h"

namespace graphlease::test {
namespace {

using model::Array;
using PoolTest = KernelTest;

KernelCase PoolCase(Pooling pooling, const Window& window, const Operand& input,
                    const Dims& dims) {
  return {{input},
          {DenseLayout(input.layout.type, dims)},
          [=](Frame& frame, const Inputs& in, const Outputs& out) {
            return kernels::Launch(frame, Pool{pooling, window, in[0], out[0]});
          },
          [=](const std::vector<Values>& in) {
            return Result(model::PoolImage(
                pooling, window, {input.layout.dims, Doubles(in[0])}, dims));
          }};
}

TEST_F(PoolTest, CountsOnlyTheTapsThatItShould) {
  using enum Pooling;
  // The last window of each overhangs the padding, as ceil_mode allows.
  const WindowAxis halving = {3, 2, 1, 1, 1};
  const WindowAxis dilated = {3, 3, 2, 1, 0};
  for (const Pooling pooling : {kMax, kSum, kMean, kMeanWithPadding}) {
    for (const DataType type : kFloatTypes) {
      for (const int64_t channels : {5, 12}) {
        ExpectMatchesReference(PoolCase(
            pooling, {halving, dilated},
            {DenseLayout(type, {2, 8, 9, channels})}, {2, 5, 3, channels}));
      }
    }
    ExpectMatchesReference(PoolCase(pooling, {{9, 2, 1, 4, 4}},
                                    {DenseLayout(kF16, {2, 15, 8})},
                                    {2, 8, 8}));
    ExpectMatchesReference(PoolCase(pooling, {dilated, kThree, halving},
                                    {ChannelsFirst(kF32, {1, 9, 2, 8, 3})},
                                    {1, 3, 2, 5, 3}));
  }
}

TEST_F(PoolTest, TakesAChunkOfChannelsInALargeImage) {
  const WindowAxis halving = {3, 2, 1, 1, 1};
  const Draw draw = [normal = Normal()](std::mt19937_64& random, int64_t i) {
    return i % 997 == 5 ? NAN : normal(random, i);
  };
  for (const Pooling pooling : {Pooling::kMax, Pooling::kMean}) {
    for (const DataType type : {kF16, kBF16}) {
      ExpectMatchesReference(OnSmallCard(PoolCase(
          pooling, {halving, halving},
          {DenseLayout(type, {2, 19, 17, 24}), draw}, {2, 10, 9, 24})));
    }
  }
}

TEST_F(PoolTest, TakesPlanesAndSomeChannelsInOneKernel) {
  using enum Pooling;
  // The last window of each overhangs the padding, as ceil_mode allows.
  const Window window = {{3, 2, 1, 1, 1}, {5, 3, 1, 2, 0}};
  for (const Pooling pooling : {kMax, kSum, kMean, kMeanWithPadding}) {
    for (const DataType type : kFloatTypes) {
      for (const int64_t channels : {1, 7, 24}) {
        const Dims in = {2, 18, 13, channels};
        const Dims out = {2, 10, 5, channels};
        KernelCase planar =
            PoolCase(pooling, window, {ChannelsFirst(type, in)}, out);
        planar.outputs = {ChannelsFirst(type, out)};
        ExpectMatchesReference(OnSmallCard(planar));
        EXPECT_EQ(graph_.kernel_nodes, 1);
        KernelCase sliced =
            PoolCase(pooling, window, {SomeChannels(type, in, 8, 16)}, out);
        sliced.outputs = {SomeChannels(type, out, 16, 24)};
        ExpectMatchesReference(sliced);
      }
    }
  }
}

TEST_F(PoolTest, TransposesALargeImageFirst) {
  ExpectMatchesReference(OnSmallCard(
      PoolCase(Pooling::kMax, {kThree, kThree},
               {ChannelsFirst(kF16, {2, 11, 9, 24})}, {2, 11, 9, 24})));
  EXPECT_EQ(graph_.kernel_nodes, 2);
}

TEST_F(PoolTest, TheLargestOfNanAndANumberIsNan) {
  const Number nan = std::numeric_limits<Number>::quiet_NaN();
  ExpectMatchesReference(
      PoolCase(Pooling::kMax, {{.taps = 2, .stride = 2}},
               {DenseLayout(kF32, {1, 6, 1}), Cycle({nan, 1, 2, nan, -3, -4})},
               {1, 3, 1}));
  ExpectMatchesReference(PoolCase(
      Pooling::kMax, {{.taps = 2}},
      {DenseLayout(kF16, {1, 2, 4}), Cycle({nan, 1, 2, -3, 4, nan, 1, -4})},
      {1, 1, 4}));
}

using ResampleTest = KernelTest;

KernelCase ResampleCase(const Layout& image, const Dims& to) {
  const Dims& from = image.dims;
  const int axes = static_cast<int>(to.size()) - 2;
  std::vector<Operand> inputs = {{image}};
  for (int axis = 1; axis <= axes; ++axis) {
    const Dims dims = {to[axis], axis + 1};
    const int64_t beyond = axis == 1 ? 0 : 1;
    inputs.push_back(
        {DenseLayout(kI32, dims), Integers(-beyond, from[axis] - 1 + beyond)});
    inputs.push_back({DenseLayout(kF32, dims)});
  }
  return {inputs,
          {DenseLayout(image.type, to)},
          [](Frame& frame, const Inputs& in, const Outputs& out) {
            Resample resample = {in[0], {}, 0.5F, out[0]};
            for (size_t i = 1; i < in.size(); i += 2)
              resample.axes.push_back({in[i], in[i + 1]});
            return kernels::Launch(frame, resample);
          },
          [=](const std::vector<Values>& in) {
            std::vector<Array> tables;
            for (size_t i = 1; i < in.size(); ++i)
              tables.push_back({inputs[i].layout.dims, Doubles(in[i])});
            return Result(
                model::ResampleImage({from, Doubles(in[0])}, tables, 0.5, to));
          }};
}

TEST_F(ResampleTest, WeighsItsSourcesAndFillsWhereOneIsOutside) {
  for (int axes = 1; axes <= kMaxSpatialAxes; ++axes) {
    const auto first_axes = [axes](Dims dims) {
      dims.erase(dims.begin() + 1 + axes, dims.end() - 1);
      return dims;
    };
    ExpectMatchesReference(ResampleCase(
        ChannelsFirst(kFloatTypes[axes - 1], first_axes({2, 5, 4, 6, 3})),
        first_axes({2, 3, 9, 7, 3})));
  }
}

TEST_F(ResampleTest, TransposesALargeImageFirst) {
  ExpectMatchesReference(OnSmallCard(
      ResampleCase(ChannelsFirst(kF32, {2, 11, 10, 20}), {2, 7, 13, 20})));
  EXPECT_EQ(graph_.kernel_nodes, 2);
}

TEST_F(ResampleTest, TakesSeveralChannelsToAThread) {
  for (const DataType type : kFloatTypes) {
    for (const int64_t channels : {20, 24, 128}) {
      ExpectMatchesReference(OnSmallCard(ResampleCase(
          DenseLayout(type, {2, 5, 6, channels}), {2, 11, 13, channels})));
    }
  }
}

TEST_F(ResampleTest, TakesPlanesAndSomeChannelsInOneKernel) {
  for (const DataType type : kFloatTypes) {
    for (const int64_t channels : {1, 7, 24}) {
      const Dims in = {2, 11, 10, channels};
      const Dims out = {2, 7, 13, channels};
      KernelCase planar = ResampleCase(ChannelsFirst(type, in), out);
      planar.outputs = {ChannelsFirst(type, out)};
      ExpectMatchesReference(OnSmallCard(planar));
      EXPECT_EQ(graph_.kernel_nodes, 1);
      KernelCase sliced = ResampleCase(SomeChannels(type, in, 8, 16), out);
      sliced.outputs = {SomeChannels(type, out, 16, 24)};
      ExpectMatchesReference(sliced);
    }
  }
}

}  // namespace
}  // namespace graphlease::test
