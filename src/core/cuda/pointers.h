// What CUDA knows of an address. All of this is safe during a capture.

#ifndef GRAPHLEASE_SRC_CORE_CUDA_POINTERS_H_
#define GRAPHLEASE_SRC_CORE_CUDA_POINTERS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"

namespace graphlease::cuda {

struct Allocation {
  // Never reused within a process. Zero if the address is not CUDA's.
  uint64_t id = 0;
  // From the address to the allocation's end.
  size_t bytes_left = 0;
  // Where the host finds the address. Null for device memory.
  const std::byte* on_host = nullptr;
  bool is_managed = false;
};
Allocation AllocationAt(uint64_t address);

// Rules out small numbers, and what no processor can address.
inline bool MayBeAnAddress(uint64_t word) {
  return word >> 32 != 0 && word >> 57 == 0;
}

absl::StatusOr<bool> IsPageable(const void* address);

// Where a kernel of the current context finds a buffer. Nowhere, unless all of
// it is in one allocation that has the same address on the device.
enum class Reach : uint8_t { kNowhere, kDevice, kHost };
absl::StatusOr<Reach> ReachOf(const void* buffer, size_t bytes);

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_POINTERS_H_
