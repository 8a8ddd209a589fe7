// All that differs between running the suite on the simulator and on a GPU.

#ifndef GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_BACKEND_H_
#define GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_BACKEND_H_

#include <cuda_runtime_api.h>

#include <memory>

namespace graphlease::test {

// Loads the test kernels on the current device, which would otherwise block
// behind a gate.
void PrepareBackend();

// Lets all queued work finish. Fails the running test if a kernel has faulted.
void FinishBackendWork();

// Fails the running test if it left something alive. Only the simulator counts.
void ExpectNoLeaks();

// Holds back all later work on a stream, so that "in flight" is a fact. One
// that is left closed for too long gives way and fails the test.
//
// Declare a gate after the buffers: freeing one waits for the whole device.
class Gate {
 public:
  explicit Gate(cudaStream_t stream);
  ~Gate();

  void Open();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_BACKEND_H_
