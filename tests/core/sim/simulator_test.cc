// What the simulator adds to CUDA: its reports must be able to fire.

#include "tests/core/sim/simulator.h"

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Simulator : public CudaTest {
 protected:
  ~Simulator() override {
    sim::SetFaultHandler(std::move(earlier_handler_));
    EXPECT_THAT(faults_, testing::IsEmpty());
  }

  void ExpectFault(const std::string& text) {
    EXPECT_THAT(std::exchange(faults_, {}), ElementsAre(HasSubstr(text)));
  }

 private:
  std::vector<std::string> faults_;
  sim::FaultHandler earlier_handler_ = sim::SetFaultHandler(
      [this](const std::string& fault) { faults_.push_back(fault); });
};

TEST_F(Simulator, RunsOnlyTheWorkThatIsWaitedFor) {
  const auto event = MakeEvent();
  IncrementOn(stream());
  cudaEventRecord(event.get(), stream());
  IncrementOn(stream());
  EXPECT_EQ(cudaEventQuery(event.get()), cudaErrorNotReady);
  EXPECT_EQ(sim::PendingWork(), 2);
  EXPECT_CUDA_OK(cudaEventSynchronize(event.get()));
  EXPECT_EQ(counter_[0], 1);
  sim::FinishWork();
  EXPECT_EQ(counter_[0], 2);
  EXPECT_EQ(sim::PendingWork(), 0);
}

TEST_F(Simulator, AFullQueueBlocksBehindAGate) {
  sim::Gate gate(stream());
  for (int i = 0; i < 1020; ++i) IncrementOn(stream());
  OnThreads(2, [&](int thread) {
    if (thread == 0) {
      EXPECT_CUDA_OK(IncrementOn(stream()));
    } else {
      EXPECT_TRUE(gate.AwaitWaiter());
      gate.Open();
    }
  });
  EXPECT_FALSE(gate.timed_out());
}

TEST_F(Simulator, AGateThatNobodyOpensGivesWay) {
  const sim::Gate gate(stream(), std::chrono::milliseconds(1));
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_TRUE(gate.timed_out());
}

TEST_F(Simulator, ReportsDestroyedHandlesAndRecyclesThoseOfStreams) {
  cudaStream_t dead_stream = MakeStream().get();
  cudaStreamQuery(dead_stream);
  ExpectFault("cudaStreamQuery was given a destroyed stream");
  EXPECT_EQ(MakeStream().get(), dead_stream);

  cudaEvent_t dead_event = MakeEvent().get();
  cudaEventSynchronize(dead_event);
  ExpectFault("destroyed event");

  auto graph = CaptureGraph(stream(), [&] { IncrementOn(stream()); });
  cudaGraphExec_t dead_executable = Instantiate(graph.get()).get();
  cudaGraphLaunch(dead_executable, stream());
  ExpectFault("destroyed executable graph");

  cudaGraph_t dead_graph = graph.get();
  graph.reset();
  cudaGraphDestroy(dead_graph);
  ExpectFault("destroyed graph");
}

TEST_F(Simulator, ReportsAnUnmapUnderPendingWork) {
  const StreamLease lease = Borrow(stream());
  Session session = Open(lease);
  int* scratch = nullptr;
  EXPECT_OK(session.RunEagerly([&](Recorder& recorder) {
    scratch = recorder.Scratch<int>(1).value_or(nullptr);
    return Increment(recorder, scratch);
  }));
  DRIVER(cuMemUnmap)(reinterpret_cast<CUdeviceptr>(scratch),
                     sim::kGranuleBytes);
  ExpectFault("unmapped memory under pending work: AddOneKernel");
}

TEST_F(Simulator, HandsOutAFreedAddressAgainWhateverTheHostAllocates) {
  const int* device = DeviceBuffer({0}).get();
  const int* pinned = PinnedBuffer({0}).get();
  const std::vector<std::vector<int>> on_the_host(1000, {0});
  EXPECT_EQ(DeviceBuffer({0}).get(), device);
  EXPECT_EQ(PinnedBuffer({0}).get(), pinned);
}

TEST_F(Simulator, ReportsAKernelOnFreedMemory) {
  ASSERT_CUDA_OK(cudaSetDevice(1));
  const int* freed = DeviceBuffer({0}).get();
  LaunchOn(cudaStreamLegacy, FaultIfKernel, freed);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  ExpectFault("FaultIfKernel used an address that is freed");
  EXPECT_CUDA_OK(cudaDeviceReset());
  EXPECT_CUDA_OK(cudaSetDevice(0));
}

TEST_F(Simulator, ReportsACudaCallFromAHostFunction) {
  cudaLaunchHostFunc(
      stream(), [](void*) { cudaStreamSynchronize(nullptr); }, nullptr);
  sim::FinishWork();
  ExpectFault("from a host function");
}

TEST_F(Simulator, FailsAChosenCallOnce) {
  sim::FailCall("cudaLaunchKernel", cudaErrorLaunchFailure, /*skip=*/1);
  EXPECT_CUDA_OK(IncrementOn(stream()));
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(IncrementOn(stream()), cudaErrorLaunchFailure);
  EXPECT_CUDA_OK(IncrementOn(stream()));
  sim::FailCall("", cudaErrorUnknown);
  EXPECT_EQ(cudaStreamSynchronize(stream()), cudaErrorUnknown);
  EXPECT_EQ(sim::ClearFailures(), "cudaStreamSynchronize");
  sim::FinishWork();
  EXPECT_EQ(counter_[0], 2);
}

TEST_F(Simulator, CountsWhatIsAlive) {
  sim::Resources expected = sim::LiveResources();
  const auto other = MakeStream();
  const auto event = MakeEvent();
  const DeviceBuffer buffer({1, 2, 3});
  const auto graph = CaptureGraph(stream(), [&] { IncrementOn(stream()); });
  const auto executable = Instantiate(graph.get());
  ++expected.streams;
  ++expected.events;
  ++expected.graphs;
  ++expected.executables;
  expected.device_bytes += 3 * sizeof(int);
  EXPECT_EQ(sim::LiveResources(), expected);
}

}  // namespace
}  // namespace graphlease::test
