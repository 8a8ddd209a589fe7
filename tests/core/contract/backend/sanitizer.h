#ifndef GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_SANITIZER_H_
#define GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_SANITIZER_H_

#include <cstdlib>

namespace graphlease::test {

// compute-sanitizer keeps memory of its own for each launch and graph, waits in
// cudaStreamDestroy(), and makes a wait for a stream one for the whole device.
// Tests still run under it, and leave out only what that would falsify.
inline bool UnderComputeSanitizer() {
  return std::getenv("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr;
}

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_SANITIZER_H_
