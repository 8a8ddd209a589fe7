// Devices, which describe themselves as small H100s.

#include <cuda_runtime_api.h>

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/capture.h"
#include "tests/core/sim/machine/handles.h"
#include "tests/core/sim/machine/queue.h"

namespace graphlease::sim {
namespace {

int ValueOf(cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return 9;
    case cudaDevAttrComputeCapabilityMinor:
      return 0;
    case cudaDevAttrMultiProcessorCount:
      return 132;
    case cudaDevAttrWarpSize:
      return 32;
    case cudaDevAttrMaxThreadsPerBlock:
      return kMaxThreadsPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return kDefaultSharedBytes;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return kMaxSharedBytes;
    case cudaDevAttrClusterLaunch:
    case cudaDevAttrConcurrentManagedAccess:
    case cudaDevAttrUnifiedAddressing:
      return 1;
    case cudaDevAttrPageableMemoryAccess:
      return 0;
    default:
      FailWithFault("was asked for an attribute that is not simulated");
  }
}

}  // namespace

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  return RuntimeCall(__func__, [&] { *count = kDeviceCount; });
}

cudaError_t cudaGetDevice(int* device) {
  return RuntimeCall(__func__, [&] { *device = CurrentDevice(); });
}

cudaError_t cudaSetDevice(int device) {
  return RuntimeCall(__func__, [&] { UsePrimaryContext(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr,
                                   int device) {
  return RuntimeCall(__func__, [&] {
    RequireDevice(device);
    *value = ValueOf(attr);
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return RuntimeCall(__func__, [&] {
    RequireDevice(device);
    *prop = {.name = "simulated GPU"};
    prop->major = ValueOf(cudaDevAttrComputeCapabilityMajor);
    prop->pciBusID = device;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return RuntimeCall(__func__, [&] { *free = *total = size_t{1} << 30; });
}

cudaError_t cudaDeviceSynchronize() {
  return RuntimeCall(__func__, [] {
    RequireNoCaptureIn(*CurrentContext());
    WaitForContext(CurrentContext());
  });
}

cudaError_t cudaDeviceReset() {
  return RuntimeCall(__func__, [] {
    if (const auto& primary = machine().contexts[CurrentDevice()]) {
      Destroy(*primary);
    }
  });
}

}  // extern "C"
}  // namespace graphlease::sim
