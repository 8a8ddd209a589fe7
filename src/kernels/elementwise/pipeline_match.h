// Fits a program to the stages of the pipeline kernel.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_MATCH_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_MATCH_H_

#include <array>
#include <bitset>
#include <cstdint>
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

using InputSet = std::bitset<kMaxExpressionInputs>;

// For the kernel of a floating `type`. `scalars` are the inputs that have one
// value along each row.
std::optional<PipelineMatch> MatchPipeline(const Program& program,
                                           InputSet scalars, DataType type,
                                           DataType output_type);

// If it is plain logic on the streams, which are all of its inputs and bools.
std::optional<uint8_t> TruthTableOf(const Program& program);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_MATCH_H_
