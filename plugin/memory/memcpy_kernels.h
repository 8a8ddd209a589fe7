// MemcpyFromHost and MemcpyToHost, which ONNX Runtime puts between CPU nodes
// and ours. With its own fallbacks, a subgraph would be handed host pointers.

#ifndef GRAPHLEASE_PLUGIN_MEMORY_MEMCPY_KERNELS_H_
#define GRAPHLEASE_PLUGIN_MEMORY_MEMCPY_KERNELS_H_

#include "absl/status/status.h"
#include "plugin/device/device.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

// `device` must outlive the registry and its kernels.
absl::Status AddMemcpyKernels(OrtKernelRegistry* registry,
                              const char* provider_name, Device* device);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_MEMORY_MEMCPY_KERNELS_H_
