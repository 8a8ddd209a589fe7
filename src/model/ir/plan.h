// All the device work of one graph at one set of input shapes.

#ifndef GRAPHLEASE_SRC_MODEL_IR_PLAN_H_
#define GRAPHLEASE_SRC_MODEL_IR_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/weight.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {

inline constexpr size_t kScratchAlignment = 256;

enum class BufferKind : uint8_t { kInput, kOutput, kWeight, kScratch };

struct Buffer {
  BufferKind kind = BufferKind::kScratch;
  // Into Graph::inputs, Graph::outputs or Plan::weights, by kind.
  int index = -1;
  size_t bytes = 0;
  size_t scratch_offset = 0;
  // The model has it as float32, and the precision option made it float16. A
  // step that rounds a finite value to infinity for it must fail the run.
  bool narrowed = false;
};

struct TensorType {
  DataType type = DataType::kFloat32;
  Dims dims;
};

// An output that a Scatter or a CachedAttention makes from an input which no
// later step reads. The two may be the same memory, which saves the copy.
struct InPlaceUpdate {
  int input = -1;
  int output = -1;
};

// Run in order, the steps write every element of every output, and never write
// an input. No library call reads an output. Outputs must not overlap inputs,
// except as `in_place_updates` allow.
struct Plan {
  std::vector<TensorType> outputs;  // Dense, in the order of Graph::outputs.
  std::vector<Buffer> buffers;      // Only those that a step uses.
  std::vector<Weight> weights;
  std::vector<Step> steps;
  std::vector<InPlaceUpdate> in_place_updates;
  size_t scratch_bytes = 0;
  // Why no one plan serves these shapes, so that the host must follow the
  // graph's control flow. If there is a reason, all else is empty.
  std::string why_stepwise;
};

// A summary line, then one line for each step. For people, not for parsing.
std::string DescribePlan(const Plan& plan);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_PLAN_H_
