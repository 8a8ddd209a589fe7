// The rules of stream capture. The simulator must agree with a GPU.

#include <functional>
#include <string>

#include "src/core/cuda/toolkit.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

constexpr auto kGlobal = cudaStreamCaptureModeGlobal;
constexpr auto kThreadLocal = cudaStreamCaptureModeThreadLocal;
constexpr auto kRelaxed = cudaStreamCaptureModeRelaxed;
constexpr auto kUnsupported = cudaErrorStreamCaptureUnsupported;
constexpr auto kInvalidated = cudaErrorStreamCaptureInvalidated;

class CudaCapture : public CudaTest {
 protected:
  using Call = std::function<cudaError_t()>;

  // Makes `call` during a capture. It must give `expected`, and break the
  // capture exactly if that is an error.
  void ExpectDuringCapture(cudaStreamCaptureMode mode, const Call& call,
                           cudaError_t expected) {
    ASSERT_CUDA_OK(cudaStreamBeginCapture(stream(), mode));
    EXPECT_CUDA_OK(IncrementOn(stream()));
    EXPECT_EQ(call(), expected);
    EXPECT_EQ(DiscardCapture(stream()),
              expected == cudaSuccess ? cudaSuccess : kInvalidated);
  }

  // `call`, made by a new thread that is in the given mode.
  static Call Elsewhere(const Call& call,
                        cudaStreamCaptureMode mode = kGlobal) {
    return [=] {
      cudaError_t error = cudaSuccess;
      OnThreads(1, [&](int) {
        cudaStreamCaptureMode exchanged = mode;
        EXPECT_CUDA_OK(cudaThreadExchangeStreamCaptureMode(&exchanged));
        EXPECT_EQ(exchanged, kGlobal);
        error = call();
      });
      return error;
    };
  }

  static cudaError_t AllocateAndFree() {
    void* memory = nullptr;
    const cudaError_t error = cudaMalloc(&memory, 256);
    return error != cudaSuccess ? error : cudaFree(memory);
  }

  Owned<cudaStream_t> other_ = MakeStream();
  Owned<cudaEvent_t> event_ = MakeEvent();
};

TEST_F(CudaCapture, RunsNothingUntilTheGraphIsLaunched) {
  const auto graph = CaptureGraph(stream(), [&] {
    EXPECT_EQ(CaptureStatusOf(stream()), cudaStreamCaptureStatusActive);
    EXPECT_CUDA_OK(IncrementOn(stream()));
  });
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter_[0], 0);
  const auto executable = Instantiate(graph.get());
  EXPECT_CUDA_OK(cudaGraphLaunch(executable.get(), stream()));
  EXPECT_CUDA_OK(cudaGraphLaunch(executable.get(), other_.get()));
  EXPECT_CUDA_OK(cudaStreamSynchronize(other_.get()));
  EXPECT_EQ(counter_[0], 2);
}

TEST_F(CudaCapture, StartsOnlyOnceAndNeverOnTheLegacyStream) {
  EXPECT_EQ(cudaStreamBeginCapture(cudaStreamLegacy, kGlobal), kUnsupported);
  EXPECT_EQ(DiscardCapture(stream()), cudaErrorIllegalState);
  ASSERT_CUDA_OK(cudaStreamBeginCapture(stream(), kGlobal));
  EXPECT_EQ(cudaStreamBeginCapture(stream(), kGlobal), cudaErrorIllegalState);
  EXPECT_CUDA_OK(DiscardCapture(stream()));
}

TEST_F(CudaCapture, ABrokenOneRefusesWorkUntilItIsEnded) {
  ASSERT_CUDA_OK(cudaStreamBeginCapture(stream(), kRelaxed));
  EXPECT_EQ(cudaStreamSynchronize(stream()), kUnsupported);
  EXPECT_EQ(CaptureStatusOf(stream()), cudaStreamCaptureStatusInvalidated);
  EXPECT_EQ(IncrementOn(stream()), kInvalidated);
  EXPECT_EQ(DiscardCapture(stream()), kInvalidated);
  EXPECT_CUDA_OK(IncrementOn(stream()));
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter_[0], 1);
}

TEST_F(CudaCapture, TheModesDecideAboutAnUnsafeCall) {
  ExpectDuringCapture(kGlobal, AllocateAndFree, kUnsupported);
  ExpectDuringCapture(kThreadLocal, AllocateAndFree, kUnsupported);
  ExpectDuringCapture(kRelaxed, AllocateAndFree, cudaSuccess);
  ExpectDuringCapture(kGlobal, Elsewhere(AllocateAndFree), kUnsupported);
  ExpectDuringCapture(kThreadLocal, Elsewhere(AllocateAndFree), cudaSuccess);
  ExpectDuringCapture(kGlobal, Elsewhere(AllocateAndFree, kThreadLocal),
                      cudaSuccess);
  ExpectDuringCapture(kGlobal, Elsewhere(AllocateAndFree, kRelaxed),
                      cudaSuccess);
}

TEST_F(CudaCapture, OnlySomeCallsAreUnsafe) {
  const auto graph = CaptureGraph(stream(), [&] { IncrementOn(stream()); });
  const auto executable = Instantiate(graph.get());
  EXPECT_CUDA_OK(cudaEventRecord(event_.get(), other_.get()));
  EXPECT_CUDA_OK(cudaDeviceSynchronize());
  unsigned long long id = 0;
  cudaPointerAttributes pointer;
  cudaFuncAttributes function;
  cudaGraphExecUpdateResultInfo update;
  cudaGraphExec_t made = nullptr;
  cudaStream_t side = other_.get();
  const struct {
    std::string name;
    bool unsafe;
    Call call;
  } cases[] = {
      {"wait for an event", true,
       [&] { return cudaEventSynchronize(event_.get()); }},
      {"poll an event", true, [&] { return cudaEventQuery(event_.get()); }},
      {"wait for a stream", true, [&] { return cudaStreamSynchronize(side); }},
      {"poll a stream", true, [&] { return cudaStreamQuery(side); }},
      {"identify a stream", false, [&] { return cudaStreamGetId(side, &id); }},
      {"make and destroy a stream and an event", false,
       [] { return MakeStream() && MakeEvent() ? cudaSuccess : kUnsupported; }},
      {"describe a pointer", false,
       [&] { return cudaPointerGetAttributes(&pointer, counter_.get()); }},
      {"describe a kernel", false,
       [&] {
         return cudaFuncGetAttributes(&function,
                                      reinterpret_cast<void*>(AddOneKernel));
       }},
      {"instantiate", true,
       [&] { return cudaGraphInstantiate(&made, graph.get()); }},
      {"update", false,
       [&] {
         return cudaGraphExecUpdate(executable.get(), graph.get(), &update);
       }},
      {"upload", false,
       [&] { return cudaGraphUpload(executable.get(), side); }},
      {"launch", false,
       [&] { return cudaGraphLaunch(executable.get(), side); }},
  };
  for (const auto& [name, unsafe, call] : cases) {
    SCOPED_TRACE(name);
    ExpectDuringCapture(kThreadLocal, call,
                        unsafe ? kUnsupported : cudaSuccess);
    ExpectDuringCapture(kRelaxed, call, cudaSuccess);
  }
  EXPECT_CUDA_OK(cudaGraphExecDestroy(made));
}

TEST_F(CudaCapture, DestroyingAnExecutableNeedsTheRelaxedMode) {
  const auto graph = CaptureGraph(stream(), [&] { IncrementOn(stream()); });
  cudaGraphExec_t executable = Instantiate(graph.get()).release();
  const Call destroy = [&] { return cudaGraphExecDestroy(executable); };
  ExpectDuringCapture(kGlobal, Elsewhere(destroy), kUnsupported);
  ExpectDuringCapture(kGlobal, Elsewhere(destroy, kRelaxed), cudaSuccess);
}

TEST_F(CudaCapture, NoModeExcusesSynchronizingTheDevice) {
  for (const auto mode : {kGlobal, kThreadLocal, kRelaxed}) {
    ExpectDuringCapture(mode, Elsewhere(cudaDeviceSynchronize, kRelaxed),
                        kUnsupported);
  }
}

TEST_F(CudaCapture, TheLegacyStreamBreaksOnlyABlockingOne) {
  const Call launch = Elsewhere([&] { return IncrementOn(cudaStreamLegacy); });
  ExpectDuringCapture(kThreadLocal, launch, cudaSuccess);
  stream_ = MakeStream(cudaStreamDefault);
  ExpectDuringCapture(kThreadLocal, launch, cudaErrorStreamCaptureImplicit);
}

TEST_F(CudaCapture, AskingForItsStreamsIdBreaksIt) {
  unsigned long long id = 0;
  ExpectDuringCapture(
      kRelaxed, [&] { return cudaStreamGetId(stream(), &id); }, kUnsupported);
}

TEST_F(CudaCapture, ARefusedLaunchBreaksIt) {
  ASSERT_CUDA_OK(cudaStreamBeginCapture(stream(), kRelaxed));
  int* flag = counter_.get();
  void* arguments[] = {static_cast<void*>(&flag)};
  EXPECT_NE(cudaLaunchKernel(reinterpret_cast<void*>(FaultIfKernel), 1, 2048,
                             arguments, 0, stream()),
            cudaSuccess);
  EXPECT_EQ(DiscardCapture(stream()), kInvalidated);
}

TEST_F(CudaCapture, AGraphCannotBeLaunchedIntoOne) {
  const auto graph = CaptureGraph(stream(), [&] { IncrementOn(stream()); });
  const auto executable = Instantiate(graph.get());
  ExpectDuringCapture(
      kRelaxed, [&] { return cudaGraphLaunch(executable.get(), stream()); },
      kUnsupported);
}

TEST_F(CudaCapture, TakesInAnotherThreadsLaunch) {
  const auto graph = CaptureGraph(stream(), [&] {
    OnThreads(1, [&](int) { EXPECT_CUDA_OK(IncrementOn(stream())); });
  });
  size_t nodes = 0;
  EXPECT_CUDA_OK(cudaGraphGetNodes(graph.get(), nullptr, &nodes));
  EXPECT_EQ(nodes, 1);
}

TEST_F(CudaCapture, EventsForkAndJoinIt) {
  const PinnedBuffer x({0, 0});
  const auto graph = CaptureGraph(stream(), [&] {
    LaunchOn(stream(), FillKernel, x.get(), 2, 20);
    EXPECT_CUDA_OK(cudaEventRecord(event_.get(), stream()));
    EXPECT_CUDA_OK(cudaStreamWaitEvent(other_.get(), event_.get()));
    EXPECT_EQ(CaptureStatusOf(other_.get()), cudaStreamCaptureStatusActive);
    LaunchOn(stream(), AddOneKernel, x.get(), 1);
    LaunchOn(other_.get(), AddOneKernel, x.get() + 1, 1);
    EXPECT_CUDA_OK(cudaEventRecord(event_.get(), other_.get()));
    EXPECT_CUDA_OK(cudaStreamWaitEvent(stream(), event_.get()));
    LaunchOn(stream(), AddKernel, x.get(), x.get() + 1, counter_.get(), 1);
  });
  EXPECT_EQ(CaptureStatusOf(other_.get()), cudaStreamCaptureStatusNone);
  size_t edges = 0;
  EXPECT_CUDA_OK(
      cudaGraphGetEdges(graph.get(), nullptr, nullptr, nullptr, &edges));
  EXPECT_EQ(edges, 4);
  EXPECT_CUDA_OK(cudaGraphLaunch(Instantiate(graph.get()).get(), stream()));
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter_[0], 42);
}

TEST_F(CudaCapture, AnUnjoinedForkFailsIt) {
  ASSERT_CUDA_OK(cudaStreamBeginCapture(stream(), kThreadLocal));
  EXPECT_CUDA_OK(cudaEventRecord(event_.get(), stream()));
  EXPECT_CUDA_OK(cudaStreamWaitEvent(other_.get(), event_.get()));
  EXPECT_CUDA_OK(IncrementOn(other_.get()));
  EXPECT_EQ(DiscardCapture(stream()), cudaErrorStreamCaptureUnjoined);
  EXPECT_EQ(CaptureStatusOf(stream()), cudaStreamCaptureStatusNone);
  EXPECT_EQ(CaptureStatusOf(other_.get()), cudaStreamCaptureStatusNone);
}

TEST_F(CudaCapture, CannotWaitForUncapturedWork) {
  const Gate gate(other_.get());
  EXPECT_CUDA_OK(cudaEventRecord(event_.get(), other_.get()));
  ExpectDuringCapture(
      kRelaxed, [&] { return cudaStreamWaitEvent(stream(), event_.get()); },
      cudaErrorStreamCaptureIsolation);
}

TEST_F(CudaCapture, ACapturedEventCannotBeWaitedForThenOrLater) {
  ExpectDuringCapture(
      kRelaxed,
      [&] {
        EXPECT_CUDA_OK(cudaEventRecord(event_.get(), stream()));
        return cudaEventSynchronize(event_.get());
      },
      cudaErrorCapturedEvent);
  const auto graph = CaptureGraph(stream(), [&] {
    EXPECT_CUDA_OK(cudaEventRecord(event_.get(), stream()));
  });
  EXPECT_EQ(cudaEventSynchronize(event_.get()), cudaErrorInvalidValue);
}

}  // namespace
}  // namespace graphlease::test
