// Non-maximum suppression. A block takes one class of one image, and makes one
// pass over the boxes for each that it keeps.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_SUPPRESSION_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_SUPPRESSION_KERNEL_H_

#include <cstddef>
#include <cstdint>

namespace graphlease::kernels {

inline constexpr int kSuppressionThreads = 512;

// The starts are in bytes.
struct SuppressionParams {
  int64_t classes;
  int64_t boxes;
  int64_t most;
  int64_t boxes_start;
  int64_t scores_start;
  int64_t overlap_start;
  int64_t threshold_start;
  int64_t output_start;
  bool centered;
  bool has_threshold;
  // Scratch, as the scores. Zero stands for a box that is out.
  uint32_t* ranks;
};

using SuppressionKernel = void (*)(const std::byte* boxes,
                                   const std::byte* scores,
                                   const std::byte* overlap,
                                   const std::byte* threshold,
                                   std::byte* output, SuppressionParams params);

SuppressionKernel GetSuppressionKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_SUPPRESSION_KERNEL_H_
