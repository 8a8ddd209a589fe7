// Parallel(), If(), While() and Eager(), eager and replayed alike.

#include <cstdint>
#include <optional>
#include <stdexcept>

#include "src/base/status_macros.h"
#include "tests/core/contract/replay_fixture.h"

namespace graphlease::test {
namespace {

using Branches = SessionTest;
using Conditions = SessionTest;
using Loops = SessionTest;
using Steps = SessionTest;

// y = 2x + 3x + 1, by way of branches that depend on what came before them.
absl::Status Diamond(Recorder& recorder, In<int> x, Out<int> y) {
  GL_ASSIGN_OR_RETURN(int* copy, recorder.Scratch<int>(1));
  GL_RETURN_IF_ERROR(
      recorder.Launch("copy", ScaleKernel, kShape, x, copy, 1, 1));
  int* left = nullptr;
  int* right = nullptr;
  const auto scale = [copy](Recorder& branch, int*& result, int factor) {
    GL_ASSIGN_OR_RETURN(result, branch.Scratch<int>(1));
    return branch.Launch("scale", ScaleKernel, kShape, copy, result, 1, factor);
  };
  GL_RETURN_IF_ERROR(recorder.Parallel(
      [&](Recorder& branch) { return scale(branch, left, 2); },
      [&](Recorder& branch) {
        GL_RETURN_IF_ERROR(branch.Parallel(
            [&](Recorder& inner) { return scale(inner, right, 3); },
            [](Recorder&) {}));
        return Increment(branch, right);
      }));
  return recorder.Launch("add", AddKernel, kShape, left, right, y, 1);
}

TEST_F(Branches, RunBetweenWhatComesBeforeAndAfter) {
  for (int i = 0; i < kCalls; ++i) {
    const PinnedBuffer x({i});
    EXPECT_OK(session_.Run(0, Diamond, In(x.get(), 1), Out(counter_.get(), 1)));
    EXPECT_EQ(Count(), 5 * i + 1);
  }
  EXPECT_EQ(session_.stats().replays, kCalls - 2);
}

TEST_F(Branches, DoNotWaitForEachOther) {
  const auto body = [](Recorder& recorder, int* x) {
    return recorder.Parallel([&](Recorder& r) { return Increment(r, x); },
                             [&](Recorder& r) { return Increment(r, x + 1); });
  };
  const PinnedBuffer x({0, 0});
  EXPECT_OK(session_.Capture(0, body, x.get()));
  ASSERT_OK_AND_ASSIGN(const std::string drawing, session_.DumpGraphviz(0));
  EXPECT_THAT(drawing, testing::HasSubstr("AddOneKernel"));
  EXPECT_THAT(drawing, testing::Not(testing::HasSubstr("->")));
}

TEST_F(Branches, BindingsInThemStillFollowAfterAnUpdate) {
  const auto body = [](Recorder& recorder, Out<int> a, Out<int> b, int value) {
    return recorder.Parallel(
        [&](Recorder& r) {
          return r.Launch("a", FillKernel, kShape, a, 1, value);
        },
        [&](Recorder& r) {
          return r.Launch("b", FillKernel, kShape, b, 1, -value);
        });
  };
  for (const int value : {1, 1, 1, 2, 2, 2}) {
    const PinnedBuffer y({0, 0});
    EXPECT_OK(session_.Run(0, body, Out(&y[0], 1), Out(&y[1], 1), value));
    EXPECT_OK(session_.Run(0, body, Out(&y[1], 1), Out(&y[0], 1), value));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(y.Read(), Ints({-value, value}));
  }
  EXPECT_EQ(session_.stats().updates, 1);
}

TEST_F(Branches, OneThatThrowsIsStillJoinedAndDrained) {
  const auto body = [](Recorder& recorder, int* counter) {
    return recorder.Parallel([&](Recorder& r) {
      Increment(r, counter).IgnoreError();
      throw std::runtime_error("halfway");
    });
  };
  EXPECT_TRUE(FailsWith(session_.Run(0, body, counter_.get()),
                        absl::StatusCode::kUnknown, {"halfway"}));
  EXPECT_EQ(Count(), 1);
  EXPECT_TRUE(FailsWith(session_.Capture(0, body, counter_.get()),
                        absl::StatusCode::kUnknown, {"halfway"}));
  EXPECT_EQ(CaptureStatusOf(stream()), cudaStreamCaptureStatusNone);
}

TEST_F(Branches, RefuseByNameWhatCannotBeNested) {
  const auto stages = [](Recorder& recorder, In<int> x) {
    return recorder.Parallel([&](Recorder& r) { return r.Stage(x).status(); });
  };
  const auto steps = [](Recorder& recorder, const int* flag) {
    return recorder.If(
        flag, [](Recorder& r) { return r.Eager([](cudaStream_t) {}); });
  };
  counter_[0] = 1;
  for (const int eager_calls : {0, 1}) {
    Reopen({.eager_calls = eager_calls});
    EXPECT_TRUE(FailsWith(session_.Run(0, stages, In(counter_.get(), 1)),
                          kBadArgument, {"Stage()", "Parallel()"}));
    EXPECT_TRUE(FailsWith(session_.Run(1, steps, counter_.get()), kBadArgument,
                          {"Eager()", "If()"}));
  }
}

absl::Status StoreIf(Recorder& recorder, In<int> flag, Out<int> y,
                     Scalar<int> value) {
  return recorder.If(
      flag,
      [&](Recorder& r) {
        return r.Launch("then", FillKernel, kShape, y, 1, value);
      },
      [&](Recorder& r) {
        return r.Launch("else", FillKernel, kShape, y, 1, -1);
      });
}

TEST_F(Conditions, FollowTheFlagAndTheBindingsAtEveryCall) {
  const PinnedBuffer flags({0, 1 << 24});
  const PinnedBuffer y(Ints(8));
  for (int i = 0; i < 8; ++i) {
    EXPECT_OK(session_.Run(0, StoreIf, In(&flags[i % 2], 1), Out(&y[i], 1),
                           Scalar(i)));
    EXPECT_OK(session_.Synchronize());
  }
  EXPECT_EQ(y.Read(), Ints({-1, 1, -1, 3, -1, 5, -1, 7}));
  EXPECT_EQ(session_.stats().replays, 6);
}

TEST_F(Conditions, KeepTheBindingsOfEachLaunchInFlight) {
  const PinnedBuffer flags({0, 1});
  const PinnedBuffer y(Ints(40));
  Ints expected(40);
  std::optional<Gate> gate;
  for (int i = 0; i < 40; ++i) {
    if (i == 2) gate.emplace(stream());
    if (i == 20) gate->Open();
    EXPECT_OK(session_.Run(0, StoreIf, In(&flags[i % 2], 1), Out(&y[i], 1),
                           Scalar(i)));
    expected[i] = i % 2 == 1 ? i : -1;
  }
  EXPECT_OK(session_.Synchronize());
  EXPECT_EQ(y.Read(), expected);
}

TEST_F(Conditions, ABadLaunchDeepInsideIsNamed) {
  const auto body = [](Recorder& recorder, int* flag) {
    return recorder.While(flag, 2, [&](Recorder& round) {
      return round.If(flag, [&](Recorder& r) {
        return r.Launch("wide", AddOneKernel, {.block = 2048}, flag, 1);
      });
    });
  };
  EXPECT_TRUE(FailsWith(session_.Capture(0, body, counter_.get()), kBadArgument,
                        {"wide"}));
  WarmUp();
}

TEST_F(Conditions, ReadOnlyTheFlagsOwnBytesAsEarlierWorkLeftThem) {
  const auto body = [](Recorder& recorder, Scalar<int> word, int* counter) {
    GL_ASSIGN_OR_RETURN(int* flag, recorder.Scratch<int>(1));
    GL_RETURN_IF_ERROR(
        recorder.Launch("flag", FillKernel, kShape, flag, 1, word));
    // The outer recorder, taken by reference, follows into the branch.
    return recorder.If(reinterpret_cast<const uint8_t*>(flag),
                       [&](Recorder&) { return Increment(recorder, counter); });
  };
  for (const int word : {0x100, 1, 0x100, 1, 0, 0x101}) {
    counter_[0] = 0;
    EXPECT_OK(session_.Run(0, body, Scalar(word), counter_.get()));
    EXPECT_EQ(Count(), word & 1);
  }
  EXPECT_EQ(session_.stats().replays, 4);
}

TEST_F(Conditions, WorkOnTheOuterStreamIsRefused) {
  const auto body = [](Recorder& recorder, int* counter) {
    cudaStream_t outer = recorder.stream();
    return recorder.If(
        counter, [&](Recorder&) { LaunchOn(outer, AddOneKernel, counter, 1); });
  };
  EXPECT_TRUE(FailsWith(session_.Capture(0, body, counter_.get()), kBadArgument,
                        {"outer stream"}));
}

TEST_F(Conditions, ABranchThatCannotBeCapturedRunsEagerly) {
  const auto body = [](Recorder& recorder, const int* flag, int* counter) {
    return recorder.If(flag, [&](Recorder& r) {
      cudaStreamSynchronize(r.stream());
      return Increment(r, counter);
    });
  };
  const PinnedBuffer flag({1});
  for (int i = 1; i <= 2 * kCalls; ++i) {
    EXPECT_OK(session_.Run(0, body, flag.get(), counter_.get()));
    EXPECT_EQ(Count(), i);
  }
  EXPECT_GT(session_.stats().fallbacks, 0);
}

TEST_F(Conditions, SurviveADeviceWideWaitWhileABranchIsTriedOut) {
  static bool disturb;
  const auto body = [](Recorder& recorder, const int* flag, int* counter) {
    return recorder.If(flag, [&](Recorder& r) {
      if (std::exchange(disturb, false))
        OnThreads(1, [](int) { UNGUARDED(cudaDeviceSynchronize)(); });
      return Increment(r, counter);
    });
  };
  const PinnedBuffer flag({1});
  for (int i = 1; i <= 2 * kCalls; ++i) {
    disturb = i == 2;
    EXPECT_OK(session_.Run(0, body, flag.get(), counter_.get()));
    EXPECT_EQ(Count(), i);
  }
  EXPECT_EQ(session_.stats().fallbacks, 1);
  EXPECT_GT(session_.stats().replays, 0);
}

// Counts up `counter` while `remaining`, which is negative, counts up to zero.
absl::Status CountDown(Recorder& recorder, int* remaining, int* counter,
                       int max_rounds) {
  return recorder.While(remaining, max_rounds, [&](Recorder& r) {
    GL_RETURN_IF_ERROR(IncrementThroughScratch(r, counter, 1 << 16));
    return Increment(r, remaining);
  });
}

TEST_F(Loops, RunAsOftenAsTheFlagAndTheMaximumSay) {
  const PinnedBuffer remaining({0});
  for (const int max_rounds : {40, 0, 1}) {
    for (const int wanted : {50, 3, 0, 1, 40, 41, 7}) {
      remaining[0] = -wanted;
      counter_[0] = 0;
      EXPECT_OK(session_.Run(max_rounds, CountDown, remaining.get(),
                             counter_.get(), max_rounds));
      EXPECT_EQ(Count(), std::min(wanted, max_rounds));
    }
  }
  EXPECT_EQ(session_.stats().replays, 15);
  // One round's scratch, not forty's.
  EXPECT_LT(session_.stats().scratch_bytes, size_t{4} << 20);
}

TEST_F(Loops, NestWithConditionsAndBranches) {
  const auto body = [](Recorder& recorder, const int* always, int* counts) {
    return recorder.While(always, 3, [&](Recorder& outer) {
      return outer.Parallel(
          [&](Recorder& r) {
            return r.While(always, 4, [&](Recorder& inner) {
              return Increment(inner, counts);
            });
          },
          [&](Recorder& r) {
            return r.If(always, [&](Recorder& inner) {
              return Increment(inner, counts + 1);
            });
          });
    });
  };
  counter_[0] = 1;
  const PinnedBuffer counts({0, 0});
  for (int i = 1; i <= kCalls; ++i) {
    EXPECT_OK(session_.Run(0, body, counter_.get(), counts.get()));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(counts.Read(), Ints({12 * i, 3 * i}));
  }
  EXPECT_EQ(session_.stats().replays, kCalls - 2)
      << session_.stats().last_fallback_reason;
}

TEST_F(Loops, AChangedArgumentIsSeenAndAReplayDoesNotWait) {
  const PinnedBuffer remaining({-1000});
  for (const int max_rounds : {2, 2, 5}) {
    EXPECT_OK(session_.Run(0, CountDown, remaining.get(), counter_.get(),
                           max_rounds));
  }
  EXPECT_EQ(Count(), 9);
  Gate gate(stream());
  EXPECT_OK(session_.Run(0, CountDown, remaining.get(), counter_.get(), 5));
  gate.Open();
  EXPECT_EQ(Count(), 14);
}

TEST_F(Loops, BadFlagsAndMaximaAreRefused) {
  int* const null = nullptr;
  EXPECT_TRUE(FailsWith(session_.Run(0, CountDown, null, counter_.get(), 1),
                        kBadArgument, {"flag"}));
  EXPECT_TRUE(
      FailsWith(session_.Run(0, CountDown, counter_.get(), counter_.get(), -1),
                kBadArgument, {"maximum"}));
}

TEST_F(Loops, GoIntoTheCallersGraphWithBranches) {
  const PinnedBuffer remaining({0});
  const PinnedBuffer y({0});
  const auto graph = CaptureGraph(stream(), [&] {
    EXPECT_OK(session_.Run(0, CountDown, remaining.get(), counter_.get(), 9));
    EXPECT_OK(session_.Run(1, Diamond, In(counter_.get(), 1), Out(y.get(), 1)));
    EXPECT_OK(session_.Close());
  });
  const auto executable = Instantiate(graph.get());
  remaining[0] = -4;
  EXPECT_CUDA_OK(cudaGraphLaunch(executable.get(), stream()));
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(y[0], 21);
}

// x = (x + 1) * factor + 1, with the product on the host.
absl::Status ThroughTheHost(Recorder& recorder, InOut<int> x,
                            Scalar<int> factor) {
  GL_RETURN_IF_ERROR(recorder.Launch("before", AddOneKernel, kShape, x, 1));
  GL_RETURN_IF_ERROR(recorder.Eager(
      [](cudaStream_t stream, int* value, int by, const Ints& owned) {
        EXPECT_CUDA_OK(cudaStreamSynchronize(stream));
        *value *= by * owned.at(0);
      },
      x, factor, Ints{1}));
  return recorder.Launch("after", AddOneKernel, kShape, x, 1);
}

TEST_F(Steps, RunOnceACallBetweenTwoGraphsWithCurrentBindings) {
  for (const bool record_privately : {false, true}) {
    Reopen({.record_privately = record_privately});
    for (int i = 0; i < kCalls; ++i) {
      const PinnedBuffer x({0, 10});
      EXPECT_OK(
          session_.Run(0, ThroughTheHost, InOut(&x[i % 2], 1), Scalar(i + 2)));
      EXPECT_OK(session_.Synchronize());
      EXPECT_EQ(x[i % 2], (i % 2 * 10 + 1) * (i + 2) + 1);
    }
    EXPECT_EQ(session_.stats().replays, kCalls - 2);
    EXPECT_EQ(session_.Inspect(0)->graph_launches, 2);
  }
}

TEST_F(Steps, NoneRunsUntilAllSegmentsAreRecorded) {
  const auto body = [](Recorder& recorder, int* counter) {
    GL_RETURN_IF_ERROR(
        recorder.Eager([](cudaStream_t stream,
                          int* x) { LaunchOn(stream, AddOneKernel, x, 1); },
                       counter));
    // Breaks the second segment.
    cudaStreamSynchronize(recorder.stream());
    return absl::OkStatus();
  };
  for (int i = 1; i <= kCalls; ++i) {
    EXPECT_OK(session_.Run(0, body, counter_.get()));
    EXPECT_EQ(Count(), i);
  }
  EXPECT_GT(session_.stats().fallbacks, 0);
}

TEST_F(Steps, AFailureOnReplayReachesTheCallerAndTheWorkIsDrained) {
  const auto body = [](Recorder& recorder, int* counter, Scalar<bool> fail) {
    GL_RETURN_IF_ERROR(Increment(recorder, counter));
    return recorder.Eager(
        [](cudaStream_t, bool throws) {
          if (throws) throw std::runtime_error("step");
        },
        fail);
  };
  EXPECT_OK(session_.Capture(0, body, counter_.get(), Scalar(false)));
  EXPECT_TRUE(FailsWith(session_.Run(0, body, counter_.get(), Scalar(true)),
                        absl::StatusCode::kUnknown, {"step"}));
  EXPECT_EQ(Count(), 1);
  EXPECT_OK(session_.Run(0, body, counter_.get(), Scalar(false)));
  EXPECT_EQ(Count(), 2);
}

TEST_F(Steps, AreRefusedInTheCallersCapture) {
  CaptureGraph(stream(), [&] {
    EXPECT_TRUE(FailsWith(
        session_.Run(0, ThroughTheHost, InOut(counter_.get(), 1), Scalar(2)),
        kMisuse, {"Eager()"}));
  });
}

}  // namespace

}  // namespace graphlease::test
