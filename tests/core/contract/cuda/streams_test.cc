// How streams, events and memory behave. The simulator must agree with a GPU.

#include <cuda.h>

#include "tests/core/contract/backend/sanitizer.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

using CudaStreams = CudaTest;
using CudaMemory = CudaTest;

unsigned long long IdOf(cudaStream_t stream) {
  unsigned long long id = 0;
  EXPECT_CUDA_OK(cudaStreamGetId(stream, &id));
  return id;
}

TEST_F(CudaStreams, WorkRunsInOrder) {
  EXPECT_CUDA_OK(LaunchOn(stream(), FillKernel, counter_.get(), 1, 20));
  EXPECT_CUDA_OK(IncrementOn(stream()));
  EXPECT_CUDA_OK(
      LaunchOn(stream(), ScaleKernel, counter_.get(), counter_.get(), 1, 2));
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter_[0], 42);
}

TEST_F(CudaStreams, HeldWorkIsNotReadyWhichIsNoError) {
  const auto event = MakeEvent();
  EXPECT_CUDA_OK(cudaEventQuery(event.get()));
  Gate gate(stream());
  EXPECT_CUDA_OK(IncrementOn(stream()));
  EXPECT_CUDA_OK(cudaEventRecord(event.get(), stream()));
  for (int i = 0; i < 10; ++i) {
    EXPECT_EQ(cudaStreamQuery(stream()), cudaErrorNotReady);
    EXPECT_EQ(cudaEventQuery(event.get()), cudaErrorNotReady);
  }
  EXPECT_CUDA_OK(cudaPeekAtLastError());
  EXPECT_EQ(counter_[0], 0);
  gate.Open();
  while (cudaEventQuery(event.get()) == cudaErrorNotReady) continue;
  EXPECT_EQ(counter_[0], 1);
}

TEST_F(CudaStreams, DestroyDoesNotWaitAndAnEventOutlivesIt) {
  const auto event = MakeEvent();
  Gate gate(stream());
  EXPECT_CUDA_OK(IncrementOn(stream()));
  EXPECT_CUDA_OK(cudaEventRecord(event.get(), stream()));
  if (!UnderComputeSanitizer()) stream_.reset();
  EXPECT_EQ(counter_[0], 0);
  ExpectWaitsFor(gate, [&] {
    stream_.reset();
    EXPECT_CUDA_OK(cudaEventSynchronize(event.get()));
  });
  EXPECT_EQ(counter_[0], 1);
}

TEST_F(CudaStreams, ANewStreamNeverHasAnOldId) {
  const unsigned long long id = IdOf(stream());
  stream_.reset();
  stream_ = MakeStream();
  EXPECT_NE(IdOf(stream()), id);
  EXPECT_EQ(IdOf(nullptr), IdOf(cudaStreamLegacy));
  EXPECT_NE(IdOf(cudaStreamPerThread), IdOf(cudaStreamLegacy));
}

TEST_F(CudaStreams, AnEventOrdersAnotherStream) {
  const auto other = MakeStream();
  const auto event = MakeEvent();
  Gate gate(stream());
  EXPECT_CUDA_OK(LaunchOn(stream(), FillKernel, counter_.get(), 1, 6));
  EXPECT_CUDA_OK(cudaEventRecord(event.get(), stream()));
  EXPECT_CUDA_OK(cudaStreamWaitEvent(other.get(), event.get()));
  EXPECT_CUDA_OK(IncrementOn(other.get()));
  ExpectWaitsFor(gate,
                 [&] { EXPECT_CUDA_OK(cudaStreamSynchronize(other.get())); });
  EXPECT_EQ(counter_[0], 7);
}

TEST_F(CudaStreams, TheLegacyStreamWaitsOnlyForBlockingStreams) {
  const auto blocking = MakeStream(cudaStreamDefault);
  Gate unrelated(stream());
  if (UnderComputeSanitizer()) unrelated.Open();
  Gate gate(blocking.get());
  EXPECT_CUDA_OK(IncrementOn(cudaStreamLegacy));
  ExpectWaitsFor(
      gate, [] { EXPECT_CUDA_OK(cudaStreamSynchronize(cudaStreamLegacy)); });
  EXPECT_EQ(counter_[0], 1);
}

TEST_F(CudaStreams, AHostFunctionSeesEarlierWorkAndPrecedesLaterWork) {
  const auto triple = [](void* counter) { *static_cast<int*>(counter) *= 3; };
  EXPECT_CUDA_OK(IncrementOn(stream()));
  EXPECT_CUDA_OK(cudaLaunchHostFunc(stream(), triple, counter_.get()));
  EXPECT_CUDA_OK(IncrementOn(stream()));
  EXPECT_CUDA_OK(cudaDeviceSynchronize());
  EXPECT_EQ(counter_[0], 4);
}

TEST_F(CudaStreams, TheLastErrorBelongsToItsThreadUntilTaken) {
  EXPECT_EQ(cudaSetDevice(1 << 20), cudaErrorInvalidDevice);
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  OnThreads(1, [](int) { EXPECT_CUDA_OK(cudaPeekAtLastError()); });
  EXPECT_EQ(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
  EXPECT_CUDA_OK(cudaGetLastError());
}

TEST_F(CudaStreams, ANewThreadHasNoContextButCanAskForAStreams) {
  CUcontext current = nullptr;
  ASSERT_EQ(DRIVER(cuCtxGetCurrent)(&current), CUDA_SUCCESS);
  auto* const get_current = DRIVER(cuCtxGetCurrent);
  auto* const context_of = DRIVER(cuStreamGetCtx);
  OnThreads(1, [&](int) {
    CUcontext context = current;
    EXPECT_EQ(get_current(&context), CUDA_SUCCESS);
    EXPECT_EQ(context, nullptr);
    EXPECT_EQ(context_of(cudaStreamLegacy, &context),
              CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(context_of(stream(), &context), CUDA_SUCCESS);
    EXPECT_EQ(context, current);
  });
}

TEST_F(CudaMemory, FreeWaitsForUnrelatedWork) {
  void* memory = nullptr;
  ASSERT_CUDA_OK(cudaMalloc(&memory, 256));
  Gate gate(stream());
  ExpectWaitsFor(gate, [&] { EXPECT_CUDA_OK(cudaFree(memory)); });
}

TEST_F(CudaMemory, PageableMemoryIsReadDuringTheCall) {
  const DeviceBuffer device({0});
  int value = 5;
  EXPECT_CUDA_OK(cudaMemcpyAsync(device.get(), &value, sizeof(value),
                                 cudaMemcpyDefault, stream()));
  value = 6;
  EXPECT_CUDA_OK(cudaMemcpyAsync(&value, device.get(), sizeof(value),
                                 cudaMemcpyDefault, stream()));
  EXPECT_EQ(value, 5);
}

TEST_F(CudaMemory, PointersTellTheirKind) {
  const auto kind_of = [](const void* pointer) {
    cudaPointerAttributes attributes = {};
    EXPECT_CUDA_OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type;
  };
  const DeviceBuffer device({1, 2});
  EXPECT_EQ(kind_of(device.get() + 1), cudaMemoryTypeDevice);
  EXPECT_EQ(kind_of(counter_.get()), cudaMemoryTypeHost);
  EXPECT_EQ(kind_of(&device), cudaMemoryTypeUnregistered);
}

// One granule, mapped at the start of a range of four.
void MapGranule(CUdeviceptr& range, size_t& granule) {
  const CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                          .location = device};
  const CUmemAccessDesc access = {device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  ASSERT_EQ(DRIVER(cuMemGetAllocationGranularity)(
                &granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
            CUDA_SUCCESS);
  CUmemGenericAllocationHandle handle = 0;
  ASSERT_EQ(DRIVER(cuMemAddressReserve)(&range, 4 * granule, 0, 0, 0),
            CUDA_SUCCESS);
  EXPECT_EQ(DRIVER(cuMemCreate)(&handle, granule + 1, &properties, 0),
            CUDA_ERROR_INVALID_VALUE);
  ASSERT_EQ(DRIVER(cuMemCreate)(&handle, granule, &properties, 0),
            CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuMemMap)(range, granule, 0, handle, 0), CUDA_SUCCESS);
  EXPECT_EQ(DRIVER(cuMemRelease)(handle), CUDA_SUCCESS);
  EXPECT_EQ(DRIVER(cuMemSetAccess)(range, granule, &access, 1), CUDA_SUCCESS);
}

TEST_F(CudaMemory, AMappingOutlivesItsHandleAndUnmapsWithoutWaiting) {
  CUdeviceptr range = 0;
  size_t granule = 0;
  ASSERT_NO_FATAL_FAILURE(MapGranule(range, granule));
  EXPECT_EQ(DRIVER(cuMemsetD32Async)(range, 77, 1, stream()), CUDA_SUCCESS);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver API uses integers.
  EXPECT_CUDA_OK(cudaMemcpyAsync(counter_.get(), reinterpret_cast<int*>(range),
                                 sizeof(int), cudaMemcpyDefault, stream()));
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter_[0], 77);

  {
    const Gate gate(stream());
    EXPECT_EQ(DRIVER(cuMemUnmap)(range, granule), CUDA_SUCCESS);
  }
  EXPECT_EQ(DRIVER(cuMemAddressFree)(range, 4 * granule), CUDA_SUCCESS);
}

using CudaContextDeathTest = CudaTest;
using CudaContextThatFaultsDeathTest = CudaTest;

TEST_F(CudaContextThatFaultsDeathTest, AKernelFaultFailsAllLaterWork) {
  const auto child = [this] {
    const auto event = MakeEvent();
    const auto other = MakeStream();
    counter_[0] = 1;
    EXPECT_CUDA_OK(LaunchOn(stream(), FaultIfKernel, counter_.get()));
    EXPECT_EQ(cudaStreamSynchronize(stream()), cudaErrorIllegalAddress);
    cudaGetLastError();
    EXPECT_EQ(IncrementOn(other.get()), cudaErrorIllegalAddress);
    EXPECT_EQ(cudaEventRecord(event.get(), stream()), cudaErrorIllegalAddress);
    EXPECT_EQ(cudaEventSynchronize(event.get()), cudaErrorIllegalAddress);
    EXPECT_EQ(cudaStreamDestroy(other.get()), cudaErrorIllegalAddress);
    ExitWithTestResult();
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

TEST_F(CudaContextDeathTest, AResetContextKeepsItsHandleAndChangesItsId) {
  const auto child = [this] {
    auto* const id_of = DRIVER(cuCtxGetId);
    const auto event = MakeEvent();
    EXPECT_CUDA_OK(cudaEventRecord(event.get(), stream()));
    CUcontext context = nullptr;
    unsigned long long before = 0;
    unsigned long long after = 0;
    EXPECT_EQ(DRIVER(cuCtxGetCurrent)(&context), CUDA_SUCCESS);
    EXPECT_EQ(id_of(context, &before), CUDA_SUCCESS);
    EXPECT_CUDA_OK(cudaDeviceReset());
    EXPECT_EQ(id_of(context, &after), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    EXPECT_EQ(cudaEventSynchronize(event.get()), cudaErrorContextIsDestroyed);
    EXPECT_CUDA_OK(cudaSetDevice(0));
    EXPECT_EQ(id_of(context, &after), CUDA_SUCCESS);
    EXPECT_NE(after, before);
    ExitWithTestResult();
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

TEST_F(CudaContextDeathTest, AMappingOutlivesItsContext) {
  const auto child = [] {
    auto* const unmap = DRIVER(cuMemUnmap);
    auto* const unreserve = DRIVER(cuMemAddressFree);
    CUdeviceptr range = 0;
    size_t granule = 0;
    MapGranule(range, granule);
    EXPECT_CUDA_OK(cudaDeviceReset());
    // Only a range that is still mapped refuses to be freed.
    EXPECT_EQ(unreserve(range, 4 * granule), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(unmap(range, granule), CUDA_SUCCESS);
    EXPECT_EQ(unreserve(range, 4 * granule), CUDA_SUCCESS);
    ExitWithTestResult();
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace graphlease::test
