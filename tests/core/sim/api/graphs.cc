// Graphs, and the user objects that they keep alive.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "src/core/cuda/toolkit.h"
#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/handles.h"

namespace graphlease::sim {
namespace {

UserObjectHandle& FindUserObject(cudaUserObject_t handle) {
  const auto found = machine().user_objects.find(handle);
  if (found == machine().user_objects.end()) {
    FailWithFault("was given a user object that the caller no longer owns");
  }
  return found->second;
}

void DropReferences(cudaUserObject_t handle, unsigned int count) {
  unsigned int& references = FindUserObject(handle).references;
  Require(count > 0 && count <= references);
  references -= count;
  if (references == 0) machine().user_objects.erase(handle);
}

cudaGraphEdgeData DataOf(const Edge& edge) {
  cudaGraphEdgeData data = {};
  if (edge.programmatic) {
    data.from_port = cudaGraphKernelNodePortProgrammatic;
    data.type = cudaGraphDependencyTypeProgrammatic;
  }
  return data;
}

}  // namespace

extern "C" {

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return DestroyCall(__func__, [&] {
    FindGraph(graph);
    for (const auto& [id, capture] : machine().captures) {
      Require(capture->graph != graph, cudaErrorIllegalState);
    }
    EraseGraph(graph);
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes,
                              size_t* count) {
  return RuntimeCall(__func__, [&] {
    const std::vector<Node>& all = FindGraph(graph).nodes;
    if (nodes == nullptr) {
      *count = all.size();
      return;
    }
    for (size_t i = 0; i < *count; ++i) {
      nodes[i] = i < all.size() ? all[i].handle : nullptr;
    }
    *count = std::min(*count, all.size());
  });
}

cudaError_t cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t* from,
                              cudaGraphNode_t* to, cudaGraphEdgeData* data,
                              size_t* count) {
  return RuntimeCall(__func__, [&] {
    Require((from == nullptr) == (to == nullptr));
    const std::vector<Node>& nodes = FindGraph(graph).nodes;
    size_t found = 0;
    for (const Node& node : nodes) {
      for (const Edge& edge : node.edges) {
        if (from != nullptr) {
          if (found == *count) return;
          Require(data != nullptr || !edge.programmatic, cudaErrorLossyQuery);
          from[found] = nodes[edge.from].handle;
          to[found] = node.handle;
          if (data != nullptr) data[found] = DataOf(edge);
        }
        ++found;
      }
    }
    *count = found;
  });
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node,
                                 cudaGraphNodeType* type) {
  return RuntimeCall(__func__, [&] {
    const NodeLocation location = FindNode(node);
    *type = NodeTypeOf(FindGraph(location.graph).nodes[location.index].action);
  });
}

// Simulated kernels have no attributes, not even clusters.
cudaError_t cudaGraphKernelNodeGetAttribute(cudaGraphNode_t node,
                                            cudaLaunchAttributeID /*attribute*/,
                                            cudaLaunchAttributeValue* value) {
  return RuntimeCall(__func__, [&] {
    ActionOf<KernelAction>(node);
    *value = {};
  });
}

// No simulated node is a child graph.
cudaError_t cudaGraphChildGraphNodeGetGraph(cudaGraphNode_t /*node*/,
                                            cudaGraph_t* /*graph*/) {
  return RuntimeCall(__func__, [] { Require(false); });
}

cudaError_t cudaGraphMemcpyNodeGetParams(cudaGraphNode_t node,
                                         cudaMemcpy3DParms* parameters) {
  return RuntimeCall(__func__, [&] {
    const CopyAction& copy = ActionOf<CopyAction>(node);
    *parameters = {};
    parameters->dstPtr.ptr = copy.to;
    parameters->srcPtr.ptr = const_cast<void*>(copy.from);
    parameters->extent = {copy.bytes, 1, 1};
  });
}

cudaError_t cudaGraphMemsetNodeGetParams(cudaGraphNode_t node,
                                         cudaMemsetParams* parameters) {
  return RuntimeCall(__func__, [&] {
    const FillAction& fill = ActionOf<FillAction>(node);
    *parameters = {fill.to,    0,
                   fill.value, static_cast<unsigned int>(fill.element_bytes),
                   fill.count, 1};
  });
}

cudaError_t cudaGraphDebugDotPrint(cudaGraph_t graph, const char* path,
                                   unsigned int /*flags*/) {
  return RuntimeCall(__func__, [&] {
    const std::vector<Node>& nodes = FindGraph(graph).nodes;
    std::ofstream out(path);
    out << "digraph dot {\n";
    for (size_t i = 0; i < nodes.size(); ++i) {
      out << i << " [label=\"" << NameOf(nodes[i].action) << "\"];\n";
      for (const Edge& edge : nodes[i].edges) {
        out << edge.from << " -> " << i << ";\n";
      }
    }
    out << "}\n" << std::flush;
    Require(out.good(), cudaErrorOperatingSystem);
  });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* data,
                                 cudaHostFn_t destroy, unsigned int references,
                                 unsigned int flags) {
  return RuntimeCall(__func__, [&] {
    Require(destroy != nullptr && references > 0 &&
            flags == cudaUserObjectNoDestructorSync);
    const auto on_last_release = [destroy](void* owned) {
      --machine().live_user_objects;
      StartCallback(destroy, owned);
    };
    ++machine().live_user_objects;
    *object = NewHandle<cudaUserObject_t>();
    machine().user_objects[*object] = {UserObject(data, on_last_release),
                                       references};
  });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned int count) {
  return RuntimeCall(__func__, [&] { DropReferences(object, count); });
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph,
                                      cudaUserObject_t object,
                                      unsigned int count, unsigned int flags) {
  return RuntimeCall(__func__, [&] {
    Require(count > 0);
    FindGraph(graph).user_objects.push_back(FindUserObject(object).object);
    if (flags == cudaGraphUserObjectMove) DropReferences(object, count);
  });
}

}  // extern "C"
}  // namespace graphlease::sim
