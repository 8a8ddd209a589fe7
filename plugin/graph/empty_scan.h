// A Scan of no steps, which ONNX Runtime's own kernel does not run. Its states
// pass through, and its other outputs are empty.

#ifndef GRAPHLEASE_PLUGIN_GRAPH_EMPTY_SCAN_H_
#define GRAPHLEASE_PLUGIN_GRAPH_EMPTY_SCAN_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "plugin/device/device.h"
#include "plugin/ort_api.h"
#include "src/tensor/dims.h"

namespace graphlease::plugin {

class EmptyScan {
 public:
  static absl::StatusOr<EmptyScan> Of(const OrtKernelInfo* info);

  // Whether no scanned input has a step.
  absl::StatusOr<bool> Applies(OrtKernelContext* context) const;
  absl::Status Run(Device& device, OrtKernelContext* context) const;

 private:
  size_t states_ = 0;
  std::vector<int64_t> input_axes_;
  // As the model declares them. As in a Loop, a free extent is zero.
  std::vector<Dims> scan_outputs_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_GRAPH_EMPTY_SCAN_H_
