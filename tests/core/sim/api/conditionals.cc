// Conditional nodes.

#include <cuda_runtime_api.h>

#include <span>

#include "src/core/cuda/toolkit.h"
#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/capture.h"
#include "tests/core/sim/machine/handles.h"
#include "tests/core/sim/machine/machine.h"

namespace graphlease::sim {

extern "C" {

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle,
                                             cudaGraph_t graph,
                                             unsigned int /*value*/,
                                             unsigned int flags) {
  return RuntimeCall(__func__, [&] {
    FindGraph(graph);
    Require(flags == 0, cudaErrorNotSupported);
    *handle = ++machine().last_id;
  });
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t* added, cudaGraph_t graph,
                             const cudaGraphNode_t* dependencies,
                             const cudaGraphEdgeData* /*edges*/, size_t count,
                             cudaGraphNodeParams* parameters) {
  return RuntimeCall(__func__, [&] {
    Require(parameters->type == cudaGraphNodeTypeConditional,
            cudaErrorNotSupported);
    cudaConditionalNodeParams& wanted = parameters->conditional;
    ConditionalAction action = {
        .handle = wanted.handle,
        .repeats = wanted.type == cudaGraphCondTypeWhile};
    Require(wanted.size == 1 || (wanted.size == 2 && !action.repeats));
    Graph& owner = FindGraph(graph);
    for (unsigned int i = 0; i < wanted.size; ++i) {
      action.graphs.push_back(NewHandle<cudaGraph_t>());
      machine().graphs[action.graphs.back()].context = owner.context;
    }
    *added =
        AppendNode(graph, std::span(dependencies, count), std::move(action));
    wanted.phGraph_out =
        std::get<ConditionalAction>(owner.nodes.back().action).graphs.data();
  });
}

cudaError_t cudaStreamUpdateCaptureDependencies(
    cudaStream_t stream, cudaGraphNode_t* nodes,
    const cudaGraphEdgeData* /*edges*/, size_t count, unsigned int flags) {
  return RuntimeCall(__func__, [&] {
    Stream& found = *FindStream(stream);
    Require(found.capture != nullptr, cudaErrorIllegalState);
    Require(flags == cudaStreamSetCaptureDependencies, cudaErrorNotSupported);
    RequireUsable(found);
    found.frontier.assign(nodes, nodes + count);
  });
}

cudaError_t cudaStreamBeginCaptureToGraph(
    cudaStream_t stream, cudaGraph_t graph,
    const cudaGraphNode_t* /*dependencies*/, const cudaGraphEdgeData* /*edges*/,
    size_t count, cudaStreamCaptureMode mode) {
  return RuntimeCall(__func__, [&] {
    Require(count == 0, cudaErrorNotSupported);
    FindGraph(graph);
    BeginCapture(*FindStream(stream), mode, graph);
  });
}

}  // extern "C"

}  // namespace graphlease::sim
