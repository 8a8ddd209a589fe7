// Fits a program to the stages of the pipeline kernel.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_MATCH_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_MATCH_H_

#include <array>
#include <optional>

#include "src/kernels/elementwise/expression_kernel.h"
#include "src/kernels/elementwise/pipeline_kernel.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

struct PipelineMatch {
  // Without what depends on the tensors.
  PipelineParams params;
  // Which input each stage reads, or -1.
  std::array<int, PipelineParams::kStages> inputs;
  // Whether the program ends by rounding as the store does.
  bool ends_rounded = false;
};

// For the kernel of `type`.
std::optional<PipelineMatch> MatchPipeline(const Program& program,
                                           DataType type, DataType output_type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_MATCH_H_
