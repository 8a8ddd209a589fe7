// Executable graphs: making, launching, updating and patching them.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <memory>
#include <queue>
#include <utility>
#include <vector>

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/capture.h"
#include "tests/core/sim/machine/handles.h"
#include "tests/core/sim/machine/queue.h"

namespace graphlease::sim {
namespace {

// Of the nodes that are ready, the one recorded last goes first. A missing
// edge then gives a wrong answer, which the recorded order would hide.
std::vector<size_t> AssignTurns(const std::vector<Node>& nodes) {
  std::vector<std::vector<size_t>> followers(nodes.size());
  std::vector<size_t> awaited(nodes.size());
  std::priority_queue<size_t> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Edge& edge : nodes[i].edges) followers[edge.from].push_back(i);
    awaited[i] = nodes[i].edges.size();
    if (awaited[i] == 0) ready.push(i);
  }
  std::vector<size_t> turns(nodes.size());
  for (size_t turn = 0; !ready.empty(); ++turn) {
    const size_t node = ready.top();
    ready.pop();
    turns[node] = turn;
    for (const size_t follower : followers[node]) {
      if (--awaited[follower] == 0) ready.push(follower);
    }
  }
  return turns;
}

Program Compile(const Graph& graph, const std::vector<size_t>& turns) {
  Program program = {.actions = std::vector<Action>(graph.nodes.size()),
                     .nodes = std::vector<cudaGraphNode_t>(graph.nodes.size()),
                     .user_objects = graph.user_objects};
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    Action& action = program.actions[turns[i]] = graph.nodes[i].action;
    program.nodes[turns[i]] = graph.nodes[i].handle;
    auto* const conditional = std::get_if<ConditionalAction>(&action);
    if (conditional == nullptr) continue;
    for (cudaGraph_t handle : conditional->graphs) {
      const Graph& body = FindGraph(handle);
      for (const Node& node : body.nodes) {
        Require(NodeTypeOf(node.action) != cudaGraphNodeTypeHost,
                cudaErrorNotSupported);
      }
      conditional->bodies.push_back(
          std::make_shared<Program>(Compile(body, AssignTurns(body.nodes))));
    }
  }
  return program;
}

void Load(const Graph& graph, Executable& executable) {
  auto program = std::make_shared<Program>(Compile(graph, executable.turns));
  // An update does not rename the nodes.
  if (executable.program != nullptr) program->nodes = executable.program->nodes;
  executable.program = std::move(program);
}

cudaGraphExecUpdateResult Compare(const Action& before, const Action& after) {
  if (before.index() != after.index()) {
    return cudaGraphExecUpdateErrorNodeTypeChanged;
  }
  const auto* copy = std::get_if<CopyAction>(&before);
  return copy == nullptr || copy->homes == std::get<CopyAction>(after).homes
             ? cudaGraphExecUpdateSuccess
             : cudaGraphExecUpdateErrorParametersChanged;
}

cudaGraphExecUpdateResultInfo Compare(const Executable& executable,
                                      const Graph& graph) {
  if (graph.nodes.size() != executable.edges.size()) {
    return {cudaGraphExecUpdateErrorTopologyChanged};
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const cudaGraphExecUpdateResult result =
        node.edges != executable.edges[i]
            ? cudaGraphExecUpdateErrorTopologyChanged
            : Compare(executable.program->actions[executable.turns[i]],
                      node.action);
    if (result != cudaGraphExecUpdateSuccess) return {result, node.handle};
  }
  return {cudaGraphExecUpdateSuccess};
}

// Replaces `program` with a copy in which `node` does `action`, if it has it.
bool Replace(std::shared_ptr<const Program>& program, cudaGraphNode_t node,
             const Action& action) {
  auto copy = std::make_shared<Program>(*program);
  for (size_t i = 0; i < copy->actions.size(); ++i) {
    Action& old = copy->actions[i];
    if (copy->nodes[i] == node) {
      Require(Compare(old, action) == cudaGraphExecUpdateSuccess);
      old = action;
    } else if (auto* conditional = std::get_if<ConditionalAction>(&old);
               conditional == nullptr ||
               std::ranges::none_of(conditional->bodies, [&](auto& body) {
                 return Replace(body, node, action);
               })) {
      continue;
    }
    program = std::move(copy);
    return true;
  }
  return false;
}

void Patch(cudaGraphExec_t handle, cudaGraphNode_t node, const Action& action) {
  Executable& executable = FindExecutable(handle);
  FindNode(node);
  Require(Replace(executable.program, node, action));
}

}  // namespace

extern "C" {

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return RuntimeCall(__func__, [&] {
    const Graph& source = FindGraph(graph);
    RequireAlive(*source.context);
    RequireUnsafeCallAllowed();
    Executable created = {.context = source.context,
                          .turns = AssignTurns(source.nodes)};
    for (const Node& node : source.nodes) created.edges.push_back(node.edges);
    Load(source, created);
    *executable = NewHandle<cudaGraphExec_t>();
    machine().executables[*executable] = std::move(created);
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return DestroyCall(__func__, [&] {
    FindExecutable(executable);
    RequireUnsafeCallAllowed();
    machine().executables.erase(executable);
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return RuntimeCall(__func__, [&] {
    FindExecutable(executable);
    RequireNotCapturing(*FindStream(stream));
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return RuntimeCall(__func__, [&] {
    const std::shared_ptr<Stream> on = FindStream(stream);
    Executable& launched = FindExecutable(executable);
    Require(launched.context == on->context);
    RequireNotCapturing(*on);
    std::vector<const MarkAction*> marks;
    Work work = {.after = {launched.last_launch}, .program = launched.program};
    for (const Action& action : launched.program->actions) {
      const auto* const mark = std::get_if<MarkAction>(&action);
      if (mark == nullptr) continue;
      marks.push_back(mark);
      if (mark->type == cudaGraphNodeTypeWaitEvent)
        work.after.push_back(FindEvent(mark->event).position);
      Require(mark->memory == nullptr || !mark->memory->is_left_to_the_program);
    }
    launched.last_launch = Enqueue(on, std::move(work));
    for (const MarkAction* mark : marks) {
      if (mark->type == cudaGraphNodeTypeEventRecord)
        FindEvent(mark->event) = {on->context, launched.last_launch};
      if (mark->type == cudaGraphNodeTypeMemAlloc)
        mark->memory->is_left_to_the_program = !mark->memory->has_free_node;
    }
    WaitForRoom(on);
  });
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* info) {
  return RuntimeCall(__func__, [&] {
    Executable& updated = FindExecutable(executable);
    *info = Compare(updated, FindGraph(graph));
    Require(info->result == cudaGraphExecUpdateSuccess,
            cudaErrorGraphExecUpdateFailure);
    Load(FindGraph(graph), updated);
  });
}

cudaError_t cudaGraphExecKernelNodeSetParams(
    cudaGraphExec_t executable, cudaGraphNode_t node,
    const cudaKernelNodeParams* params) {
  return RuntimeCall(__func__, [&] {
    Require(FindExecutable(executable).context == CurrentContext());
    Patch(executable, node,
          MakeKernelAction(params->func, params->gridDim, params->blockDim,
                           params->sharedMemBytes, params->kernelParams));
  });
}

cudaError_t cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t executable,
                                             cudaGraphNode_t node,
                                             const cudaMemsetParams* params) {
  return RuntimeCall(__func__, [&] {
    Require(params->width > 0 && params->height == 1);
    Patch(executable, node,
          MakeFillAction(params->dst, params->value, params->elementSize,
                         params->width));
  });
}

}  // extern "C"
}  // namespace graphlease::sim
