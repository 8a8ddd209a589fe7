#include "tests/core/contract/cuda_objects.h"

#include <algorithm>

namespace graphlease::test {
namespace {

template <auto kDestroy, typename Handle>
Owned<Handle> Own(Handle handle) {
  return {handle, [](Handle owned) { EXPECT_CUDA_OK(kDestroy(owned)); }};
}

template <auto kAllocate>
int* Allocate(size_t count) {
  void* memory = nullptr;
  EXPECT_CUDA_OK(kAllocate(&memory, count * sizeof(int)));
  return static_cast<int*>(memory);
}

}  // namespace

Owned<cudaStream_t> MakeStream(unsigned int flags) {
  cudaStream_t stream = nullptr;
  EXPECT_CUDA_OK(cudaStreamCreateWithFlags(&stream, flags));
  return Own<cudaStreamDestroy>(stream);
}

Owned<cudaEvent_t> MakeEvent() {
  cudaEvent_t event = nullptr;
  EXPECT_CUDA_OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return Own<cudaEventDestroy>(event);
}

Owned<cudaGraph_t> CaptureGraph(cudaStream_t stream,
                                const std::function<void()>& record,
                                cudaStreamCaptureMode mode) {
  EXPECT_CUDA_OK(cudaStreamBeginCapture(stream, mode));
  record();
  cudaGraph_t graph = nullptr;
  EXPECT_CUDA_OK(cudaStreamEndCapture(stream, &graph));
  return Own<cudaGraphDestroy>(graph);
}

Owned<cudaGraphExec_t> Instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  EXPECT_CUDA_OK(cudaGraphInstantiate(&executable, graph));
  return Own<cudaGraphExecDestroy>(executable);
}

cudaError_t DiscardCapture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  const cudaError_t error = cudaStreamEndCapture(stream, &graph);
  EXPECT_EQ(graph != nullptr, error == cudaSuccess);
  if (error == cudaSuccess) cudaGraphDestroy(graph);
  cudaGetLastError();
  return error;
}

cudaStreamCaptureStatus CaptureStatusOf(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  EXPECT_CUDA_OK(cudaStreamIsCapturing(stream, &status));
  return status;
}

int ArchitectureMajor() {
  int major = 0;
  EXPECT_CUDA_OK(
      cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  return major;
}

DeviceBuffer::DeviceBuffer(const Ints& values)
    : count_(values.size()),
      memory_(Own<cudaFree>(Allocate<cudaMalloc>(count_))) {
  Write(values);
}

void DeviceBuffer::Write(const Ints& values) const {
  ASSERT_EQ(values.size(), count_);
  EXPECT_CUDA_OK(cudaMemcpy(get(), values.data(), count_ * sizeof(int),
                            cudaMemcpyHostToDevice));
  // A copy from pageable memory may return before it has arrived.
  EXPECT_CUDA_OK(cudaStreamSynchronize(cudaStreamLegacy));
}

Ints DeviceBuffer::Read() const {
  Ints values(count_);
  EXPECT_CUDA_OK(cudaMemcpy(values.data(), get(), count_ * sizeof(int),
                            cudaMemcpyDeviceToHost));
  return values;
}

PinnedBuffer::PinnedBuffer(const Ints& values)
    : count_(values.size()),
      memory_(Own<cudaFreeHost>(Allocate<cudaMallocHost>(count_))) {
  std::ranges::copy(values, get());
}

}  // namespace graphlease::test
