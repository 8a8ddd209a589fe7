#ifndef GRAPHLEASE_SRC_CORE_CUDA_DEVICE_TRAITS_H_
#define GRAPHLEASE_SRC_CORE_CUDA_DEVICE_TRAITS_H_

#include <cstddef>

namespace graphlease::internal {

struct DeviceTraits {
  int ordinal = 0;
  // 90 for compute capability 9.0.
  int architecture = 0;
  int multiprocessors = 0;
  size_t max_shared_bytes_per_block = 0;
  // The host may touch managed memory while kernels run.
  bool shares_managed_memory = false;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_CUDA_DEVICE_TRAITS_H_
