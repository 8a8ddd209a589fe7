// A plan in the making.
//
// Each element of a buffer is written once, and all of a buffer's writers come
// before its readers. So a step may be moved anywhere between the last step
// that it reads from and the first that reads from it. Until LegalizeProducts,
// a MatMul has any strides and any number of batch dimensions. The very last
// pass, ViewConcatenations, lets a step read the part of a buffer that is
// written.

#ifndef GRAPHLEASE_SRC_MODEL_IR_DRAFT_H_
#define GRAPHLEASE_SRC_MODEL_IR_DRAFT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "src/model/ir/float16_fit.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/ir/weight.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {

struct DraftBuffer {
  BufferKind kind = BufferKind::kScratch;
  DataType type = DataType::kFloat32;
  int64_t count = 0;
  // Which input or output it is. For a weight with `host` bytes, the ValueId
  // of its constant, or kNoValue if they were computed.
  int index = kNoValue;
  // A weight has either its bytes, or views of weights that have theirs.
  std::shared_ptr<const std::byte[]> host;
  std::vector<View> parts;
  Float16Fit fit = Float16Fit::kUnknown;  // As in HostTensor.
  bool narrowed = false;                  // As in Buffer.
};

struct Draft {
  // Each returns a dense view of the new buffer.
  View AddBuffer(BufferKind kind, DataType type, const Dims& dims, int index);
  View AddScratch(DataType type, const Dims& dims);
  View AddHostTensor(const HostTensor& tensor, ValueId constant = kNoValue);

  // A flat weight that holds the elements of `views` one after another, as
  // `type`. Empty unless all are of weights that a recipe can refer to.
  std::optional<View> StackWeights(std::span<const View> views, DataType type);

  // A flat view of all of a buffer.
  View Whole(BufferId buffer) const;
  // Whether `view` visits all of its buffer in order.
  bool IsWhole(const View& view) const;
  bool Is(BufferKind kind, const View& view) const {
    return buffers[view.buffer].kind == kind;
  }

  // Of a float32 weight's whole buffer. Any other view counts as fitting.
  Float16Fit FitOf(const View& view) const;

  Weight Recipe(BufferId weight) const;

  std::vector<DraftBuffer> buffers;
  std::vector<Step> steps;
  // The elements that the host has computed for it.
  int64_t host_work = 0;
};

// The types that products, norms, softmax and attention take.
constexpr bool IsComputeFloat(DataType type) {
  return IsFloat(type) && type != DataType::kFloat64;
}

// If every row of `view` is the same, that row.
std::optional<View> CommonRow(const View& view);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_DRAFT_H_
