// What a Recorder and a session's hooks offer an engine.

#include <cuda.h>

#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <tuple>
#include <utility>
#include <vector>

#include "src/base/status_macros.h"
#include "tests/core/contract/replay_fixture.h"

namespace graphlease::test {
namespace {

using Recorders = ReplayTest;
WITH_AND_WITHOUT_VALIDATION(Recorders);

TEST_P(Recorders, TellWhetherTheyRecord) {
  std::vector<bool> answers;
  const Frozen body([&](Recorder& r) {
    answers.push_back(r.is_recording());
    return Increment(r, y_.get());
  });
  for (int i = 0; i < 3; ++i) EXPECT_OK(session_.Run(0, body));
  EXPECT_THAT(answers, ::testing::ElementsAre(false, true, true));
}

TEST_P(Recorders, RecordAndAwaitEventsInEveryMode) {
  const auto other = MakeStream();
  const auto ready = MakeEvent();
  const auto done = MakeEvent();
  const DeviceBuffer x({0});
  const auto body = [](Recorder& r, const int* from, int* y, cudaEvent_t before,
                       cudaEvent_t after) {
    GL_RETURN_IF_ERROR(r.WaitEvent(before));
    GL_RETURN_IF_ERROR(r.Launch("copy", ScaleKernel, kShape, from, y, 1, 1));
    return r.RecordEvent(after);
  };
  for (int i = 1; i <= kManyCalls; ++i) {
    LaunchOn(other.get(), FillKernel, x.get(), 1, i);
    cudaEventRecord(ready.get(), other.get());
    EXPECT_OK(
        session_.Run(0, body, x.get(), y_.get(), ready.get(), done.get()));
    EXPECT_CUDA_OK(cudaEventSynchronize(done.get()));
    EXPECT_EQ(y_.Read()[0], i);
  }
  EXPECT_EQ(session_.stats().replays, kManyCalls - 2);
}

TEST_P(Recorders, GiveScratchBackAtTheEndOfAScope) {
  constexpr size_t kInts = 1 << 18;
  const auto body = [](Recorder& r, int* y) {
    for (int layer = 0; layer < 32; ++layer) {
      GL_RETURN_IF_ERROR(r.ScratchScope(
          [&](Recorder& s) { return IncrementThroughScratch(s, y, kInts); }));
    }
    return absl::OkStatus();
  };
  for (int i = 0; i < kCalls; ++i) EXPECT_OK(session_.Run(0, body, y_.get()));
  EXPECT_EQ(Read(y_), 32 * kCalls);
  EXPECT_EQ(session_.Inspect(0)->scratch_bytes, kInts * sizeof(int));
}

TEST_P(Recorders, KeepTheScopesOfParallelBranchesApart) {
  std::set<int*> addresses;
  const auto branch = [&](Recorder& b) {
    return b.ScratchScope(
        [&](Recorder& s) { addresses.insert(*s.Scratch<int>(1)); });
  };
  EXPECT_OK(session_.RunEagerly(
      [&](Recorder& r) { return r.Parallel(branch, branch, branch); }));
  EXPECT_EQ(addresses.size(), 3U);

  const auto stages = [](Recorder& r, InOut<int> y) {
    return r.ScratchScope([&](Recorder& s) { return s.Stage(y).status(); });
  };
  EXPECT_TRUE(FailsWith(session_.Run(0, stages, InOut(y_.get(), 1)),
                        kBadArgument, {"ScratchScope"}));
}

TEST_P(Recorders, GiveBranchesTheStreamsPriority) {
  cudaStream_t urgent = nullptr;
  ASSERT_CUDA_OK(
      cudaStreamCreateWithPriority(&urgent, cudaStreamNonBlocking, -1));
  UseStream(urgent);
  int priority = 0;
  EXPECT_OK(session_.RunEagerly([&](Recorder& r) {
    return r.Parallel(
        [&](Recorder& b) { cudaStreamGetPriority(b.stream(), &priority); });
  }));
  EXPECT_EQ(priority, -1);
  EXPECT_OK(lease_.Release());
  cudaStreamDestroy(urgent);
}

TEST_P(Recorders, FollowBindingsInsidePairsTuplesAndOptionals) {
  using Pair = std::pair<In<int>, std::optional<Scalar<int>>>;
  const auto body = [](Recorder& r, const std::vector<Pair>& inputs,
                       const std::tuple<int, Out<int>>& output) {
    return r.Launch("scale", ScaleKernel, kShape, inputs[0].first,
                    std::get<1>(output), std::get<0>(output),
                    *inputs[0].second);
  };
  const DeviceBuffer x({1, 2});
  for (int i = 0; i < kManyCalls; ++i) {
    const std::vector<Pair> inputs = {{In(x.get() + i % 2, 1), Scalar(i)}};
    EXPECT_OK(session_.Run(0, body, inputs, std::tuple(1, Out(y_.get(), 1))));
    EXPECT_EQ(Read(y_), (1 + i % 2) * i);
  }
  EXPECT_EQ(session_.stats().replays, kManyCalls - 2);
}

TEST_P(Recorders, FollowBindingsInsideAParameterStruct) {
  const auto body = [](Recorder& r, Out<int> y, Scalar<int> value) {
    ParameterStruct quad(Quad{{1, 2, 3, 4}});
    quad.Bind(quad->values[1], value).Bind(quad->values[3], value);
    return r.Launch("store", StoreQuadKernel, kShape, y, quad);
  };
  for (int i = 0; i < kManyCalls; ++i) {
    const DeviceBuffer y(Ints(4));
    EXPECT_OK(session_.Run(0, body, Out(y.get(), 4), Scalar(i)));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(y.Read(), Ints({1, i, 3, i}));
  }
  EXPECT_EQ(session_.stats().replays, kManyCalls - 2);

  const auto misses = [](Recorder& r, int* y, Scalar<int> value) {
    const Quad original = {};
    ParameterStruct quad(original);
    return r.Launch("store", StoreQuadKernel, kShape, y,
                    quad.Bind(original.values[0], value));
  };
  EXPECT_TRUE(FailsWith(session_.Run(1, misses, y_.get(), Scalar(1)),
                        kBadArgument, {"outside"}));
}

TEST_P(Recorders, LaunchKernelsByHandleAndCheckTheirArguments) {
  cudaKernel_t kernel = nullptr;
  cudaFunction_t function = nullptr;
  ASSERT_CUDA_OK(
      cudaGetKernel(&kernel, reinterpret_cast<const void*>(FillKernel)));
  ASSERT_EQ(DRIVER(cuKernelGetFunction)(&function, kernel), CUDA_SUCCESS);
  const auto body = [](Recorder& r, auto handle, Out<int> y, auto... rest) {
    return r.Launch("fill", handle, {.shared_bytes = 60 << 10}, y, rest...);
  };
  const Out y(y_.get(), 1);
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session_.Run(0, body, function, y, 1, Scalar(i)));
    EXPECT_EQ(Read(y_), i);
    EXPECT_OK(session_.Run(1, body, kernel, y, 1, Scalar(-i)));
    EXPECT_EQ(Read(y_), -i);
  }
  EXPECT_EQ(session_.stats().replays, 2 * (kCalls - 2));
  EXPECT_TRUE(FailsWith(session_.Run(2, body, kernel, y, 1), kBadArgument,
                        {"3 parameters", "2 arguments"}));
  EXPECT_TRUE(FailsWith(session_.Run(2, body, kernel, y, 1, 1.0), kBadArgument,
                        {"parameter 2 has 4 bytes"}));
  EXPECT_TRUE(FailsWith(session_.Run(2, body, cudaKernel_t(), y), kBadArgument,
                        {"null"}));
}

// Hands out words of one buffer, the latest freed first, and calls no CUDA.
// While a body is recorded, it takes from words that only graphs get.
class PoolAllocator {
 public:
  int* Allocate() {
    std::vector<int*>& free = free_[recording_];
    if (free.empty()) return memory_.get() + used_++;
    int* const word = free.back();
    free.pop_back();
    return word;
  }
  void Free(int* word) { free_[recording_].push_back(word); }

  RecordingHooks Hooks() {
    return {
        .on_begin =
            [this](uint64_t id, cudaStream_t) {
              recording_ = id;
              live.insert(id);
            },
        .on_end = [this](uint64_t) { recording_ = 0; },
        .on_graph_end = [this](uint64_t id) { EXPECT_EQ(live.erase(id), 1); }};
  }

  std::set<uint64_t> live;

 private:
  PinnedBuffer memory_{Ints(64)};
  int used_ = 0;
  uint64_t recording_ = 0;
  std::map<uint64_t, std::vector<int*>> free_;
};

TEST_P(Recorders, HooksKeepAnAllocatorsTemporariesForTheGraph) {
  PoolAllocator pool;
  Reopen({.validate = validates(), .hooks = pool.Hooks()});
  const Frozen body([&](Recorder& r) {
    int* const temporary = pool.Allocate();
    pool.Free(temporary);
    GL_RETURN_IF_ERROR(FillWith(r, temporary, 1, -1));
    return Increment(r, y_.get());
  });
  std::vector<int*> kept;
  for (int i = 0; i < kManyCalls; ++i) {
    EXPECT_OK(session_.Run(0, body));
    EXPECT_OK(session_.Synchronize());
    if (i >= kCalls) *kept.emplace_back(pool.Allocate()) = i;
  }
  for (int i = kCalls; i < kManyCalls; ++i) EXPECT_EQ(*kept[i - kCalls], i);
  EXPECT_EQ(session_.stats().replays, kManyCalls - 2);
  EXPECT_OK(session_.Close());
  EXPECT_THAT(pool.live, ::testing::IsEmpty());
}

TEST_P(Recorders, AGraphEndsForItsHookOnlyAfterItsLastLaunch) {
  PoolAllocator pool;
  Reopen({.validate = validates(), .hooks = pool.Hooks()});
  EXPECT_OK(session_.Capture(0, Increment, y_.get()));
  const uint64_t first = *pool.live.begin();
  const auto prepare_others = [&] {
    for (int i = 0; i < kCalls; ++i)
      EXPECT_OK(session_.Capture(1, Increment, y_.get()));
  };
  Gate gate(stream());
  EXPECT_OK(session_.Replay(0));
  EXPECT_OK(session_.Evict(0));
  prepare_others();
  EXPECT_TRUE(pool.live.contains(first));
  gate.Open();
  EXPECT_OK(session_.Synchronize());
  prepare_others();
  EXPECT_FALSE(pool.live.contains(first));
  EXPECT_OK(session_.Close());
}

TEST_P(Recorders, AHookThatThrowsFailsTheCall) {
  const auto fail = [](uint64_t, cudaStream_t) {
    throw std::runtime_error("no pool");
  };
  Reopen({.eager_calls = 0, .hooks = {.on_begin = fail}});
  EXPECT_TRUE(FailsWith(session_.Run(0, Increment, y_.get()),
                        absl::StatusCode::kUnknown, {"on_begin", "no pool"}));
  EXPECT_EQ(Read(y_), 0);
}

}  // namespace
}  // namespace graphlease::test
