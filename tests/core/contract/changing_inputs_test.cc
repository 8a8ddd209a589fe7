// Inputs as they change in a server: buffers, shapes, strides and batch sizes.

#include <algorithm>
#include <numeric>

#include "src/base/status_macros.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

using NewBuffers = SessionTest;
using Shapes = SessionTest;
using Buckets = SessionTest;
using OwnCopies = SessionTest;

constexpr int kGuard = -77;

absl::Status DoublePlain(Recorder& recorder, const int* x, int* y) {
  return recorder.Launch("double", ScaleKernel, kShape, x, y, 2, 2);
}

absl::Status DoubleBound(Recorder& recorder, In<int> x, Out<int> y) {
  return recorder.Launch("double", ScaleKernel, kShape, x, y, 2, 2);
}

absl::Status DoubleStaged(Recorder& recorder, In<int> x, Out<int> y) {
  GL_ASSIGN_OR_RETURN(const int* from, recorder.Stage(x));
  GL_ASSIGN_OR_RETURN(int* to, recorder.Stage(y));
  return DoublePlain(recorder, from, to);
}

// Passes one input in each of the three ways, under keys 0 to 2.
template <typename Buffer>
void ExpectDoubled(Session& session, const Buffer& x, const Ints& doubled) {
  const Buffer y(Ints(6, kGuard));
  EXPECT_OK(session.Run(0, DoublePlain, x.get(), y.get()));
  EXPECT_OK(session.Run(1, DoubleBound, In(x.get(), 2), Out(y.get() + 2, 2)));
  EXPECT_OK(session.Run(2, DoubleStaged, In(x.get(), 2), Out(y.get() + 4, 2)));
  EXPECT_OK(session.Synchronize());
  EXPECT_EQ(y.Read(), Ints({doubled[0], doubled[1], doubled[0], doubled[1],
                            doubled[0], doubled[1]}));
}

TEST_F(NewBuffers, AtNewAddressesGiveTheirOwnAnswers) {
  std::vector<DeviceBuffer> device;
  std::vector<PinnedBuffer> host;
  for (int i = 1; i <= 10; ++i) {
    ExpectDoubled(session_, device.emplace_back(Ints{i, -i}), {2 * i, -2 * i});
    ExpectDoubled(session_, host.emplace_back(Ints{-i, i}), {-2 * i, 2 * i});
  }
  EXPECT_EQ(session_.stats().fallbacks, 0);
}

TEST_F(NewBuffers, AtTheAddressesOfFreedOnesGiveTheirOwnAnswers) {
  for (int i = 1; i <= 10; ++i) {
    ExpectDoubled(session_, DeviceBuffer({i, -i}), {2 * i, -2 * i});
  }
  for (int i = 1; i <= 10; ++i) {
    ExpectDoubled(session_, PinnedBuffer({-i, i}), {-2 * i, 2 * i});
  }
  EXPECT_EQ(session_.stats().fallbacks, 0);
}

TEST_F(NewBuffers, AreNotNeededForAHostInputThatIsRewrittenInPlace) {
  const PinnedBuffer x({0, 0});
  const PinnedBuffer y(Ints(4));
  EXPECT_OK(session_.Capture(0, DoubleBound, In(x.get(), 2), Out(&y[0], 2)));
  EXPECT_OK(session_.Capture(1, DoubleStaged, In(x.get(), 2), Out(&y[2], 2)));
  for (int step = 1; step <= 100; ++step) {
    x[1] = step;
    EXPECT_OK(session_.Replay(0));
    EXPECT_OK(session_.Replay(1));
    EXPECT_OK(session_.Synchronize());
    ASSERT_EQ(y.Read(), Ints({0, 2 * step, 0, 2 * step}));
  }
}

struct Window {
  int rows;
  int columns;
  int stride;
  int scale;
};

absl::Status PackWindow(Recorder& recorder, const int* x, int* y, Window w) {
  for (int row = 0; row < w.rows; ++row) {
    GL_RETURN_IF_ERROR(recorder.Launch("row", ScaleKernel, kShape,
                                       x + row * w.stride, y + row * w.columns,
                                       w.columns, w.scale));
  }
  return absl::OkStatus();
}

class Windows : public SessionTest {
 protected:
  Windows() { std::iota(&x_[0], &x_[kSize], 0); }

  void ExpectEveryCallPacks(const GraphKey& key, Window w) {
    Ints expected(kSize, kGuard);
    for (int i = 0; i < w.rows * w.columns; ++i) {
      expected[i] = (i / w.columns * w.stride + i % w.columns) * w.scale;
    }
    for (int call = 0; call < kCalls; ++call) {
      std::fill_n(y_.get(), kSize, kGuard);
      EXPECT_OK(session_.Run(key, PackWindow, x_.get(), y_.get(), w));
      EXPECT_OK(session_.Synchronize());
      EXPECT_EQ(y_.Read(), expected) << "in call " << call;
    }
  }

  static constexpr int kSize = 24;
  const PinnedBuffer x_{Ints(kSize)};
  const PinnedBuffer y_{Ints(kSize)};
};

TEST_F(Windows, FollowOnlyAnExtentOnlyAStrideAndOnlyAScalar) {
  ExpectEveryCallPacks(0, {.rows = 3, .columns = 2, .stride = 5, .scale = 1});
  ExpectEveryCallPacks(0, {.rows = 3, .columns = 4, .stride = 5, .scale = 1});
  ExpectEveryCallPacks(0, {.rows = 3, .columns = 4, .stride = 7, .scale = 1});
  ExpectEveryCallPacks(0, {.rows = 3, .columns = 4, .stride = 7, .scale = 9});
  EXPECT_EQ(session_.stats().updates, 3);
}

TEST_F(Windows, OfOneSizeAndTwoShapesShareAnId) {
  for (const bool in_the_key : {false, true}) {
    for (const int rows : {2, 3, 2}) {
      ExpectEveryCallPacks(in_the_key ? GraphKey(1, {rows, 6 / rows}) : 0,
                           {rows, 6 / rows, 5, 1});
    }
  }
  EXPECT_EQ(session_.stats().captures, 4);
}

TEST_F(Shapes, PreparedAheadChangeNothingAndThenOnlyReplay) {
  const auto body = [](Recorder& recorder, int* state, int n) {
    return recorder.Launch("add", AddOneKernel, kShape, state, n);
  };
  const PinnedBuffer state(Ints(4));
  for (const int n : {1, 2, 4}) {
    EXPECT_OK(session_.Capture({0, {n}}, body, state.get(), n));
  }
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(state.Read(), Ints(4));
  for (const int n : {4, 1, 2}) {
    EXPECT_OK(session_.Run({0, {n}}, body, state.get(), n));
  }
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(state.Read(), Ints({3, 2, 1, 1}));
  EXPECT_EQ(session_.stats().replays, 3);
}

TEST_F(Shapes, ThatTakeTurnsAreRecordedOnceAndShareScratch) {
  constexpr size_t kCountPerRow = size_t{1} << 18;
  for (int call = 0; call < 5; ++call) {
    for (const int batch : {1, 2, 4, 8}) {
      EXPECT_OK(session_.Run({0, {batch}}, IncrementThroughScratch,
                             counter_.get(), batch * kCountPerRow));
    }
  }
  EXPECT_EQ(Count(), 20);
  const SessionStats stats = session_.stats();
  EXPECT_EQ(stats.captures, 4);
  EXPECT_EQ(stats.replays, 12);
  EXPECT_EQ(stats.scratch_bytes, 8 * kCountPerRow * sizeof(int));
}

TEST_F(Shapes, WhoseGraphsCudaCannotUpdateIntoEachOtherBothReplay) {
  const auto body = [](Recorder& recorder, int* y, bool by_kernel) {
    if (by_kernel) return FillWith(recorder, y, 1, 1);
    EXPECT_CUDA_OK(cudaMemsetAsync(y, 0, sizeof(int), recorder.stream()));
    return absl::OkStatus();
  };
  for (int i = 0; i < 20; ++i) {
    EXPECT_OK(session_.Run(0, body, counter_.get(), i % 2 == 1));
    EXPECT_EQ(Count(), i % 2);
  }
  EXPECT_GE(session_.stats().replays, 16);
}

TEST_F(Buckets, ServeEverySizeAndTouchNothingAroundIt) {
  static constexpr int kLimit = 32;
  const auto body = [](Recorder& recorder, In<int> x, Out<int> y,
                       InOut<int> state, Scalar<int> size) {
    const LaunchShape shape = {.block = static_cast<unsigned>(x.size())};
    GL_RETURN_IF_ERROR(recorder.Launch("y", ScaleKernel, shape, x, y, size, 3));
    return recorder.Launch("state", AddOneKernel, shape, state, size);
  };
  Ints input(kLimit);
  std::iota(input.begin(), input.end(), 1);
  const DeviceBuffer x(input);
  const Ints guards(1 + kLimit + 1, kGuard);
  const DeviceBuffer y(guards);
  const DeviceBuffer state(guards);
  Ints expected_state = guards;
  // Each size once, with small ones after large ones in every bucket.
  for (int i = 0; i <= kLimit; ++i) {
    const int size = i * 14 % (kLimit + 1);
    ASSERT_OK_AND_ASSIGN(const int64_t bucket,
                         RoundUpToBucket(size, {4, 12, kLimit}));
    y.Write(guards);
    EXPECT_OK(session_.Run({0, {bucket}}, body, In(x.get(), bucket),
                           Out(y.get() + 1, bucket),
                           InOut(state.get() + 1, bucket), Scalar(size)));
    EXPECT_OK(session_.Synchronize());
    Ints expected_y = guards;
    for (int row = 1; row <= size; ++row) {
      expected_y[row] = 3 * row;
      ++expected_state[row];
    }
    ASSERT_EQ(y.Read(), expected_y) << "at size " << size;
    ASSERT_EQ(state.Read(), expected_state) << "at size " << size;
  }
  EXPECT_EQ(session_.stats().captures, 3);
  EXPECT_EQ(session_.stats().updates, 0);
}

TEST_F(Buckets, ComeInAnyOrderAndASizeThatFitsNoneIsNamed) {
  for (const auto& [size, bucket] : {std::pair{0, 2}, {2, 2}, {3, 8}, {9, 9}}) {
    EXPECT_EQ(RoundUpToBucket(size, {9, 2, 8}).value_or(-1), bucket);
  }
  EXPECT_TRUE(
      FailsWith(RoundUpToBucket(10, {9, 2}), kBadArgument, {"10", "9, 2"}));
  EXPECT_TRUE(FailsWith(RoundUpToBucket(-1, {9}), kBadArgument, {"-1"}));
  EXPECT_TRUE(FailsWith(RoundUpToBucket(1, {}), kBadArgument));
}

void CopyOne(Recorder& recorder, int* to, const int* from) {
  EXPECT_CUDA_OK(cudaMemcpyAsync(to, from, sizeof(int), cudaMemcpyDefault,
                                 recorder.stream()));
}

// A graph would read the address that the argument had when it was recorded.
TEST_F(OwnCopies, OfAnArgumentNeverReadAnEarlierCallsMemory) {
  const auto body = [](Recorder& recorder, int* y, const Ints& values) {
    CopyOne(recorder, y, values.data());
  };
  const DeviceBuffer y({0});
  std::vector<Ints> inputs(2 * kCalls, Ints{5});
  for (Ints& input : inputs) {
    EXPECT_OK(session_.Run(0, body, y.get(), input));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(y.Read(), Ints({5}));
    input[0] = kGuard;
  }
  EXPECT_THAT(session_.stats().last_fallback_reason,
              testing::HasSubstr("pageable"));
}

TEST_F(OwnCopies, ToPageableMemoryHaveEndedWhenRunReturns) {
  const DeviceBuffer x({0});
  int result = 0;
  for (int i = 1; i <= kCalls; ++i) {
    x.Write({i});
    EXPECT_OK(session_.Run(0, CopyOne, &result, x.get()));
    EXPECT_EQ(result, i);
  }
  EXPECT_TRUE(FailsWith(session_.Capture(1, CopyOne, &result, x.get()), kMisuse,
                        {"pageable"}));
}

template <typename Buffer>
void ExpectCopiedFromNewBuffers(Session& session, const GraphKey& key) {
  const auto body = [](Recorder& recorder, int* y, int* x, bool splits) {
    CopyOne(recorder, y, x);
    EXPECT_CUDA_OK(cudaMemsetAsync(x, 0, sizeof(int), recorder.stream()));
    return splits ? recorder.Eager([](cudaStream_t) {}) : absl::OkStatus();
  };
  const DeviceBuffer y({0});
  for (int i = 1; i <= 4 * kCalls; ++i) {
    const Buffer x({i});
    // A split graph cannot be updated.
    EXPECT_OK(session.Run(key, body, y.get(), x.get(), i > 2 * kCalls));
    EXPECT_OK(session.Synchronize());
    EXPECT_EQ(y.Read(), Ints({i}));
    EXPECT_EQ(x.Read(), Ints({0}));
  }
}

TEST_F(OwnCopies, OfANewBufferAtAFreedOnesAddressAreRecordedAgain) {
  ExpectCopiedFromNewBuffers<DeviceBuffer>(session_, 0);
  ExpectCopiedFromNewBuffers<PinnedBuffer>(session_, 1);
  const SessionStats stats = session_.stats();
  EXPECT_EQ(stats.replays, 0);
  EXPECT_EQ(stats.fallbacks, 0);
  EXPECT_EQ(stats.cached_graphs, 2);
}

TEST_F(OwnCopies, OfAFreedBufferAreNotReplayed) {
  {
    const PinnedBuffer x({1});
    EXPECT_OK(session_.Capture(0, CopyOne, counter_.get(), x.get()));
  }
  const PinnedBuffer x({2});
  EXPECT_TRUE(FailsWith(session_.Replay(0), kMisuse, {"key 0", "freed"}));
  EXPECT_TRUE(FailsWith(session_.DumpGraphviz(0), kMisuse, {"freed"}));
  EXPECT_EQ(Count(), 0);
  EXPECT_OK(session_.Run(0, CopyOne, counter_.get(), x.get()));
  EXPECT_OK(session_.Replay(0));
  EXPECT_EQ(Count(), 2);
}

TEST_F(NewBuffers, AreFilledAtTheAddressesOfFreedOnes) {
  const auto body = [](Recorder& recorder, int* x) {
    EXPECT_CUDA_OK(cudaMemsetAsync(x, 0, sizeof(int), recorder.stream()));
  };
  for (int i = 1; i <= 2 * kCalls; ++i) {
    const PinnedBuffer x({i});
    EXPECT_OK(session_.Run(0, body, x.get()));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(x[0], 0);
  }
}

TEST_F(OwnCopies, OfPinnedMemoryAreRecorded) {
  const DeviceBuffer x({3});
  EXPECT_OK(session_.Capture(0, CopyOne, counter_.get(), x.get()));
  EXPECT_OK(session_.Replay(0));
  EXPECT_EQ(Count(), 3);
}

}  // namespace
}  // namespace graphlease::test
