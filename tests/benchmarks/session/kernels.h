// The small kernels that chains are made of, as the functions that name them in
// a launch. One thread adds `amount` to *sum.

#ifndef GRAPHLEASE_TESTS_BENCHMARKS_SESSION_KERNELS_H_
#define GRAPHLEASE_TESTS_BENCHMARKS_SESSION_KERNELS_H_

#include <cstdint>

namespace graphlease::bench {

using Kernel = void (*)(uint32_t* sum, uint32_t amount);

// With `programmatic`, one that may be launched with a programmatic edge.
Kernel AddKernel(bool programmatic = false);

}  // namespace graphlease::bench

#endif  // GRAPHLEASE_TESTS_BENCHMARKS_SESSION_KERNELS_H_
