// The kernel that decides an If() or a While().

#ifndef GRAPHLEASE_SRC_CORE_RECORDER_CONDITION_KERNEL_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_CONDITION_KERNEL_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "absl/status/statusor.h"

namespace graphlease::internal {

inline constexpr char kConditionKernelName[] = "graphlease_set_condition";

// The kernel's first parameter. Its second points at the flag.
struct ConditionParameters {
  // Set to whether any byte of the flag is not zero.
  cudaGraphConditionalHandle handle = 0;
  uint64_t flag_bytes = 0;
  // If not null: counts the rounds begun, and the condition is false once there
  // were `max_rounds`.
  uint64_t* rounds = nullptr;
  uint64_t max_rounds = 0;
  // Not zero: count from nothing, whatever `rounds` holds.
  uint64_t restart = 0;
};

// Thread-safe.
absl::StatusOr<cudaKernel_t> ConditionKernel();

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_CONDITION_KERNEL_H_
