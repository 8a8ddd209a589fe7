// Bindings: patched in place for launches, and staged for everything else.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <vector>

#include "src/base/status_macros.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

using Bindings = SessionTest;
using Staging = SessionTest;

template <typename Handle>
int CountOf(const Handle& buffer) {
  return static_cast<int>(buffer.size());
}

absl::Status Scale(Recorder& recorder, In<int> x, Out<int> y, Scalar<int> by) {
  return recorder.Launch("scale", ScaleKernel, kShape, x, y, CountOf(x), by);
}

absl::Status StagedDouble(Recorder& recorder, In<int> x, Out<int> y) {
  GL_ASSIGN_OR_RETURN(const int* from, recorder.Stage(x));
  GL_ASSIGN_OR_RETURN(int* to, recorder.Stage(y));
  LaunchOn(recorder.stream(), ScaleKernel, from, to, CountOf(x), 2);
  return absl::OkStatus();
}

TEST_F(Bindings, NewAddressesAndValuesNeedNoRecordingEvenInFlight) {
  const PinnedBuffer x({1, 2, 3, 4, 5, 6});
  const DeviceBuffer y(Ints(6, 0));
  Gate gate(stream());
  for (int i = 0; i < 6; ++i) {
    EXPECT_OK(session_.Run(0, Scale, In(&x[i], 1), Out(y.get() + i, 1),
                           Scalar(10 * i)));
  }
  gate.Open();
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(y.Read(), Ints({0, 20, 60, 120, 200, 300}));
  const SessionStats stats = session_.stats();
  EXPECT_EQ(stats.captures + stats.updates, 1);
  EXPECT_EQ(stats.replays, 4);
  EXPECT_EQ(stats.patches, 4);
  ASSERT_OK_AND_ASSIGN(const GraphInfo info, session_.Inspect(0));
  EXPECT_EQ(info.copy_nodes, 0);
}

TEST_F(Bindings, UnchangedOnesAreNotPatchedAndReplayKeepsTheLatest) {
  const PinnedBuffer x({3});
  const In input(x.get(), 1);
  const Out output(counter_.get(), 1);
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session_.Run(0, Scale, input, output, Scalar(2)));
  }
  EXPECT_EQ(session_.stats().patches, 0);
  EXPECT_OK(session_.Run(0, Scale, input, output, Scalar(5)));
  EXPECT_OK(session_.Replay(0));
  EXPECT_EQ(Count(), 15);
  EXPECT_OK(session_.Run(0, Scale, input, output, Scalar(2)));
  EXPECT_EQ(Count(), 6);
}

TEST_F(Bindings, StillFollowAfterANewCountHasUpdatedTheGraph) {
  Reopen({.max_variants_per_key = 1});
  const PinnedBuffer x({1, 1, 1});
  for (const int n : {1, 3, 2}) {
    for (int by = 1; by <= kCalls; ++by) {
      const PinnedBuffer y({0, 0, 0});
      EXPECT_OK(
          session_.Run(0, Scale, In(x.get(), n), Out(y.get(), n), Scalar(by)));
      EXPECT_OK(session_.Synchronize());
      EXPECT_EQ(y.Read(), Ints({by, n > 1 ? by : 0, n > 2 ? by : 0}));
    }
  }
}

TEST_F(Bindings, ThatWereEqualWhenRecordedCanPartLater) {
  const PinnedBuffer x({1, 0});
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session_.Run(0, Scale, In(&x[0], 1), Out(&x[0], 1), Scalar(2)));
  }
  EXPECT_OK(session_.Run(0, Scale, In(&x[0], 1), Out(&x[1], 1), Scalar(3)));
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(x.Read(), Ints({16, 48}));
}

TEST_F(Bindings, ListsAndSlicesFollowTheirBuffers) {
  const auto body = [](Recorder& recorder, const std::vector<In<int>>& terms,
                       Out<int> y) {
    return recorder.Launch("add", AddKernel, kShape, terms[0].Slice(1, 1),
                           terms[1], y.Slice(1, 2).Slice(1, 1), 1);
  };
  const PinnedBuffer x({1, 2, 4, 8, 16, 32});
  for (int i = 0; i < kCalls; ++i) {
    const PinnedBuffer y({0, 0, 0});
    const std::vector<In<int>> terms = {In(&x[i], 2), In(&x[i + 2], 1)};
    EXPECT_OK(session_.Run(0, body, terms, Out(y.get(), 3)));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(y.Read(), Ints({0, 0, x[i + 1] + x[i + 2]}));
  }
  EXPECT_EQ(session_.stats().replays, kCalls - 2);
}

TEST_F(Bindings, ASliceMadeByTheCallerIsBoundWhereItStarts) {
  const PinnedBuffer x({1, 2, 3, 4});
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session_.Run(0, Scale, In(x.get(), 4).Slice(i, 1),
                           Out(counter_.get(), 1), Scalar(1)));
    EXPECT_EQ(Count(), x[i]);
  }
}

TEST_F(Bindings, AScalarMayHaveSixteenBytes) {
  const auto body = [](Recorder& recorder, int* y, Scalar<Quad> quad) {
    return recorder.Launch("store", StoreQuadKernel, kShape, y, quad);
  };
  const PinnedBuffer y({0, 0, 0, 0});
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session_.Run(0, body, y.get(), Scalar(Quad{{1, 2, 3, i}})));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(y.Read(), Ints({1, 2, 3, i}));
  }
}

TEST_F(Bindings, AGraphThatAssumedAlignmentServesOnlyAlignedAddresses) {
  const auto body = [](Recorder& recorder, Out<int> y) {
    return recorder.Launch("fill", FillKernel, kShape, y, 1,
                           recorder.IsAligned(y, 16) ? 16 : 4);
  };
  const PinnedBuffer y(Ints(8, 0));
  for (const int i : {0, 0, 0, 4, 1, 2}) {
    EXPECT_OK(session_.Run(0, body, Out(&y[i], 1)));
  }
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(y.Read(), Ints({16, 4, 4, 0, 16, 0, 0, 0}));
}

TEST_F(Bindings, BadOnesAreRefusedWhetherOrNotAGraphExists) {
  const PinnedBuffer x({3});
  const Out output(counter_.get(), 1);
  const auto past_the_end = [](Recorder& recorder, In<int> in, Out<int> out) {
    return Scale(recorder, in.Slice(1, 1), out, Scalar(1));
  };
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_TRUE(FailsWith(
        session_.Run(0, Scale, In<int>(nullptr, 1), output, Scalar(1)),
        kBadArgument));
    EXPECT_TRUE(FailsWith(
        session_.Run(0, Scale, In(x.get(), SIZE_MAX / 2), output, Scalar(1)),
        kBadArgument));
    EXPECT_TRUE(FailsWith(session_.Run(1, past_the_end, In(x.get(), 1), output),
                          kBadArgument));
    EXPECT_OK(session_.Run(0, Scale, In(x.get(), 1), output, Scalar(i)));
    EXPECT_EQ(Count(), 3 * i);
  }
}

TEST_F(Staging, CopiesInAndBackForNewBuffersEvenInFlight) {
  const DeviceBuffer x({1, 2, 3, 4, 5, 6});
  const DeviceBuffer y(Ints(6, 0));
  const auto run = [&](int i) {
    return session_.Run(0, StagedDouble, In(x.get() + i, 1),
                        Out(y.get() + i, 1));
  };
  EXPECT_OK(run(0));
  Gate gate(stream());
  for (int i = 1; i < 6; ++i) EXPECT_OK(run(i));
  gate.Open();
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(y.Read(), Ints({2, 4, 6, 8, 10, 12}));
  EXPECT_EQ(session_.stats().replays, 4);
}

TEST_F(Staging, CopiesExactlyItsBytesAtAnyAlignmentAndLength) {
  const auto body = [](Recorder& recorder, In<char> x, Out<char> y) {
    GL_ASSIGN_OR_RETURN(const char* from, recorder.Stage(x));
    GL_ASSIGN_OR_RETURN(char* to, recorder.Stage(y));
    EXPECT_CUDA_OK(cudaMemcpyAsync(to, from, x.size(), cudaMemcpyDefault,
                                   recorder.stream()));
    return absl::OkStatus();
  };
  const auto bytes_of = [](int* ints) { return reinterpret_cast<char*>(ints); };
  // The last is more than a grid copies in one step.
  for (const int bytes : {1, 3, 16, 4097 + 16 + 4, 5'000'003}) {
    const Ints guards(bytes / sizeof(int) + 8, -1);
    Ints input(guards.size());
    std::ranges::generate(input, std::mt19937());
    const DeviceBuffer x(input);
    const DeviceBuffer y(guards);
    for (const auto& [from, to] : {std::pair{0, 16}, {4, 1}, {2, 8}, {16, 0}}) {
      y.Write(guards);
      EXPECT_OK(session_.Run({0, {bytes}}, body,
                             In(bytes_of(x.get()) + from, bytes),
                             Out(bytes_of(y.get()) + to, bytes)));
      EXPECT_OK(session_.Synchronize());
      Ints expected = guards;
      std::memcpy(bytes_of(expected.data()) + to, bytes_of(input.data()) + from,
                  bytes);
      ASSERT_TRUE(y.Read() == expected) << bytes << " bytes from " << from;
    }
    ASSERT_OK_AND_ASSIGN(const GraphInfo info, session_.Inspect({0, {bytes}}));
    EXPECT_EQ(info.copy_nodes, 3);
    EXPECT_EQ(info.kernel_nodes, 0);
  }
  EXPECT_EQ(session_.stats().replays, 10);
}

TEST_F(Staging, ABufferLongerThanItsAllocationIsRefusedAndKillsNothing) {
  constexpr int kCount = 1 << 20;
  const DeviceBuffer x((Ints(kCount, 1)));
  const DeviceBuffer y((Ints(kCount, 0)));
  const auto run = [&](int first) {
    return session_.Run(0, StagedDouble, In(x.get() + first, kCount),
                        Out(y.get(), kCount));
  };
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_TRUE(FailsWith(run(kCount - 1), kBadArgument));
    EXPECT_OK(run(0));
  }
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(y.Read().back(), 2);
}

TEST_F(Staging, FollowsABufferBetweenDeviceAndPinnedMemory) {
  const DeviceBuffer on_device({1});
  const PinnedBuffer pinned({2});
  for (int i = 0; i < 8; ++i) {
    const bool from_host = i % 4 == 3;
    EXPECT_OK(session_.Run(0, StagedDouble,
                           In(from_host ? pinned.get() : on_device.get(), 1),
                           Out(counter_.get(), 1)));
    EXPECT_EQ(Count(), from_host ? 4 : 2);
  }
}

TEST_F(Staging, PageableMemoryRunsEagerlyWhetherOrNotAGraphExists) {
  const DeviceBuffer x({1});
  const Out output(counter_.get(), 1);
  for (int i = 0; i < 2 * kCalls; ++i) {
    EXPECT_OK(session_.Run(0, StagedDouble, In(x.get(), 1), output));
    EXPECT_EQ(Count(), 2);
    if (i == 1) continue;
    int pageable = i;
    EXPECT_OK(session_.Run(0, StagedDouble, In(&pageable, 1), output));
    EXPECT_EQ(Count(), 2 * i);
    EXPECT_OK(session_.Run(0, StagedDouble, In(x.get(), 1), Out(&pageable, 1)));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(pageable, 2);
    EXPECT_OK(session_.Capture(0, StagedDouble, In(x.get(), 1), output));
  }
  EXPECT_GE(session_.stats().replays, kCalls);
  EXPECT_THAT(session_.stats().last_fallback_reason,
              testing::HasSubstr("pageable"));
}

TEST_F(Staging, AllUsesOfABindingSeeTheSameBytes) {
  const auto body = [](Recorder& recorder, InOut<int> x) {
    GL_RETURN_IF_ERROR(recorder.Launch("before", AddOneKernel, kShape, x, 2));
    GL_ASSIGN_OR_RETURN(int* staged, recorder.Stage(x));
    LaunchOn(recorder.stream(), ScaleKernel, staged, staged, 2, 10);
    GL_ASSIGN_OR_RETURN(int* tail, recorder.Stage(x.Slice(1, 1)));
    EXPECT_EQ(tail, staged + 1);
    return recorder.Launch("after", AddOneKernel, kShape, x.Slice(1, 1), 1);
  };
  for (int i = 0; i < kCalls; ++i) {
    const DeviceBuffer x({i, 0});
    EXPECT_OK(session_.Run(0, body, InOut(x.get(), 2)));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(x.Read(), Ints({10 * (i + 1), 11}));
  }
}

TEST_F(Staging, AnInputIsNeverCopiedBack) {
  const auto body = [](Recorder& recorder, In<int> x) -> absl::Status {
    GL_ASSIGN_OR_RETURN(const int* staged, recorder.Stage(x));
    return Increment(recorder, const_cast<int*>(staged));
  };
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session_.Run(0, body, In(counter_.get(), 1)));
  }
  EXPECT_EQ(Count(), 0);
}

TEST_F(Staging, EachLaunchInFlightKeepsItsOwnScalar) {
  const auto body = [](Recorder& recorder, Out<int> y, Scalar<Quad> quad) {
    GL_ASSIGN_OR_RETURN(const Quad* staged, recorder.Stage(quad));
    const int* values = reinterpret_cast<const int*>(staged);
    return recorder.Launch("add", AddKernel, kShape, values, values + 3, y, 1);
  };
  const PinnedBuffer y(Ints(5, 0));
  const auto run = [&](int i) {
    return session_.Run(0, body, Out(&y[i], 1),
                        Scalar(Quad{{i, 0, 0, 1000 * i}}));
  };
  EXPECT_OK(run(0));
  Gate gate(stream());
  for (int i = 1; i < 5; ++i) EXPECT_OK(run(i));
  gate.Open();
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(y.Read(), Ints({0, 1001, 2002, 3003, 4004}));
  EXPECT_EQ(session_.stats().replays, 3);
}

TEST_F(Staging, OverlappingBuffersAreRefusedWhetherOrNotAGraphExists) {
  const DeviceBuffer x({1, 2, 0, 0});
  const In input(x.get(), 2);
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_TRUE(
        FailsWith(session_.Run(0, StagedDouble, input, Out(x.get() + 1, 2)),
                  kBadArgument, {"overlap"}));
    EXPECT_OK(session_.Run(0, StagedDouble, input, Out(x.get() + 2, 2)));
  }
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(x.Read(), Ints({1, 2, 2, 4}));
}

TEST_F(Staging, AnOverlapIsFoundAmongManyBuffersAndOnlyThen) {
  const auto body = [](Recorder& recorder, const std::vector<In<int>>& inputs,
                       const std::vector<InOut<int>>& others) {
    for (const In<int>& x : inputs) {
      GL_RETURN_IF_ERROR(recorder.Stage(x).status());
    }
    return recorder.Stage(others.back()).status();
  };
  constexpr int kInputs = 12;
  constexpr int kSpan = 400;
  const DeviceBuffer memory((Ints(kSpan + kInputs)));
  std::mt19937 random;
  int refused = 0;
  for (int round = 0; round < 200; ++round) {
    std::vector<int> reads(kSpan + kInputs);
    std::vector<In<int>> inputs;
    for (int count = 1; count <= kInputs; ++count) {
      const size_t first = random() % kSpan;
      inputs.emplace_back(memory.get() + first, count);
      std::fill_n(&reads[first], count, 1);
    }
    const size_t a = random() % kSpan;
    const size_t b = random() % kSpan;
    const bool overlaps = reads[a] + reads[a + 1] + reads[b] > 0 || b - a < 2;
    const absl::Status status = session_.Run(
        0, body, inputs,
        std::vector{InOut(memory.get() + a, 2), InOut(memory.get() + b, 1)});
    ASSERT_EQ(status.ok(), !overlaps) << "in round " << round << ": " << status;
    refused += overlaps ? 1 : 0;
  }
  EXPECT_OK(session_.Synchronize());
  EXPECT_GT(refused, 20);
  EXPECT_GT(session_.stats().replays, 20);
}

}  // namespace
}  // namespace graphlease::test
