// Linked into each program or shared library that uses graphlease::graphlease.
// With --wrap=cudaStreamDestroy, the linker sends its calls here.

#include <cuda_runtime_api.h>

#include "src/core/lease/enforcement.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

cudaError_t __real_cudaStreamDestroy(cudaStream_t stream);

// Weak, since several libraries in one link may each bring a copy. Protected,
// so that each calls its own runtime; hidden, it would fail any link with a
// shared library that leaves cudaStreamDestroy for others to supply.
__attribute__((weak, visibility("protected"))) cudaError_t
__wrap_cudaStreamDestroy(cudaStream_t stream) {
  return graphlease::internal::GuardedStreamDestroy(stream,
                                                    __real_cudaStreamDestroy);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
