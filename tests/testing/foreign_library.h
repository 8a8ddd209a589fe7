// A shared library that knows nothing of graphlease, and so has no guard.

#ifndef GRAPHLEASE_TESTS_TESTING_FOREIGN_LIBRARY_H_
#define GRAPHLEASE_TESTS_TESTING_FOREIGN_LIBRARY_H_

#include <cuda_runtime_api.h>

namespace graphlease::test {

[[gnu::visibility("default")]] cudaError_t DestroyInForeignLibrary(
    cudaStream_t stream);

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_TESTING_FOREIGN_LIBRARY_H_
