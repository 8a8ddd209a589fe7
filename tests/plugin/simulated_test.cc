// The plugin under ONNX Runtime on the simulator, which has two devices and
// fails any call. Kernels compute nothing there, so a run is right if each of
// its kernels ran once.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <functional>
#include <iterator>
#include <new>
#include <optional>
#include <string>
#include <thread>

#include "gmock/gmock.h"
#include "graphlease/graphlease.h"
#include "gtest/gtest.h"
#include "tests/core/sim/kernel.h"
#include "tests/core/sim/simulator.h"
#include "tests/plugin/scaling_session.h"
#include "tests/support/status_matchers.h"

namespace {

// The plugin's allocation with this number fails.
int64_t failing_allocation = -1;
int64_t allocations = 0;

}  // namespace

// The plugin's operator new. ONNX Runtime's own does not come here.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name.
extern "C" [[gnu::visibility("default")]] void* __wrap__Znwm(size_t bytes) {
  if (allocations++ == failing_allocation) throw std::bad_alloc();
  return ::operator new(bytes);
}

namespace graphlease::test {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr char kLibrary[] = "libgraphlease_ort_on_sim.so";

bool PluginIsLoaded() {
  std::ifstream maps("/proc/self/maps");
  return std::string(std::istreambuf_iterator<char>(maps), {}).find(kLibrary) !=
         std::string::npos;
}

int64_t KernelsRunBy(const std::function<void()>& work) {
  sim::FinishWork();
  const int64_t before = sim::CompiledKernelRuns();
  work();
  return sim::CompiledKernelRuns() - before;
}

class SimulatedPlugin : public testing::Test {
 protected:
  SimulatedPlugin() {
    cudaSetDevice(0);
    cudaStreamCreate(&stream_);
    at_start_ = sim::LiveResources();
    Load();
    Open();
    kernels_ = KernelsRunBy([&] { Run(); });
    EXPECT_GT(kernels_, 1);
    session_.reset();
  }

  ~SimulatedPlugin() override {
    Unload();
    ExpectNothingLeft();
    cudaStreamDestroy(stream_);
  }

  void Load() {
    host_.reset();
    host_.emplace(kLibrary, ORT_LOGGING_LEVEL_FATAL);
    host_->device();
  }

  void Unload() {
    session_.reset();
    host_.reset();
  }

  void ExpectNothingLeft() {
    sim::FinishWork();
    EXPECT_OK(Shutdown());
    EXPECT_EQ(sim::LiveResources(), at_start_);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  }

  void Open(int device = 0) {
    session_.emplace(*host_, OnStream(stream_), device, Network::kLookUp);
  }

  // From host memory to host memory.
  void Run() { session_->Run(host_tensor_, host_result_); }

  // Only one thing fails, so whatever fails must work the second time.
  void WithOneRetry(const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception&) {
      EXPECT_EQ(sim::LiveResources().open_captures, 0);
      EXPECT_NO_THROW(step());
    }
  }

  // Eager, recorded, replayed, patched, and with copies.
  void RunInEveryWay() {
    WithOneRetry([&] { Open(); });
    if (!session_) return;
    Ort::Value x(nullptr);
    Ort::Value y(nullptr);
    WithOneRetry([&] { x = host_->NewTensor(); });
    WithOneRetry([&] { y = host_->NewTensor(); });
    const std::function<void()> runs[] = {
        [&] { session_->Run(x, y); }, [&] { session_->Run(x, y); },
        [&] { session_->Run(x, y); }, [&] { session_->Run(y, x); },
        [&] { Run(); }};
    for (const std::function<void()>& run : runs) {
      WithOneRetry([&] { EXPECT_EQ(KernelsRunBy(run), kernels_); });
    }
    session_.reset();
  }

  cudaGraphExec_t Capture(const std::function<void()>& work) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal);
    work();
    EXPECT_EQ(cudaStreamEndCapture(stream_, &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);
    cudaGraphDestroy(graph);
    return executable;
  }

  cudaStream_t stream_ = nullptr;
  sim::Resources at_start_;
  std::optional<PluginHost> host_;
  std::optional<ScalingSession> session_;
  Ort::Value host_tensor_ = NewHostTensor();
  Ort::Value host_result_ = NewHostTensor();
  int64_t kernels_ = 0;
};

TEST_F(SimulatedPlugin, AnotherDeviceMayBeCurrentAndStaysSo) {
  for (const int device : {0, 1}) {
    cudaSetDevice(1 - device);
    session_.emplace(*host_, OptionTexts(), device, Network::kLookUp);
    for (int run = 0; run < 3; ++run) {
      EXPECT_EQ(KernelsRunBy([&] { Run(); }), kernels_);
    }
    EXPECT_THAT(session_->Report(), HasSubstr("\"replays\":1,"));
    session_.reset();
    int current = -1;
    cudaGetDevice(&current);
    EXPECT_EQ(current, 1 - device);
  }
}

TEST_F(SimulatedPlugin, AStreamOfAnotherDeviceIsRefused) {
  const auto refused = ThrowsMessage<Ort::Exception>(HasSubstr("device 0"));
  EXPECT_THAT([&] { Open(/*device=*/1); }, refused);
  ASSERT_OK_AND_ASSIGN(const StreamLease lease, StreamLease::Borrow(stream_));
  EXPECT_THAT([&] { Open(/*device=*/1); }, refused);
}

TEST_F(SimulatedPlugin, ARunsStreamOfAnotherDeviceNeverGetsItsWork) {
  Open();
  Ort::SyncStream other = host_->device(1).CreateSyncStream();
  const sim::Gate gate(static_cast<cudaStream_t>(other.GetHandle()));
  Ort::RunOptions options;
  options.SetSyncStream(other);
  try {
    session_->Run(host_tensor_, host_result_, options);
  } catch (const Ort::Exception& refusal) {
    EXPECT_THAT(refusal.what(), HasSubstr("stream"));
  }
  EXPECT_EQ(sim::PendingWork(), 1);
  EXPECT_EQ(KernelsRunBy([&] { Run(); }), kernels_);
}

TEST_F(SimulatedPlugin, MemoryOfAnotherDeviceUnderOurNameIsRefused) {
  Open();
  const Ort::Value x = host_->NewTensor();
  const Ort::Value y = host_->NewTensor();
  Ort::Value foreign = host_->NewTensor(1);
  const Ort::Value posing = host_->Wrap(foreign.GetTensorMutableRawData());
  const auto refused =
      ThrowsMessage<Ort::Exception>(HasSubstr("memory of device 1"));
  for (int run = 0; run < 3; ++run) {
    EXPECT_THAT([&] { session_->Run(posing, y); }, refused);
    EXPECT_THAT([&] { session_->Run(x, posing); }, refused);
    EXPECT_EQ(KernelsRunBy([&] { session_->Run(x, y); }), kernels_);
  }
}

TEST_F(SimulatedPlugin, ATensorOfAnotherDeviceIsCopiedOver) {
  Open();
  const Ort::Value x = host_->NewTensor(1);
  const Ort::Value y = host_->NewTensor(1);
  EXPECT_EQ(KernelsRunBy([&] { session_->Run(x, y); }), kernels_);
}

TEST_F(SimulatedPlugin, AGpuWithoutMemoryPoolsAndVirtualMemoryRunsAndReplays) {
  Unload();
  ExpectNothingLeft();
  sim::SetFractionalGpu(true);
  Load();
  RunInEveryWay();
  Open();
  for (int run = 0; run < 3; ++run) Run();
  EXPECT_THAT(session_->Report(), HasSubstr("\"replays\":1,"));
  Unload();
  sim::SetFractionalGpu(false);
}

TEST_F(SimulatedPlugin, AnyCudaCallMayFail) {
  for (const auto error : {cudaErrorMemoryAllocation, cudaErrorUnknown}) {
    Unload();
    for (int call = 0;; ++call) {
      sim::FailCall("", error, call);
      WithOneRetry([&] { Load(); });
      RunInEveryWay();
      Unload();
      const std::string failed = sim::ClearFailures();
      ExpectNothingLeft();
      ASSERT_FALSE(HasFailure()) << "when call " << call << ", " << failed
                                 << ", gave " << cudaGetErrorName(error);
      if (!failed.empty()) continue;
      EXPECT_GT(call, 100);
      break;
    }
  }
}

TEST_F(SimulatedPlugin, AnyAllocationOnTheHostMayFail) {
  for (int skip = 0;; ++skip) {
    failing_allocation = allocations + skip;
    RunInEveryWay();
    const bool failed = allocations > std::exchange(failing_allocation, -1);
    ASSERT_FALSE(HasFailure()) << "when allocation " << skip << " failed";
    if (failed) continue;
    EXPECT_GT(skip, 100);
    break;
  }
}

TEST_F(SimulatedPlugin, ASteadyRunIsOneLaunchAndAsksNothingAboutItsTensors) {
  Open();
  const Ort::Value x = host_->NewTensor();
  const Ort::Value y = host_->NewTensor();
  for (int run = 0; run < 3; ++run) session_->Run(x, y);
  const auto calls_in_a_run = [&](const char* name) {
    const int64_t before = sim::CallCount(name);
    session_->Run(x, y);
    return sim::CallCount(name) - before;
  };
  EXPECT_EQ(calls_in_a_run("cudaGraphLaunch"), 1);
  EXPECT_EQ(calls_in_a_run("cudaPointerGetAttributes"), 0);
  EXPECT_EQ(calls_in_a_run("cudaMallocFromPoolAsync"), 0);
  const int64_t before = allocations;
  session_->Run(x, y);
  EXPECT_EQ(allocations, before);
}

TEST_F(SimulatedPlugin, TheCallersGraphKeepsAllThatItUsesUntilItEnds) {
  cudaGraphExec_t graph = nullptr;
  {
    Open();
    ScalingSession second(*host_, OnStream(stream_), 0, Network::kLookUp);
    const Ort::Value x = host_->NewTensor();
    const Ort::Value y = host_->NewTensor();
    graph = Capture([&] {
      session_->Run(x, y, Asynchronous());
      second.Run(y, x, Asynchronous());
    });
    const sim::Resources with_sessions = sim::LiveResources();
    EXPECT_GT(with_sessions.pinned_bytes, 0);
  }
  Unload();
  EXPECT_TRUE(PluginIsLoaded());
  EXPECT_GT(sim::LiveResources().pinned_bytes, 0);
  EXPECT_EQ(KernelsRunBy([&] {
              cudaGraphLaunch(graph, stream_);
              cudaGraphExecDestroy(graph);
              EXPECT_OK(Shutdown());
              cudaStreamSynchronize(stream_);
            }),
            2 * kernels_);
  ExpectNothingLeft();
  EXPECT_FALSE(PluginIsLoaded());
}

TEST_F(SimulatedPlugin, ShutdownIsRefusedUnderASessionAndMayComeBetweenTwo) {
  for (int round = 0; round < 2; ++round) {
    Open();
    EXPECT_THAT(Shutdown(), StatusIs(absl::StatusCode::kFailedPrecondition,
                                     HasSubstr("ONNX Runtime")));
    EXPECT_EQ(KernelsRunBy([&] { Run(); }), kernels_);
    session_.reset();
    EXPECT_OK(Shutdown());
  }
}

TEST_F(SimulatedPlugin, AfterADeviceResetOldSessionsFailAndNewOnesRun) {
  session_.emplace(*host_, OptionTexts(), 1, Network::kLookUp);
  const Ort::Value old_tensor = host_->NewTensor(1);
  host_->NewTensor(1);
  for (int run = 0; run < 3; ++run) Run();
  cudaSetDevice(1);
  cudaDeviceReset();
  EXPECT_THAT([&] { Run(); },
              ThrowsMessage<Ort::Exception>(HasSubstr("context is gone")));
  session_.emplace(*host_, OptionTexts(), 1, Network::kLookUp);
  EXPECT_EQ(KernelsRunBy([&] { Run(); }), kernels_);
  const Ort::Value tensor = host_->NewTensor(1);
  cudaPointerAttributes memory = {};
  cudaPointerGetAttributes(&memory, tensor.GetTensorRawData());
  EXPECT_EQ(memory.type, cudaMemoryTypeDevice);
}

TEST_F(SimulatedPlugin, AfterADeviceResetNoDownloadGoesThroughAnOldPage) {
  host_->NewTensor(1);
  cudaSetDevice(1);
  for (int round = 0; round < 2; ++round) {
    void* memory = nullptr;
    ASSERT_EQ(cudaMalloc(&memory, sizeof(Values)), cudaSuccess);
    const Ort::Value tensor = host_->Wrap(memory, 1);
    Ort::SyncStream stream = host_->device(1).CreateSyncStream();
    const auto download = [&] {
      const OrtValue* from = tensor;
      OrtValue* to = host_result_;
      EXPECT_EQ(Ort::GetApi().CopyTensors(host_->env(), &from, &to, stream, 1),
                nullptr);
    };
    const size_t pinned_before = sim::LiveResources().pinned_bytes;
    download();
    std::thread(download).join();
    EXPECT_GT(sim::LiveResources().pinned_bytes, pinned_before);
    cudaDeviceReset();
  }
}

}  // namespace
}  // namespace graphlease::test
