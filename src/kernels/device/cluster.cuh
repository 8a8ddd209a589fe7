// The blocks of a cluster. Before compute capability 9.0 it has only one.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_CLUSTER_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_CLUSTER_CUH_

#include <cuda_runtime.h>

#include <cstdint>

namespace graphlease::kernels {

__device__ inline void SynchronizeCluster() {
#if __CUDA_ARCH__ >= 900
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
#endif
}

// A block's shared memory may be written only once that block runs.
__device__ inline void AwaitClusterStart() {
#if __CUDA_ARCH__ >= 900
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
#endif
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_CLUSTER_CUH_
