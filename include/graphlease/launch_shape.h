#ifndef GRAPHLEASE_LAUNCH_SHAPE_H_
#define GRAPHLEASE_LAUNCH_SHAPE_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <cuda_runtime_api.h>

#include <cstddef>

namespace graphlease {

struct LaunchShape {
  dim3 grid = {};
  dim3 block = {};
  // Dynamic shared memory. Launch() raises the kernel's limit if need be.
  size_t shared_bytes = 0;
  // Declares that the kernel calls cudaGridDependencySynchronize() before it
  // touches memory that earlier work uses. From compute capability 9.0 on, it
  // may then start while its predecessor still runs.
  bool waits_on_predecessor = false;
  // Blocks per thread block cluster.
  dim3 cluster = {};
  // All blocks run at once, so the kernel may synchronize its grid.
  bool cooperative = false;
};

}  // namespace graphlease

#endif  // GRAPHLEASE_LAUNCH_SHAPE_H_
