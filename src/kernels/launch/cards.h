// The cards that kernels can be chosen for without being present.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_CARDS_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_CARDS_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "src/core/cuda/device_traits.h"

namespace graphlease::kernels {

inline constexpr internal::DeviceTraits kH100 = {
    .architecture = 90,
    .multiprocessors = 132,
    .max_shared_bytes_per_block = 227 << 10};

// Takes "A100", "rtx 5090" or "NVIDIA GeForce RTX-5090". The error for an
// unknown card lists the known ones.
absl::StatusOr<internal::DeviceTraits> CardNamed(std::string_view name);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_CARDS_H_
