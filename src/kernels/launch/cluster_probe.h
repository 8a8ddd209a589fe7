// CUDA gives the largest cluster only for a kernel.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_CLUSTER_PROBE_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_CLUSTER_PROBE_H_

namespace graphlease::kernels {

// A kernel that is never launched.
const void* ClusterProbe();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_CLUSTER_PROBE_H_
