// What the memory tests need to know about the simulator or the GPU.

#ifndef GRAPHLEASE_TESTS_CORE_MEMORY_PROBES_H_
#define GRAPHLEASE_TESTS_CORE_MEMORY_PROBES_H_

#include <cstdint>

namespace graphlease::test {

// Grows with all that the driver holds for this process: memory and graphs.
int64_t DriverBytes();
// By how much that may move although nothing leaks.
int64_t DriverBytesNoise();

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_CORE_MEMORY_PROBES_H_
