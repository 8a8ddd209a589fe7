// The nodes that allocate, free, call the host, or record or wait for events.

#include <cuda_runtime_api.h>

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/handles.h"

namespace graphlease::sim {

extern "C" {

cudaError_t cudaGraphHostNodeGetParams(cudaGraphNode_t node,
                                       cudaHostNodeParams* parameters) {
  return RuntimeCall(__func__, [&] {
    const HostAction& host = ActionOf<HostAction>(node);
    *parameters = {host.function, host.data};
  });
}

cudaError_t cudaGraphMemAllocNodeGetParams(cudaGraphNode_t node,
                                           cudaMemAllocNodeParams* parameters) {
  return RuntimeCall(__func__, [&] {
    const GraphMemory& memory = *ActionOf<MarkAction>(node).memory;
    *parameters = {.bytesize = memory.bytes, .dptr = memory.address};
  });
}

cudaError_t cudaGraphMemFreeNodeGetParams(cudaGraphNode_t node, void* address) {
  return RuntimeCall(__func__, [&] {
    *static_cast<void**>(address) = ActionOf<MarkAction>(node).memory->address;
  });
}

cudaError_t cudaGraphEventRecordNodeGetEvent(cudaGraphNode_t node,
                                             cudaEvent_t* event) {
  return RuntimeCall(__func__,
                     [&] { *event = ActionOf<MarkAction>(node).event; });
}

cudaError_t cudaGraphEventWaitNodeGetEvent(cudaGraphNode_t node,
                                           cudaEvent_t* event) {
  return RuntimeCall(__func__,
                     [&] { *event = ActionOf<MarkAction>(node).event; });
}

}  // extern "C"
}  // namespace graphlease::sim
