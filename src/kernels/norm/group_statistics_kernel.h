// The statistics of group normalization, on images with their channels last.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_GROUP_STATISTICS_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_GROUP_STATISTICS_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/tensor/data_type.h"
#include "src/tensor/steps/norm.h"

namespace graphlease::kernels {

// The pixels of an image are cut into `parts` of `span`. The summaries are a
// dense fp32 [batch, parts, channels, 2]: the mean, and the squares around it.
struct GroupStatisticsParams {
  static constexpr int kThreads = 256;

  struct Term {
    bool present;
    bool multiplies;
    DataType type;
    // How many channels share a value.
    int64_t channels;
    int64_t offset;
    int64_t image_stride;
    int64_t stride;
  };

  int64_t batch;
  int64_t pixels;
  int64_t channels;
  int64_t groups;
  int64_t parts;
  int64_t span;
  // A block reads this many adjacent vectors of as many pixels as it can, and
  // `slabs` blocks cover the channels.
  int columns;
  int64_t slabs;
  // Of the input, whose channels are adjacent.
  int64_t offset;
  int64_t image_stride;
  int64_t pixel_stride;
  int64_t output_offset;
  float epsilon;
  // For the kernel that does it all: a group's four-byte words in one pixel.
  Divisor group_words;
  Term terms[GroupStatistics::kMaxTerms];
};

using SummarizeChannelsKernel = void (*)(const std::byte* input,
                                         std::byte* summaries,
                                         GroupStatisticsParams params);
using MergeGroupsKernel = void (*)(const std::byte* summaries,
                                   const std::byte* term0,
                                   const std::byte* term1,
                                   const std::byte* term2,
                                   const std::byte* term3, std::byte* output,
                                   GroupStatisticsParams params);
static_assert(GroupStatistics::kMaxTerms == 4);

// A block for each slab of each part of each image. A vector is a chunk, or
// else one element.
SummarizeChannelsKernel SummarizeChannelsKernelFor(DataType type,
                                                   bool in_chunks);

// A block of whole warps for each group of each image.
MergeGroupsKernel MergeGroupsKernelOf();

// Both in one, launched as the last. It takes the input for the summaries, and
// holds the group in registers.
inline constexpr int kGroupWordsPerThread = 12;
MergeGroupsKernel WholeGroupsKernelFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_GROUP_STATISTICS_KERNEL_H_
