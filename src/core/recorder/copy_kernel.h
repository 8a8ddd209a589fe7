// The kernel that stages buffers: (void* to, const void* from, size_t bytes).
//
// A copy node would not do: it refers to the allocation that its address had
// when it was recorded, and the caller may free that and pass the same address
// again. A kernel holds only the address.

#ifndef GRAPHLEASE_SRC_CORE_RECORDER_COPY_KERNEL_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_COPY_KERNEL_H_

#include <cuda_runtime_api.h>

#include <cstddef>

#include "absl/status/statusor.h"
#include "graphlease/recorder.h"
#include "src/core/cuda/device_traits.h"
#include "src/core/cuda/pointers.h"

namespace graphlease::internal {

inline constexpr char kCopyKernelName[] = "graphlease_copy";

// Thread-safe. The two ends may have any alignment, and must not overlap.
absl::StatusOr<cudaKernel_t> CopyKernel(const DeviceTraits& device);

LaunchShape CopyShape(size_t bytes, cuda::Reach reach,
                      const DeviceTraits& device);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_COPY_KERNEL_H_
