// How executable graphs behave. The simulator must agree with a GPU.

#include <atomic>
#include <chrono>
#include <thread>

#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

class CudaGraphs : public CudaTest {
 protected:
  Owned<cudaGraph_t> CaptureFill(int* y, int value) {
    return CaptureGraph(stream(), [=, this] {
      EXPECT_CUDA_OK(LaunchOn(stream(), FillKernel, y, 1, value));
    });
  }

  static cudaGraphNode_t OnlyNodeOf(const Owned<cudaGraph_t>& graph) {
    cudaGraphNode_t node = nullptr;
    size_t count = 1;
    EXPECT_CUDA_OK(cudaGraphGetNodes(graph.get(), &node, &count));
    return node;
  }

  static cudaError_t PatchFill(cudaGraphExec_t executable, cudaGraphNode_t node,
                               int* y, int value) {
    int n = 1;
    void* arguments[] = {static_cast<void*>(&y), &n, &value};
    cudaKernel_t kernel = nullptr;
    EXPECT_CUDA_OK(cudaGetKernel(&kernel, reinterpret_cast<void*>(FillKernel)));
    const cudaKernelNodeParams params = {kernel, 1, 4, 0, arguments};
    return cudaGraphExecKernelNodeSetParams(executable, node, &params);
  }

  void LaunchAndWait(const Owned<cudaGraphExec_t>& executable) {
    EXPECT_CUDA_OK(cudaGraphLaunch(executable.get(), stream()));
    EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  }
};

TEST_F(CudaGraphs, ALaunchOutlivesItsExecutable) {
  auto executable = Instantiate(CaptureFill(counter_.get(), 9).get());
  Gate gate(stream());
  EXPECT_CUDA_OK(cudaGraphLaunch(executable.get(), stream()));
  executable.reset();
  gate.Open();
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter_[0], 9);
}

TEST_F(CudaGraphs, PatchesAndUpdatesAffectOnlyLaterLaunches) {
  const PinnedBuffer y({0, 0, 0});
  const auto graph = CaptureFill(y.get(), 1);
  const auto executable = Instantiate(graph.get());
  Gate gate(stream());
  EXPECT_CUDA_OK(cudaGraphLaunch(executable.get(), stream()));
  EXPECT_CUDA_OK(PatchFill(executable.get(), OnlyNodeOf(graph), &y[1], 2));
  EXPECT_CUDA_OK(cudaGraphLaunch(executable.get(), stream()));
  cudaGraphExecUpdateResultInfo info;
  EXPECT_CUDA_OK(cudaGraphExecUpdate(executable.get(),
                                     CaptureFill(&y[2], 3).get(), &info));
  gate.Open();
  LaunchAndWait(executable);
  EXPECT_EQ(y.Read(), Ints({1, 2, 3}));
}

TEST_F(CudaGraphs, AfterAnUpdateOnlyTheFirstGraphsNodesCanBePatched) {
  const auto first = CaptureFill(counter_.get(), 1);
  const auto second = CaptureFill(counter_.get(), 2);
  const auto executable = Instantiate(first.get());
  cudaGraphExecUpdateResultInfo info;
  EXPECT_CUDA_OK(cudaGraphExecUpdate(executable.get(), second.get(), &info));
  EXPECT_EQ(PatchFill(executable.get(), OnlyNodeOf(second), counter_.get(), 3),
            cudaErrorInvalidValue);
  EXPECT_CUDA_OK(
      PatchFill(executable.get(), OnlyNodeOf(first), counter_.get(), 4));
  LaunchAndWait(executable);
  EXPECT_EQ(counter_[0], 4);
}

TEST_F(CudaGraphs, AnUpdateMayChangeAKernelButNotTheTopology) {
  const auto executable = Instantiate(CaptureFill(counter_.get(), 7).get());
  const auto one = CaptureGraph(stream(), [&] { IncrementOn(stream()); });
  const auto two = CaptureGraph(stream(), [&] {
    IncrementOn(stream());
    IncrementOn(stream());
  });
  cudaGraphExecUpdateResultInfo info;
  EXPECT_EQ(cudaGraphExecUpdate(executable.get(), two.get(), &info),
            cudaErrorGraphExecUpdateFailure);
  EXPECT_EQ(info.result, cudaGraphExecUpdateErrorTopologyChanged);
  LaunchAndWait(executable);
  EXPECT_CUDA_OK(cudaGraphExecUpdate(executable.get(), one.get(), &info));
  LaunchAndWait(executable);
  EXPECT_EQ(counter_[0], 8);
}

TEST_F(CudaGraphs, AnUpdateMayNotChangeTheKindOfAnEdge) {
  const auto capture = [&](bool programmatic) {
    cudaLaunchAttribute edge = {
        cudaLaunchAttributeProgrammaticStreamSerialization};
    edge.val.programmaticStreamSerializationAllowed = programmatic ? 1 : 0;
    const cudaLaunchConfig_t config = {1, 1, 0, stream(), &edge, 1};
    int* x = counter_.get();
    int n = 1;
    void* arguments[] = {static_cast<void*>(&x), &n};
    return CaptureGraph(stream(), [&] {
      EXPECT_CUDA_OK(IncrementOn(stream()));
      EXPECT_CUDA_OK(cudaLaunchKernelExC(
          &config, reinterpret_cast<void*>(DependentAddOneKernel), arguments));
    });
  };
  if (ArchitectureMajor() < 9) GTEST_SKIP() << "needs compute capability 9.0";
  for (const bool programmatic : {true, false}) {
    const auto executable = Instantiate(capture(programmatic).get());
    cudaGraphExecUpdateResultInfo info;
    EXPECT_EQ(cudaGraphExecUpdate(executable.get(),
                                  capture(!programmatic).get(), &info),
              cudaErrorGraphExecUpdateFailure);
  }
}

TEST_F(CudaGraphs, AFillCanBePatched) {
  const DeviceBuffer y({0});
  const auto graph = CaptureGraph(
      stream(), [&] { cudaMemsetAsync(y.get(), 1, sizeof(int), stream()); });
  const auto executable = Instantiate(graph.get());
  const cudaMemsetParams params = {
      .dst = y.get(), .value = 2, .elementSize = 1, .width = 4, .height = 1};
  EXPECT_CUDA_OK(cudaGraphExecMemsetNodeSetParams(executable.get(),
                                                  OnlyNodeOf(graph), &params));
  LaunchAndWait(executable);
  EXPECT_EQ(y.Read(), Ints({0x02020202}));
}

TEST_F(CudaGraphs, AUserObjectLivesUntilTheLastLaunchHasFinished) {
  static std::atomic<bool> destroyed;
  destroyed = false;
  auto graph = CaptureFill(counter_.get(), 1);
  cudaUserObject_t object = nullptr;
  ASSERT_CUDA_OK(cudaUserObjectCreate(
      &object, &destroyed,
      [](void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; }, 1,
      cudaUserObjectNoDestructorSync));
  ASSERT_CUDA_OK(cudaGraphRetainUserObject(graph.get(), object, 1,
                                           cudaGraphUserObjectMove));
  auto executable = Instantiate(graph.get());
  Gate gate(stream());
  EXPECT_CUDA_OK(cudaGraphLaunch(executable.get(), stream()));
  graph.reset();
  executable.reset();
  EXPECT_FALSE(destroyed);
  gate.Open();
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  // The destructor runs on a thread of the driver, which CUDA cannot wait for.
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (!destroyed && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::yield();
  }
  EXPECT_TRUE(destroyed);
}

}  // namespace
}  // namespace graphlease::test
