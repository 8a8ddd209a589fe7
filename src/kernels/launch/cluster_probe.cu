#include "src/kernels/launch/cluster_probe.h"

namespace graphlease::kernels {
namespace {

__global__ void DoNothing() {}

}  // namespace

const void* ClusterProbe() { return reinterpret_cast<const void*>(DoNothing); }

}  // namespace graphlease::kernels
