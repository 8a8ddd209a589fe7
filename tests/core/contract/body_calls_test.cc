// A replay equals the eager run although the body makes CUDA calls that a graph
// cannot hold. None of them may fail, since an engine's check macro would exit.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "src/base/status_macros.h"
#include "tests/core/contract/replay_fixture.h"

namespace graphlease::test {
namespace {

using BodyCalls = ReplayTest;
WITH_AND_WITHOUT_VALIDATION(BodyCalls);

TEST_P(BodyCalls, AWaitSeesEarlierWorkAndEverythingRunsOnce) {
  const auto event = MakeEvent();
  const std::map<std::string, std::function<cudaError_t(cudaStream_t)>> waits =
      {{"cudaStreamSynchronize", cudaStreamSynchronize},
       {"cudaDeviceSynchronize",
        [](cudaStream_t) { return cudaDeviceSynchronize(); }},
       {"cudaEventSynchronize",
        [&](cudaStream_t stream) {
          EXPECT_CUDA_OK(cudaEventRecord(event.get(), stream));
          return cudaEventSynchronize(event.get());
        }},
       {"cudaMemcpyAsync", [&](cudaStream_t stream) {
          int value = 0;
          return cudaMemcpyAsync(&value, y_.get(), sizeof(value),
                                 cudaMemcpyDefault, stream);
        }}};
  for (const bool privately : {false, true}) {
    for (const auto& [name, wait] : waits) {
      Reopen({.eager_calls = 0,
              .record_privately = privately,
              .validate = validates()});
      counter_[0] = 0;
      int body_calls = 0;
      const Frozen body([&](Recorder& r) {
        cudaStream_t stream = r.stream();
        GL_RETURN_IF_ERROR(Increment(r, counter_.get()));
        EXPECT_CUDA_OK(wait(stream));
        EXPECT_FALSE(r.is_recording());
        EXPECT_EQ(counter_[0], 2 * body_calls++ + 1) << name;
        EXPECT_CUDA_OK(LaunchOn(stream, AddOneKernel, counter_.get(), 1));
        return absl::OkStatus();
      });
      for (int i = 0; i < kManyCalls; ++i) EXPECT_OK(session_.Run(0, body));
      EXPECT_EQ(Count(), 2 * kManyCalls);
      ExpectEagerBecauseOf(name == "cudaEventSynchronize" ? "cudaEvent" : name);
    }
  }
}

TEST_P(BodyCalls, AWaitMayFollowStagingStepsAndBranches) {
  const auto body = [](Recorder& r, InOut<int> sums) {
    GL_ASSIGN_OR_RETURN(int* const staged, r.Stage(sums));
    GL_RETURN_IF_ERROR(r.Eager(
        [](cudaStream_t s, int* y) { LaunchOn(s, AddOneKernel, y, 3); }, sums));
    const auto add = [&](int index, bool waits) {
      return [=](Recorder& b) {
        GL_RETURN_IF_ERROR(Increment(b, staged + index));
        if (waits) {
          EXPECT_CUDA_OK(cudaStreamSynchronize(b.stream()));
        }
        return b.Launch("bound", AddOneKernel, kShape, sums.Slice(index, 1), 1);
      };
    };
    return r.Parallel(add(0, false), add(1, true), add(2, false));
  };
  const DeviceBuffer sums(Ints(3));
  for (int i = 0; i < kManyCalls; ++i)
    EXPECT_OK(session_.Run(0, body, InOut(sums.get(), 3)));
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(sums.Read(), Ints(3, 3 * kManyCalls));
  ExpectEagerBecauseOf("cudaStreamSynchronize");
}

TEST_P(BodyCalls, AWaitInAConditionalBranchDoesNotFail) {
  const auto body = [](Recorder& r, const int* flag, int* y) {
    GL_RETURN_IF_ERROR(Increment(r, y));
    return r.If(flag, [&](Recorder& b) {
      EXPECT_CUDA_OK(cudaStreamSynchronize(b.stream()));
      EXPECT_CUDA_OK(LaunchOn(b.stream(), AddOneKernel, y, 1));
    });
  };
  const DeviceBuffer flag({1});
  for (int i = 0; i < kManyCalls; ++i)
    EXPECT_OK(session_.Run(0, body, flag.get(), y_.get()));
  EXPECT_EQ(Read(y_), 2 * kManyCalls);
  ExpectEagerBecauseOf("cudaStreamSynchronize");
}

TEST_P(BodyCalls, WhatFollowsABranchThatWaitsRunsOnce) {
  const DeviceBuffer flag({1});
  int calls = 0;
  const Frozen body([&](Recorder& r, int* input) {
    ++calls;
    GL_RETURN_IF_ERROR(r.If(flag.get(), [](Recorder& b) {
      EXPECT_CUDA_OK(cudaStreamSynchronize(b.stream()));
    }));
    GL_RETURN_IF_ERROR(
        r.Launch("copy", ScaleKernel, kShape, input, y_.get(), 1, 1));
    EXPECT_CUDA_OK(cudaStreamSynchronize(r.stream()));
    EXPECT_CUDA_OK(cudaFree(input));
    return absl::OkStatus();
  });
  for (int i = 1; i <= kManyCalls; ++i) {
    void* input = nullptr;
    ASSERT_CUDA_OK(cudaMalloc(&input, sizeof(int)));
    LaunchOn(stream(), FillKernel, static_cast<int*>(input), 1, i);
    EXPECT_OK(session_.Run(0, body, static_cast<int*>(input)));
    EXPECT_EQ(Read(y_), i);
  }
  EXPECT_EQ(calls, kManyCalls);
}

TEST_P(BodyCalls, ABlockingCopyOfAFlagIsMadeAtEveryCall) {
  const auto body = [](Recorder& r, const int* flag, int* y) {
    int value = 0;
    EXPECT_CUDA_OK(cudaMemcpy(&value, flag, sizeof(value), cudaMemcpyDefault));
    return FillWith(r, y, 1, value);
  };
  const DeviceBuffer flag({0});
  for (int i = 0; i < kManyCalls; ++i) {
    flag.Write({i / 5});
    EXPECT_OK(session_.Run(0, body, flag.get(), y_.get()));
    EXPECT_EQ(Read(y_), i / 5);
  }
  ExpectEagerBecauseOf("cudaMemcpy()");
}

TEST_P(BodyCalls, WorkOnTheDefaultStreamKeepsItsPlaceAndRunsOnce) {
  const auto blocking = MakeStream(cudaStreamDefault);
  for (cudaStream_t leased : {cudaStreamLegacy, blocking.get()}) {
    for (const bool is_seen : {true, false}) {
      for (const bool privately : {false, true}) {
        if (privately && !is_seen) continue;
        UseStream(leased, {.record_privately = privately});
        y_.Write({0});
        // y = 2 * (y + 1) + 1
        const Frozen body([&](Recorder& r) {
          cudaStream_t stream = r.stream();
          GL_RETURN_IF_ERROR(Increment(r, y_.get()));
          int* y = y_.get();
          int one = 1;
          int two = 2;
          void* arguments[] = {static_cast<void*>(&y), static_cast<void*>(&y),
                               &one, &two};
          auto* const launch =
              is_seen ? cudaLaunchKernel : UNGUARDED(cudaLaunchKernel);
          launch(reinterpret_cast<const void*>(ScaleKernel), 1, 1, arguments, 0,
                 nullptr);
          EXPECT_CUDA_OK(LaunchOn(stream, AddOneKernel, y, 1));
          return absl::OkStatus();
        });
        int expected = 0;
        for (int i = 0; i < kManyCalls; ++i) {
          EXPECT_OK(session_.Run(0, body));
          expected = 2 * expected + 3;
        }
        EXPECT_EQ(Read(y_), expected);
        ExpectEagerBecauseOf(is_seen ? "on the default stream" : "Capture");
      }
    }
  }
  EXPECT_OK(lease_.Release());
}

TEST_P(BodyCalls, AMemsetOnTheDefaultStreamIsMadeAtEveryCall) {
  UseStream(cudaStreamLegacy);
  const auto body = [](Recorder& r, int* y) {
    EXPECT_CUDA_OK(cudaMemset(y, 0, sizeof(int)));
    return Increment(r, y);
  };
  for (int i = 0; i < kManyCalls; ++i)
    EXPECT_OK(session_.Run(0, body, y_.get()));
  EXPECT_EQ(Read(y_), 1);
  ExpectEagerBecauseOf("cudaMemset()");
}

TEST_P(BodyCalls, AnEventThatTheCallerAwaitsIsRecordedAtEveryCall) {
  const auto event = MakeEvent();
  const auto body = [](Recorder& r, int* y, cudaEvent_t done) {
    GL_RETURN_IF_ERROR(Increment(r, y));
    EXPECT_CUDA_OK(cudaEventRecord(done, r.stream()));
    return absl::OkStatus();
  };
  for (const int eager_calls : {0, 1}) {
    Reopen({.eager_calls = eager_calls, .validate = validates()});
    counter_[0] = 0;
    for (int i = 1; i <= kManyCalls; ++i) {
      EXPECT_OK(session_.Run(0, body, counter_.get(), event.get()));
      EXPECT_CUDA_OK(cudaEventSynchronize(event.get()));
      EXPECT_EQ(counter_[0], i);
    }
    ExpectEagerBecauseOf("Recorder::RecordEvent()");
  }
}

TEST_P(BodyCalls, AnEventThatTheCallerRecordsIsAwaitedAtEveryCall) {
  const auto producer = MakeStream();
  const auto event = MakeEvent();
  const DeviceBuffer x({0});
  const auto body = [](Recorder& r, const int* from, int* y,
                       cudaEvent_t ready) {
    EXPECT_CUDA_OK(cudaStreamWaitEvent(r.stream(), ready));
    return r.Launch("copy", ScaleKernel, kShape, from, y, 1, 1);
  };
  for (int i = 1; i <= kManyCalls; ++i) {
    LaunchOn(producer.get(), FillKernel, x.get(), 1, i);
    cudaEventRecord(event.get(), producer.get());
    EXPECT_OK(session_.Run(0, body, x.get(), y_.get(), event.get()));
    EXPECT_EQ(Read(y_), i);
  }
  ExpectEagerBecauseOf("Recorder::WaitEvent()");
}

// y = x, on the side stream.
void ForkAndJoin(Recorder& r, const int* x, int* y, cudaStream_t side,
                 cudaEvent_t event) {
  EXPECT_CUDA_OK(cudaEventRecord(event, r.stream()));
  EXPECT_CUDA_OK(cudaStreamWaitEvent(side, event));
  EXPECT_CUDA_OK(LaunchOn(side, ScaleKernel, x, y, 1, 1));
  EXPECT_CUDA_OK(cudaEventRecord(event, side));
  EXPECT_CUDA_OK(cudaStreamWaitEvent(r.stream(), event));
}

TEST_P(BodyCalls, ItsOwnSideStreamReplaysInOrderWithWorkOutside) {
  const auto side = MakeStream();
  const auto event = MakeEvent();
  const DeviceBuffer x({0});
  for (int i = 1; i <= kManyCalls; ++i) {
    LaunchOn(side.get(), FillKernel, x.get(), 1, i);
    EXPECT_OK(session_.Run(0, ForkAndJoin, x.get(), y_.get(), side.get(),
                           event.get()));
    EXPECT_CUDA_OK(i % 2 == 0 ? cudaStreamSynchronize(side.get())
                              : cudaEventSynchronize(event.get()));
    EXPECT_EQ(y_.Read()[0], i);
  }
  EXPECT_EQ(session_.stats().replays, kManyCalls - 2);
}

TEST_P(BodyCalls, ASideStreamMayEndInTheBodyOrAfterIt) {
  const DeviceBuffer x({5});
  const auto with_its_own = [](Recorder& r, const int* from, int* y) {
    ForkAndJoin(r, from, y, MakeStream().get(), MakeEvent().get());
  };
  for (int i = 0; i < kCalls; ++i)
    EXPECT_OK(session_.Run(0, with_its_own, x.get(), y_.get()));
  EXPECT_EQ(Read(y_), 5);
  ExpectReplays();

  EXPECT_OK(session_.Capture(1, ForkAndJoin, x.get(), y_.get(),
                             MakeStream().get(), MakeEvent().get()));
  EXPECT_TRUE(FailsWith(session_.Replay(1), kMisuse, {"a stream or an event"}));
}

TEST_P(BodyCalls, AnEventThatTheProgramTimesIsRecordedInPlace) {
  const auto side = MakeStream();
  cudaEvent_t event = nullptr;
  ASSERT_CUDA_OK(cudaEventCreateWithFlags(&event, cudaEventDefault));
  for (int i = 0; i < kManyCalls; ++i) {
    EXPECT_OK(
        session_.Run(0, ForkAndJoin, y_.get(), y_.get(), side.get(), event));
    EXPECT_OK(session_.Synchronize());
    float time = 0;
    EXPECT_CUDA_OK(cudaEventElapsedTime(&time, event, event));
  }
  ExpectEagerBecauseOf("that the program times");
  cudaEventDestroy(event);
}

TEST_P(BodyCalls, AHostFunctionGetsANewArgumentAtEveryCall) {
  static int sum;
  sum = 0;
  const auto body = [](Recorder& r) {
    const auto use_up = [](void* ticket) {
      sum += *std::unique_ptr<int>(static_cast<int*>(ticket));
    };
    EXPECT_CUDA_OK(cudaLaunchHostFunc(r.stream(), use_up, new int(1)));
  };
  const auto unseen = [](Recorder& r) {
    UNGUARDED(cudaLaunchHostFunc)(r.stream(), [](void*) { ++sum; }, nullptr);
  };
  for (int i = 0; i < kManyCalls; ++i) {
    EXPECT_OK(session_.Run(0, body));
    EXPECT_OK(session_.Run(1, unseen));
    EXPECT_OK(session_.Synchronize());
  }
  EXPECT_EQ(sum, 2 * kManyCalls);
  ExpectEagerBecauseOf("cudaLaunchHostFunc");
}

int* AllocateOn(cudaStream_t stream) {
  void* memory = nullptr;
  EXPECT_CUDA_OK(cudaMallocAsync(&memory, sizeof(int), stream));
  return static_cast<int*>(memory);
}

TEST_P(BodyCalls, ATemporaryFromCudaMallocAsyncReplays) {
  const auto body = [](Recorder& r, int* y) {
    int* const temporary = AllocateOn(r.stream());
    cudaMemcpyAsync(temporary, y, sizeof(int), cudaMemcpyDefault, r.stream());
    GL_RETURN_IF_ERROR(Increment(r, temporary));
    LaunchOn(r.stream(), ScaleKernel, temporary, y, 1, 1);
    EXPECT_CUDA_OK(cudaFreeAsync(temporary, r.stream()));
    return absl::OkStatus();
  };
  for (int i = 0; i < kManyCalls; ++i)
    EXPECT_OK(session_.Run(0, body, y_.get()));
  EXPECT_EQ(Read(y_), kManyCalls);
  EXPECT_EQ(session_.stats().replays, kManyCalls - 2);
}

TEST_P(BodyCalls, ACountInATemporaryIsReadBackAtEveryCall) {
  int calls = 0;
  const Frozen body([&](Recorder& r) {
    int* const temporary = AllocateOn(r.stream());
    LaunchOn(r.stream(), FillKernel, temporary, 1, ++calls);
    int count = 0;
    EXPECT_CUDA_OK(cudaMemcpyAsync(&count, temporary, sizeof(count),
                                   cudaMemcpyDefault, r.stream()));
    EXPECT_CUDA_OK(cudaStreamSynchronize(r.stream()));
    EXPECT_EQ(count, calls);
    EXPECT_CUDA_OK(cudaFreeAsync(temporary, r.stream()));
  });
  for (int i = 0; i < kManyCalls; ++i) EXPECT_OK(session_.Run(0, body));
  EXPECT_EQ(calls, kManyCalls);
  ExpectEagerBecauseOf("pageable");
}

TEST_P(BodyCalls, ResultsFromCudaMallocAsyncAreEachCallsOwn) {
  std::vector<int*> results;
  const Frozen body([&](Recorder& r) {
    results.push_back(AllocateOn(r.stream()));
    GL_RETURN_IF_ERROR(Increment(r, y_.get()));
    return r.Launch("k", ScaleKernel, kShape, y_.get(), results.back(), 1, 1);
  });
  for (int i = 0; i < kManyCalls; ++i) EXPECT_OK(session_.Run(0, body));
  ExpectEagerBecauseOf("cudaMallocAsync");
  ASSERT_EQ(results.size(), kManyCalls);
  for (int i = 0; i < kManyCalls; ++i) {
    LaunchOn(stream(), ScaleKernel, results[i], counter_.get(), 1, 1);
    EXPECT_CUDA_OK(cudaFreeAsync(results[i], stream()));
    EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
    EXPECT_EQ(counter_[0], i + 1);
  }
}

TEST_P(BodyCalls, AnInputIsFreedAtEveryCall) {
  const auto body = [](Recorder& r, int* x, int* y, bool is_seen) {
    GL_RETURN_IF_ERROR(r.Launch("add", AddKernel, kShape, x, y, y, 1));
    auto* const free = is_seen ? cudaFreeAsync : UNGUARDED(cudaFreeAsync);
    const bool freed = free(x, r.stream()) == cudaSuccess;
    EXPECT_TRUE(freed || !is_seen);
    return freed ? absl::OkStatus() : absl::InternalError("not freed");
  };
  for (const bool is_seen : {true, false}) {
    y_.Write({0});
    for (int i = 0; i < kManyCalls; ++i) {
      int* const x = AllocateOn(stream());
      LaunchOn(stream(), FillKernel, x, 1, 1);
      EXPECT_OK(session_.Run(is_seen, body, x, y_.get(), is_seen));
    }
    EXPECT_EQ(Read(y_), kManyCalls);
    ExpectEagerBecauseOf(is_seen ? "cudaFreeAsync" : "failed while recorded");
  }
}

TEST_P(BodyCalls, AnEmptyBatchIsANoOpAtEveryCall) {
  const auto body = [](Recorder& r, int* y, int rows) {
    return rows == 0 ? absl::OkStatus() : Increment(r, y);
  };
  for (int i = 0; i < kManyCalls; ++i) {
    EXPECT_OK(session_.Run(0, body, y_.get(), 0));
    EXPECT_OK(session_.Run(0, body, y_.get(), 1));
  }
  EXPECT_EQ(Read(y_), kManyCalls);
  EXPECT_EQ(session_.stats().eager_reasons.no_work, kManyCalls - 1);
  ExpectReplays();
}

TEST_P(BodyCalls, CaptureRunsNothingAndNamesTheCall) {
  const auto body = [](Recorder& r, int* y) {
    EXPECT_CUDA_OK(LaunchOn(nullptr, AddOneKernel, y, 1));
    return Increment(r, y);
  };
  EXPECT_TRUE(FailsWith(session_.Capture(0, body, y_.get()), kMisuse,
                        {"cudaLaunchKernel", "default stream"}));
  FinishBackendWork();
  EXPECT_EQ(Read(y_), 0);
}

}  // namespace
}  // namespace graphlease::test
