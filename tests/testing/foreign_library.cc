#include "tests/testing/foreign_library.h"

namespace graphlease::test {

cudaError_t DestroyInForeignLibrary(cudaStream_t stream) {
  return cudaStreamDestroy(stream);
}

}  // namespace graphlease::test
