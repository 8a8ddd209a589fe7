// What the simulator does not model: clusters, child graphs, and memory that is
// managed, registered or from a pool.

#include <cuda.h>

#include <algorithm>

#include "src/base/status_macros.h"
#include "src/core/cuda/toolkit.h"
#include "tests/core/contract/backend/gpu_kernels.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

using GpuOnly = SessionTest;

TEST_F(GpuOnly, AChangedClusterReachesTheKernelAndSurvivesAPatch) {
  if (ArchitectureMajor() < 9) GTEST_SKIP() << "needs compute capability 9.0";
  const auto body = [](Recorder& recorder, Out<int> y, unsigned blocks) {
    return recorder.Launch("cluster size", StoreClusterSizeKernel,
                           {.grid = 8, .cluster = blocks}, y);
  };
  for (const int blocks : {2, 4, 1, 8}) {
    const PinnedBuffer y((Ints(kCalls, 0)));
    for (int i = 0; i < kCalls; ++i) {
      EXPECT_OK(session_.Run(0, body, Out(&y[i], 1), blocks));
    }
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(y.Read(), Ints(kCalls, blocks));
  }
  EXPECT_GT(session_.stats().patches, 0);
}

TEST_F(GpuOnly, BodiesThatDifferOnlyInAClusterOrAPitchEachRunTheirOwn) {
  if (ArchitectureMajor() < 9) GTEST_SKIP() << "needs compute capability 9.0";
  DeviceBuffer y(Ints(8));
  const auto cluster = [&](unsigned blocks) {
    return Frozen([&, blocks](Recorder& r) {
      return r.Launch("cluster size", StoreClusterSizeKernel,
                      {.grid = 8, .cluster = blocks}, y.get());
    });
  };
  const auto fill = [&](size_t pitch) {
    return Frozen([&, pitch](Recorder& r) {
      EXPECT_CUDA_OK(cudaMemset2DAsync(y.get(), pitch * sizeof(int), 0xff,
                                       sizeof(int), 2, r.stream()));
    });
  };
  for (const int n : {2, 2, 2, 2, 4, 4, 4, 2}) {
    y.Write(Ints(8));
    EXPECT_OK(session_.Run(0, fill(n)));
    EXPECT_OK(session_.Run(1, cluster(n)));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(y.Read()[0], n);
    EXPECT_EQ(y.Read()[n], -1);
  }
}

TEST_F(GpuOnly, TheDriversCopiesAndFillsOnTheDefaultStreamAreMadeAtEachCall) {
  DeviceBuffer y({0, 0});
  const auto at = reinterpret_cast<CUdeviceptr>(y.get());
  int key = 0;
  const auto check = [&](auto escape) {
    const Frozen body([&](Recorder& r) {
      EXPECT_EQ(escape(), CUDA_SUCCESS);
      return Increment(r, counter_.get());
    });
    ++key;
    for (int i = 0; i < 2 * kCalls; ++i) {
      y.Write({0, 7});
      EXPECT_OK(session_.Run(key, body));
      EXPECT_CUDA_OK(cudaDeviceSynchronize());
      EXPECT_EQ(y.Read()[0], 7) << "key " << key;
    }
  };
  check([&] { return cuMemsetD2D32Async(at, 4, 7, 1, 1, nullptr); });
  check([&] { return cuStreamWriteValue32(nullptr, at, 7, 0); });
  check([&] {
    const CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                .srcDevice = at + sizeof(int),
                                .srcPitch = sizeof(int),
                                .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                .dstDevice = at,
                                .dstPitch = sizeof(int),
                                .WidthInBytes = sizeof(int),
                                .Height = 1};
    return cuMemcpy2DAsync(&copy, nullptr);
  });
}

#define GREEN(name) EntryPoint<decltype(name)>(#name, 12050)

TEST_F(GpuOnly, AGreenRecordingKeepsToTheCallersMultiprocessors) {
  CUdevResource all = {};
  CUdevResource share = {};
  unsigned groups = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUstream theirs = nullptr;
  GREEN(cuDeviceGetDevResource)(0, &all, CU_DEV_RESOURCE_TYPE_SM);
  GREEN(cuDevSmResourceSplitByCount)(&share, &groups, &all, nullptr, 0, 16);
  GREEN(cuDevResourceGenerateDesc)(&description, &share, 1);
  ASSERT_EQ(GREEN(cuGreenCtxCreate)(&green, description, 0,
                                    CU_GREEN_CTX_DEFAULT_STREAM),
            CUDA_SUCCESS);
  GREEN(cuGreenCtxStreamCreate)(&theirs, green, CU_STREAM_NON_BLOCKING, 0);
  const auto body = [](Recorder& r, Out<int> used) {
    return r.Launch("mark", MarkMultiprocessorKernel,
                    {.grid = 1024, .block = 1024}, used);
  };
  StreamLease lease = Borrow(theirs);
  Session session = Open(lease, {.record_in_green_context = true});
  const DeviceBuffer used(Ints(1024 * kCalls));
  for (int i = 0; i < kCalls; ++i)
    EXPECT_OK(session.Run(0, body, Out(used.get() + 1024 * i, 1024)));
  EXPECT_OK(lease.Release());
  EXPECT_EQ(std::ranges::count(used.Read(), 1), kCalls * share.sm.smCount);
  EXPECT_EQ(session.stats().replays, kCalls - 2)
      << session.stats().last_fallback_reason;
  EXPECT_CUDA_OK(cudaStreamDestroy(theirs));
  GREEN(cuGreenCtxDestroy)(green);
}

void CopyInAChildGraph(Recorder& recorder, int* y, const int* x) {
  cudaGraph_t child = nullptr;
  ASSERT_CUDA_OK(cudaGraphCreate(&child, 0));
  cudaGraphNode_t node = nullptr;
  ASSERT_CUDA_OK(cudaGraphAddMemcpyNode1D(&node, child, nullptr, 0, y, x,
                                          sizeof(int), cudaMemcpyDefault));
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaGraph_t parent = nullptr;
  ASSERT_CUDA_OK(
      cudaStreamGetCaptureInfo(recorder.stream(), &status, nullptr, &parent));
  EXPECT_CUDA_OK(cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, child));
  EXPECT_CUDA_OK(cudaStreamUpdateCaptureDependencies(recorder.stream(), &node,
                                                     nullptr, 1));
  EXPECT_CUDA_OK(cudaGraphDestroy(child));
}

TEST_F(GpuOnly, AChildGraphsCopyOfAFreedBufferIsRecordedAgain) {
  Reopen({.eager_calls = 0, .require_capture = true});
  const DeviceBuffer y({0});
  for (int i = 1; i <= kCalls; ++i) {
    const PinnedBuffer x({i});
    EXPECT_OK(session_.Run(0, CopyInAChildGraph, y.get(), x.get()));
    EXPECT_OK(session_.Synchronize());
    EXPECT_EQ(y.Read(), Ints({i}));
  }
  EXPECT_EQ(session_.stats().replays, 0);
}

TEST_F(GpuOnly, ManagedRegisteredAndPooledMemoryIsStagedInAGraph) {
  Reopen({.eager_calls = 0, .require_capture = true});
  const auto body = [](Recorder& recorder, In<int> x, int* y) {
    GL_ASSIGN_OR_RETURN(const int* from, recorder.Stage(x));
    return recorder.Launch("add", AddKernel, {}, from, y, y, 1);
  };
  void* managed = nullptr;
  void* pooled = nullptr;
  Ints registered(1024);
  ASSERT_CUDA_OK(cudaMallocManaged(&managed, sizeof(int)));
  ASSERT_CUDA_OK(cudaMallocAsync(&pooled, sizeof(int), stream()));
  ASSERT_CUDA_OK(
      cudaHostRegister(registered.data(), registered.size() * sizeof(int), 0));
  int value = 1;
  for (void* x : {managed, pooled, static_cast<void*>(registered.data())}) {
    EXPECT_CUDA_OK(
        cudaMemcpyAsync(x, &value, sizeof(int), cudaMemcpyDefault, stream()));
    for (int i = 0; i < kCalls; ++i) {
      EXPECT_OK(
          session_.Run(0, body, In(static_cast<int*>(x), 1), counter_.get()));
    }
    EXPECT_OK(session_.Synchronize());
    value *= 10;
  }
  EXPECT_EQ(Count(), 111 * kCalls);

  // The same address, but pageable now.
  EXPECT_CUDA_OK(cudaHostUnregister(registered.data()));
  EXPECT_TRUE(
      FailsWith(session_.Run(0, body, In(registered.data(), 1), counter_.get()),
                kMisuse, {"pageable"}));
  EXPECT_CUDA_OK(cudaFree(pooled));
  EXPECT_CUDA_OK(cudaFree(managed));
}

}  // namespace
}  // namespace graphlease::test
