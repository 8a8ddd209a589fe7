// Validation mode finds the faults that a replay would keep silent.

#include <cstdlib>
#include <optional>
#include <string>

#include "src/base/status_macros.h"
#include "tests/core/contract/replay_fixture.h"

namespace graphlease::test {
namespace {

class Validation : public SessionTest {
 protected:
  Validation() { Reopen({.validate = true}); }
};
// These need CUPTI, which compute-sanitizer holds.
using ValidationWithCupti = Validation;
using ValidationThatFaultsDeathTest = ContractTest;

TEST_F(Validation, PassesRightBodiesWhichRunExactlyOnce) {
  const auto body = [](Recorder& recorder, In<int> x, InOut<int> sum,
                       Scalar<int> scale) {
    GL_ASSIGN_OR_RETURN(const int* staged, recorder.Stage(x));
    GL_ASSIGN_OR_RETURN(int* step, recorder.Scratch<int>(1));
    GL_RETURN_IF_ERROR(
        recorder.Launch("step", ScaleKernel, kShape, staged, step, 1, scale));
    GL_RETURN_IF_ERROR(recorder.Eager([](cudaStream_t) {}));
    return recorder.While(x, 2, [&](Recorder& r) {
      return r.Launch("add", AddKernel, kShape, sum, step, sum, 1);
    });
  };
  int expected = 0;
  for (int i = 1; i <= 2 * kCalls; ++i) {
    const DeviceBuffer x({i});
    EXPECT_OK(session_.Run(0, body, In(x.get(), 1), InOut(counter_.get(), 1),
                           Scalar(i)));
    EXPECT_EQ(Count(), expected += 2 * i * i);
  }
  EXPECT_EQ(session_.stats().replays, 2 * kCalls - 2);
}

TEST_F(Validation, NamesAStaleParameterAndRecoversAtTheNextCall) {
  int value = 1;
  const Frozen body(
      [&](Recorder& r) { return FillWith(r, counter_.get(), 1, value); });
  for (int i = 0; i < kCalls; ++i) EXPECT_OK(session_.Run(0, body));
  value = 2;
  EXPECT_TRUE(FailsWith(session_.Run(0, body), kMisuse,
                        {"stale", "parameter 2", "FillKernel"}));
  EXPECT_EQ(Count(), 1);
  EXPECT_OK(session_.Run(0, body));
  EXPECT_EQ(Count(), 2);
}

TEST_F(Validation, SeesHostMemoryThatWasVouchedForChange) {
  const Frozen body([](Recorder& recorder, int* y, const Quad* quad) {
    LaunchOn(recorder.stream(), StoreQuadKernel, y, *quad);
  });
  const DeviceBuffer y(Ints(4));
  Quad quad = {{1, 2, 3, 4}};
  for (int i = 0; i < kCalls; ++i)
    EXPECT_OK(session_.Run(0, body, y.get(), &quad));
  quad.values[3] = 5;
  EXPECT_TRUE(FailsWith(session_.Run(0, body, y.get(), &quad), kMisuse,
                        {"StoreQuadKernel"}));
  EXPECT_OK(session_.Synchronize());
}

TEST_F(Validation, SeesAWriteToPinnedMemoryThatTheWorkReads) {
  constexpr int kWords = 5000;
  const PinnedBuffer pinned{Ints(kWords)};
  const DeviceBuffer y{Ints(kWords)};
  // A kernel is known to use the first word alone, and a copy all of them.
  for (const int word : {0, 1, 30, kWords - 1}) {
    int value = 1;
    const Frozen body([&](Recorder& r, int* source) {
      source[word] = value;
      if (word == 0) {
        LaunchOn(r.stream(), ScaleKernel, source, y.get(), 1, 1);
      } else {
        cudaMemcpyAsync(y.get(), source, (word + 1) * sizeof(int),
                        cudaMemcpyDefault, r.stream());
      }
    });
    for (int i = 0; i < kCalls; ++i) {
      EXPECT_OK(session_.Run(word, body, pinned.get()));
      EXPECT_OK(session_.Synchronize());
    }
    value = 2;
    EXPECT_TRUE(FailsWith(session_.Run(word, body, pinned.get()), kMisuse,
                          {"has written host memory"}))
        << "word " << word;
  }
}

TEST_F(Validation, PassesABodyWhileAnotherThreadWritesBesideItsMemory) {
  const PinnedBuffer slots({0, 0});
  const DeviceBuffer y({0});
  bool is_shared = false;
  const Frozen body([&](Recorder& r, const int* slot) {
    if (is_shared) OnThreads(1, [&](int) { ++slots[1]; });
    LaunchOn(r.stream(), ScaleKernel, slot, y.get(), 1, 1);
  });
  testing::internal::CaptureStderr();
  for (int i = 1; i <= kManyCalls; ++i) {
    is_shared = i > kCalls;
    slots[0] = i;
    EXPECT_OK(session_.Run(0, body, slots.get()));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(y.Read()[0], i);
  }
  // It could as well have been the body, so that is said, once.
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_THAT(said, testing::HasSubstr("If the body wrote it"));
  EXPECT_EQ(said.find("If the body"), said.rfind("If the body"));
}

TEST_F(Validation, SeesAValueThatChangesAtEveryCallOfTheBody) {
  int calls = 0;
  const Frozen body(
      [&](Recorder& r) { return FillWith(r, counter_.get(), 1, ++calls); });
  EXPECT_OK(session_.Capture(0, body));
  EXPECT_TRUE(FailsWith(session_.Run(0, body), kMisuse, {"FillKernel"}));
}

TEST_F(Validation, SeesOtherShapesNodesFillsAndCopies) {
  struct Knobs {
    unsigned blocks = 1;
    int launches = 1;
    int fill = 0;
    int source = 0;
  };
  const auto body = [](Recorder& recorder, int* y, const Knobs* knobs) {
    cudaMemsetAsync(y, knobs->fill, sizeof(int), recorder.stream());
    cudaMemcpyAsync(y, y + 1 + knobs->source, sizeof(int), cudaMemcpyDefault,
                    recorder.stream());
    for (int i = 0; i < knobs->launches; ++i) {
      GL_RETURN_IF_ERROR(
          recorder.Launch("add", AddOneKernel, {knobs->blocks, 1}, y, 1));
    }
    return absl::OkStatus();
  };
  const DeviceBuffer y(Ints(3));
  for (const auto& [changed, report] :
       {std::pair{Knobs{.blocks = 2}, "launch shape"},
        {Knobs{.launches = 2}, "nodes"},
        {Knobs{.fill = 1}, "memset"},
        {Knobs{.source = 1}, "copy"}}) {
    Knobs knobs;
    EXPECT_OK(session_.Capture(0, body, y.get(), &knobs));
    EXPECT_OK(session_.Run(0, body, y.get(), &knobs));
    knobs = changed;
    EXPECT_TRUE(
        FailsWith(session_.Run(0, body, y.get(), &knobs), kMisuse, {report}));
  }
  EXPECT_OK(session_.Synchronize());
}

TEST_F(Validation, FindsABufferThatWasFreedOrReallocated) {
  for (const bool reallocate : {false, true}) {
    std::optional<DeviceBuffer> buffer(Ints{0});
    EXPECT_OK(session_.Capture(0, Increment, buffer->get()));
    EXPECT_OK(session_.Replay(0));
    EXPECT_OK(session_.Synchronize());
    buffer.reset();
    if (reallocate) buffer.emplace(Ints{0});
    EXPECT_TRUE(
        FailsWith(session_.Replay(0), kMisuse, {"freed", "AddOneKernel"}));
  }
}

TEST_F(Validation, IsTurnedOnByTheEnvironment) {
  int value = 1;
  const Frozen body(
      [&](Recorder& r) { return FillWith(r, counter_.get(), 1, value); });
  setenv("GRAPHLEASE_VALIDATE", "sometimes", 1);
  EXPECT_TRUE(FailsWith(Session::Create(lease_.token()), kBadArgument,
                        {"GRAPHLEASE_VALIDATE"}));
  setenv("GRAPHLEASE_VALIDATE", " 1", 1);
  Reopen({});
  unsetenv("GRAPHLEASE_VALIDATE");
  EXPECT_OK(session_.Capture(0, body));
  value = 2;
  EXPECT_TRUE(FailsWith(session_.Run(0, body), kMisuse, {"stale"}));
}

TEST_F(ValidationWithCupti, NamesAKernelThatEscapedToAnotherStream) {
  const auto body = [](Recorder& recorder, int* y, cudaStream_t wrong) {
    int* escaped = y + 1;
    int count = 1;
    void* arguments[] = {static_cast<void*>(&escaped), &count, &count};
    UNGUARDED(cudaLaunchKernel)(reinterpret_cast<const void*>(FillKernel), 1, 1,
                                arguments, 0, wrong);
    return Increment(recorder, y);
  };
  const PinnedBuffer y({0, 0});
  const auto other = MakeStream();
  for (cudaStream_t wrong : {cudaStream_t{}, other.get()}) {
    EXPECT_TRUE(FailsWith(session_.Capture(0, body, y.get(), wrong), kMisuse,
                          {"FillKernel", wrong == nullptr ? "default stream"
                                                          : "another stream"}));
  }
  FinishBackendWork();
}

TEST_F(ValidationThatFaultsDeathTest, NamesTheKernelInAnEagerRunAndInAReplay) {
  const auto child = [](int calls_before) {
    const auto* const flag = new PinnedBuffer({0, 0});
    ASSERT_OK_AND_ASSIGN(StreamLease lease, StreamLease::Create());
    Session session = Open(lease, {.validate = true});
    const auto body = [](Recorder& recorder, int* x) {
      GL_RETURN_IF_ERROR(Increment(recorder, x + 1));
      GL_RETURN_IF_ERROR(recorder.Launch("culprit", FaultIfKernel, kShape, x));
      return Increment(recorder, x + 1);
    };
    for (int i = 0; i < calls_before; ++i)
      EXPECT_OK(session.Run(0, body, flag->get()));
    EXPECT_OK(session.Synchronize());
    (*flag)[0] = 1;
    session.Run(0, body, flag->get()).IgnoreError();
    EXPECT_TRUE(
        FailsWith(session.Synchronize(), kFatal, {"in kernel 'culprit'"}));
    EXPECT_TRUE(FailsWith(lease.Release(), kFatal, {"culprit"}));
    ExitWithTestResult();
  };
  EXPECT_EXIT(child(0), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(child(kCalls), testing::ExitedWithCode(0), "");
}

}  // namespace

}  // namespace graphlease::test
