// What a device may lack, as a fractional vGPU does. Call after LoadDriver().

#ifndef GRAPHLEASE_SRC_CORE_CUDA_FEATURES_H_
#define GRAPHLEASE_SRC_CORE_CUDA_FEATURES_H_

#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"

namespace graphlease::cuda {

GRAPHLEASE_EXPORT absl::StatusOr<bool> HasMemoryPools(int device);
GRAPHLEASE_EXPORT absl::StatusOr<bool> HasVirtualMemory(int device);

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_FEATURES_H_
