// What CUDA knows of an address. All of this is safe during a capture.

#ifndef GRAPHLEASE_SRC_CORE_CUDA_POINTERS_H_
#define GRAPHLEASE_SRC_CORE_CUDA_POINTERS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"

namespace graphlease::cuda {

// Never reused within a process. Nothing if `address` is not CUDA's.
std::optional<uint64_t> AllocationId(uint64_t address);

absl::StatusOr<bool> IsPageable(const void* address);

// Where a kernel of the current context finds a buffer. Nowhere, unless all of
// it is in one allocation that has the same address on the device.
enum class Reach : uint8_t { kNowhere, kDevice, kHost };
absl::StatusOr<Reach> ReachOf(const void* buffer, size_t bytes);

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_POINTERS_H_
