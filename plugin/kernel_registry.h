// Registers a kernel of ONNX Runtime's own kind, for a node that is not fused.

#ifndef GRAPHLEASE_PLUGIN_KERNEL_REGISTRY_H_
#define GRAPHLEASE_PLUGIN_KERNEL_REGISTRY_H_

#include "absl/status/status.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

struct KernelForm {
  const char* op_type;
  int first_opset = 1;
  int last_opset = 1;
  // How many of the first inputs, and of the first outputs, are in host memory.
  int host_inputs = 0;
  int host_outputs = 0;
};

absl::Status AddKernel(OrtKernelRegistry* registry, const char* provider_name,
                       const KernelForm& form, OrtKernelCreateFunc create,
                       void* state);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_KERNEL_REGISTRY_H_
