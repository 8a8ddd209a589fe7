// The core with several devices and contexts, and what it asks of the driver.

#include <cstdint>

#include "tests/core/contract/fixtures.h"
#include "tests/core/sim/simulator.h"

namespace graphlease::test {
namespace {

using Devices = SessionTest;
using DriverCalls = SessionTest;

int CurrentDevice() {
  int device = -1;
  EXPECT_CUDA_OK(cudaGetDevice(&device));
  return device;
}

#define CALL_DRIVER(name, ...) \
  EXPECT_EQ(DRIVER(name)(__VA_ARGS__), CUDA_SUCCESS)

void MapGranule(CUdeviceptr address, int device) {
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  const CUmemAccessDesc access = {properties.location,
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory = 0;
  CALL_DRIVER(cuMemCreate, &memory, sim::kGranuleBytes, &properties, 0);
  CALL_DRIVER(cuMemMap, address, sim::kGranuleBytes, 0, memory, 0);
  CALL_DRIVER(cuMemRelease, memory);
  CALL_DRIVER(cuMemSetAccess, address, sim::kGranuleBytes, &access, 1);
}

absl::Status IncrementBound(Recorder& recorder, InOut<int> counter) {
  return recorder.Launch("increment", AddOneKernel, kShape, counter, 1);
}

TEST_F(Devices, AnotherOneMayBeCurrentAndStaysSo) {
  const DeviceBuffer x({0, 0});
  ASSERT_CUDA_OK(cudaSetDevice(1));
  StreamLease lease = Borrow(stream());
  Session session = Open(lease, {.record_privately = true});
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session.Run(0, IncrementThroughScratch, counter_.get(), 64));
    EXPECT_OK(session.Run(1, IncrementBound, InOut(x.get() + i % 2, 1)));
    EXPECT_EQ(CurrentDevice(), 1);
  }
  EXPECT_EQ(session.stats().replays, 2 * (kCalls - 2));
  EXPECT_OK(lease.Release());
  EXPECT_EQ(CurrentDevice(), 1);
  EXPECT_CUDA_OK(cudaSetDevice(0));
  EXPECT_EQ(counter_[0], kCalls);
  EXPECT_EQ(x.Read(), Ints(2, kCalls / 2));
}

TEST_F(Devices, CreateMakesItsStreamOnTheNamedOne) {
  ASSERT_OK_AND_ASSIGN(const StreamLease lease,
                       StreamLease::Create({.device = 1}));
  EXPECT_EQ(CurrentDevice(), 0);
  EXPECT_TRUE(FailsWith(StreamLease::Borrow(lease.stream(), {.device = 0}),
                        kBadArgument, {"device 1"}));
  Session session = Open(lease);
  EXPECT_OK(session.Run(0, IncrementThroughScratch, counter_.get(), 64));
  EXPECT_OK(session.Synchronize());
  EXPECT_EQ(counter_[0], 1);
}

TEST_F(Devices, ABufferOfAnotherOneIsRefusedWhetherOrNotAGraphExists) {
  ASSERT_CUDA_OK(cudaSetDevice(1));
  const DeviceBuffer foreign({0});
  ASSERT_CUDA_OK(cudaSetDevice(0));
  for (int i = 0; i < kCalls; ++i) {
    ASSERT_TRUE(
        FailsWith(session_.Run(0, IncrementBound, InOut(foreign.get(), 1)),
                  kBadArgument, {"device"}));
    EXPECT_OK(session_.Run(0, IncrementBound, InOut(counter_.get(), 1)));
  }
  EXPECT_EQ(Count(), kCalls);
}

TEST_F(Devices, AnAddressThatHasMovedToAnotherOneIsRefused) {
  CUdeviceptr address = 0;
  CALL_DRIVER(cuMemAddressReserve, &address, sim::kGranuleBytes, 0, 0, 0);
  const InOut buffer(reinterpret_cast<int*>(address), 1);
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session_.Run(0, IncrementBound, InOut(counter_.get(), 1)));
  }
  MapGranule(address, 0);
  EXPECT_OK(session_.RunEagerly(IncrementBound, buffer));
  EXPECT_OK(session_.Synchronize());
  CALL_DRIVER(cuMemUnmap, address, sim::kGranuleBytes);

  MapGranule(address, 1);
  for (const absl::Status& status :
       {session_.RunEagerly(IncrementBound, buffer),
        session_.Run(0, IncrementBound, buffer),
        session_.Run(1, IncrementBound, buffer)}) {
    EXPECT_TRUE(FailsWith(status, kBadArgument, {"device 1"}));
  }
  EXPECT_OK(session_.Synchronize());
  CALL_DRIVER(cuMemUnmap, address, sim::kGranuleBytes);
  CALL_DRIVER(cuMemAddressFree, address, sim::kGranuleBytes);
}

TEST_F(Devices, EachHasALegacyStreamOfItsOwn) {
  const StreamLease first = Borrow(cudaStreamLegacy);
  ASSERT_CUDA_OK(cudaSetDevice(1));
  EXPECT_TRUE(FailsWith(LeaseToken::Find(cudaStreamLegacy),
                        absl::StatusCode::kNotFound));
  Session session = Open(first);
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session.Run(0, IncrementThroughScratch, counter_.get(), 64));
  }
  ASSERT_CUDA_OK(cudaSetDevice(0));
  EXPECT_CUDA_OK(cudaStreamSynchronize(cudaStreamLegacy));
  EXPECT_EQ(counter_[0], kCalls);
}

TEST_F(Devices, LosingOneContextSparesTheOthers) {
  CUcontext context = sim::CreateContext(0);
  CALL_DRIVER(cuCtxSetCurrent, context);
  StreamLease lease = Borrow(MakeStream().release());
  ASSERT_CUDA_OK(cudaSetDevice(0));
  Session session = Open(lease);
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session.Run(0, IncrementThroughScratch, counter_.get(), 64));
  }
  sim::DestroyContext(context);
  EXPECT_TRUE(FailsWith(session.Replay(0), kFatal));
  EXPECT_TRUE(FailsWith(session.Synchronize(), kFatal));
  EXPECT_TRUE(FailsWith(lease.Release(), kFatal));
  EXPECT_OK(session_.Run(0, Increment, counter_.get()));
  EXPECT_EQ(Count(), 1);
}

TEST_F(DriverCalls, AReplayIsOneLaunchAndNeitherWaitsNorAllocates) {
  EXPECT_OK(session_.Capture(0, IncrementThroughScratch, counter_.get(), 64));
  const sim::Resources resources = sim::LiveResources();
  const int64_t launches = sim::CallCount("cudaGraphLaunch");
  for (int i = 0; i < 100; ++i) {
    EXPECT_OK(session_.Run(0, IncrementThroughScratch, counter_.get(), 64));
  }
  EXPECT_EQ(sim::CallCount("cudaGraphLaunch"), launches + 100);
  EXPECT_EQ(sim::PendingWork(), 100);
  EXPECT_EQ(sim::LiveResources(), resources);
}

TEST_F(DriverCalls, TeardownWaitsOnNeitherTheStreamNorTheDevice) {
  const auto waits = [] {
    return sim::CallCount("cudaStreamSynchronize") +
           sim::CallCount("cudaStreamQuery") +
           sim::CallCount("cudaDeviceSynchronize") + sim::CallCount("cudaFree");
  };
  const int64_t before = waits();
  EXPECT_OK(session_.Run(0, IncrementThroughScratch, counter_.get(), 64));
  EXPECT_OK(lease_.Release());
  EXPECT_EQ(counter_[0], 1);
  EXPECT_EQ(waits(), before);
}

}  // namespace
}  // namespace graphlease::test
