#include "src/core/cuda/features.h"

#include <cuda.h>

#include "src/base/status_macros.h"
#include "src/core/cuda/driver.h"

namespace graphlease::cuda {
namespace {

absl::StatusOr<bool> Has(CUdevice_attribute feature, int device) {
  int value = 0;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuDeviceGetAttribute, &value, feature, device));
  return value != 0;
}

}  // namespace

absl::StatusOr<bool> HasMemoryPools(int device) {
  return Has(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device);
}

absl::StatusOr<bool> HasVirtualMemory(int device) {
  return Has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device);
}

}  // namespace graphlease::cuda
