// Uses the core, with or without a GPU, and says what it finds.

#include <cuda_runtime_api.h>
#include <graphlease/graphlease.h>

#include <iostream>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" cudaError_t __wrap_cudaStreamDestroy(cudaStream_t stream);

int main() {
  // A Status with a message crosses the library's boundary.
  std::cout << graphlease::RoundUpToBucket(9, {4, 8}).status() << '\n';

  // Volatile, or the compiler would know that two functions differ.
  auto* volatile destroy = &cudaStreamDestroy;
  if (destroy == &__wrap_cudaStreamDestroy) std::cout << "guarded\n";

  cudaStream_t stream = nullptr;
  if (cudaStreamCreate(&stream) != cudaSuccess) {
    std::cout << graphlease::StreamLease::Create().status() << '\n';
    return 0;
  }
  const auto lease = graphlease::StreamLease::Borrow(stream);
  const cudaError_t destroyed = cudaStreamDestroy(stream);
  std::cout << "violations: " << graphlease::ViolationCount() << '\n';
  return lease.ok() && destroyed == cudaSuccess ? 0 : 1;
}
