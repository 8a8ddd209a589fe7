// Scan, and an If or a Loop that is not fused. Their tensors stay on the
// device. ONNX Runtime reads their conditions on the host and runs their
// bodies, which are subgraphs like any other.

#ifndef GRAPHLEASE_PLUGIN_GRAPH_CONTROL_FLOW_H_
#define GRAPHLEASE_PLUGIN_GRAPH_CONTROL_FLOW_H_

#include <cstddef>

#include "absl/status/status.h"
#include "plugin/device/device.h"
#include "plugin/graph/import.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

bool IsControlFlow(const model::Node& node);

// OK, or the reason to leave the node at `index` to another provider.
absl::Status CheckControlFlow(const OfferedGraph& offered, size_t index);

// `device` must outlive the registry and its kernels.
absl::Status AddControlFlowKernels(OrtKernelRegistry* registry,
                                   const char* provider_name, Device* device);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_GRAPH_CONTROL_FLOW_H_
