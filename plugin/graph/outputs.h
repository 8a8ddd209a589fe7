// The outputs of one run of a fused node.

#ifndef GRAPHLEASE_PLUGIN_GRAPH_OUTPUTS_H_
#define GRAPHLEASE_PLUGIN_GRAPH_OUTPUTS_H_

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "plugin/device/device.h"
#include "plugin/ort_api.h"
#include "plugin/streams/stream_session.h"
#include "src/model/ir/plan.h"

namespace graphlease::plugin {

// ONNX Runtime must be told an output's shape before it gives the memory. So
// one that is sized by data is computed in a buffer of its own, and copied.
class Outputs {
 public:
  // `sized` is Planner::sized_outputs(). All must outlive this.
  Outputs(OrtKernelContext* context, Device& device, const model::Plan& plan,
          std::span<const int> sized)
      : context_(context), device_(device), plan_(plan), sized_(sized) {}
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  ~Outputs();

  // Gives memory for each of the plan's outputs.
  absl::Status Allocate(std::vector<std::span<std::byte>>& outputs);

  // After the plan has been queued on `stream`. If any output is sized by data,
  // this waits for its shape.
  absl::Status Deliver(std::span<const std::span<std::byte>> outputs,
                       const StreamSession& stream);

 private:
  absl::StatusOr<std::span<std::byte>> OfNode(size_t index,
                                              const Dims& dims) const;
  absl::StatusOr<std::span<std::byte>> Temporary(
      const model::TensorType& tensor);

  OrtKernelContext* const context_;
  Device& device_;
  const model::Plan& plan_;
  const std::span<const int> sized_;
  OrtAllocator* allocator_ = nullptr;
  std::vector<void*> temporaries_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_GRAPH_OUTPUTS_H_
