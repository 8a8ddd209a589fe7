// Owners of plain CUDA objects, whose failures fail the running test.

#ifndef GRAPHLEASE_TESTS_CORE_CONTRACT_CUDA_OBJECTS_H_
#define GRAPHLEASE_TESTS_CORE_CONTRACT_CUDA_OBJECTS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <ostream>
#include <type_traits>
#include <vector>

#include "gtest/gtest.h"

#define EXPECT_CUDA_OK(call) EXPECT_EQ(call, cudaSuccess)
#define ASSERT_CUDA_OK(call) ASSERT_EQ(call, cudaSuccess)

inline void PrintTo(cudaError_t error, std::ostream* out) {
  *out << cudaGetErrorName(error);
}

namespace graphlease::test {

using Ints = std::vector<int>;

template <typename Handle>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle handle)>;

Owned<cudaStream_t> MakeStream(unsigned int flags = cudaStreamNonBlocking);
Owned<cudaEvent_t> MakeEvent();

// Captures what `record` puts on `stream`.
Owned<cudaGraph_t> CaptureGraph(
    cudaStream_t stream, const std::function<void()>& record,
    cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal);
Owned<cudaGraphExec_t> Instantiate(cudaGraph_t graph);
// Ends the stream's capture, drops the graph, and clears the last error.
cudaError_t DiscardCapture(cudaStream_t stream);
cudaStreamCaptureStatus CaptureStatusOf(cudaStream_t stream);

// The first digit of device 0's compute capability.
int ArchitectureMajor();

template <typename Function>
Function* EntryPoint(const char* name, unsigned version = 12000) {
  void* function = nullptr;
  EXPECT_CUDA_OK(cudaGetDriverEntryPointByVersion(name, &function, version,
                                                  cudaEnableDefault));
  return reinterpret_cast<Function*>(function);
}
#define DRIVER(name) EntryPoint<decltype(name)>(#name)

// Neither kind of buffer waits for a non-blocking stream before it is read.
class DeviceBuffer {
 public:
  explicit DeviceBuffer(const Ints& values);

  int* get() const { return memory_.get(); }
  void Write(const Ints& values) const;
  Ints Read() const;

 private:
  size_t count_;
  Owned<int*> memory_;
};

// Kernels use it in place, and the host reads it without calling CUDA.
class PinnedBuffer {
 public:
  explicit PinnedBuffer(const Ints& values);

  int* get() const { return memory_.get(); }
  int& operator[](size_t index) const { return get()[index]; }
  Ints Read() const { return {get(), get() + count_}; }

 private:
  size_t count_;
  Owned<int*> memory_;
};

// What <<<1, 4, 0, stream>>> does.
template <typename... Parameters>
cudaError_t LaunchOn(cudaStream_t stream, void (*kernel)(Parameters...),
                     std::type_identity_t<Parameters>... arguments) {
  void* pointers[] = {static_cast<void*>(&arguments)...};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), 1, 4, pointers,
                          0, stream);
}

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_CORE_CONTRACT_CUDA_OBJECTS_H_
