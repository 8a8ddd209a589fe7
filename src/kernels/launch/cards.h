// What the choice of a kernel knows of a card, present or not.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_CARDS_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_CARDS_H_

#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"
#include "src/core/cuda/device_traits.h"

namespace graphlease::kernels {

struct Card {
  // 90 for compute capability 9.0.
  int architecture = 0;
  int multiprocessors = 0;
  size_t max_shared_bytes_per_block = 0;
  // One without thread block clusters.
  int max_cluster_blocks = 1;
};

// The largest cluster that needs no opt-in, and that the kernels are made for.
inline constexpr int kPortableClusterBlocks = 8;

inline constexpr Card kH100 = {90, 132, 227 << 10, kPortableClusterBlocks};

// Asks the device for its largest cluster, which is smaller on a slice of a
// card. Its context must be current.
absl::StatusOr<Card> CardOf(const internal::DeviceTraits& device);

// Takes "A100", "rtx 5090" or "NVIDIA GeForce RTX-5090". The message for an
// unknown card is a list of the known ones.
absl::StatusOr<Card> CardNamed(std::string_view name);

// Whether `present` can run all the kernels that are chosen for `other`.
bool CanImitate(const Card& present, const Card& other);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_CARDS_H_
