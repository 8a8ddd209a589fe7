#include "src/core/graph/executable.h"

#include <algorithm>
#include <utility>

#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"
#include "src/core/graph/binding_checks.h"

namespace graphlease::internal {

namespace {

absl::Status CountInto(GraphInfo& info, cudaGraph_t graph) {
  GL_ASSIGN_OR_RETURN(const auto nodes, cuda::NodesOf(graph));
  info.nodes += nodes.size();
  for (cudaGraphNode_t node : nodes) {
    GL_ASSIGN_OR_RETURN(const cudaGraphNodeType type, cuda::TypeOf(node));
    if (type == cudaGraphNodeTypeKernel) ++info.kernel_nodes;
    if (type == cudaGraphNodeTypeMemcpy || type == cudaGraphNodeTypeMemset)
      ++info.copy_nodes;
    if (type == cudaGraphNodeTypeMemAlloc) ++info.allocation_nodes;
  }
  return absl::OkStatus();
}

// CUDA accepts an update that changes a kernel's cluster, and then runs the
// kernel wrongly or not at all.
absl::StatusOr<bool> HaveSameClusters(const Segment& a, const Segment& b) {
  if (a.is_known() && b.is_known() && a.launches == b.launches) return true;
  GL_ASSIGN_OR_RETURN(const auto of_a, cuda::ClustersOf(a.graph.get()));
  GL_ASSIGN_OR_RETURN(const auto of_b, cuda::ClustersOf(b.graph.get()));
  return of_a == of_b;
}

}  // namespace

Executable::Executable(Recording recording, ScratchArena& arena)
    : arena_(arena),
      recording_(std::move(recording)),
      claim_(std::make_unique<ScratchArena::Claim>(arena,
                                                   recording_.scratch_bytes)) {
  overlaps_.Reserve(recording_.bindings.size());
}

absl::StatusOr<std::unique_ptr<Executable>> Executable::Instantiate(
    Recording recording, ScratchArena& arena) {
  std::unique_ptr<Executable> executable(
      new Executable(std::move(recording), arena));
  GL_ASSIGN_OR_RETURN(executable->graphs_,
                      internal::Instantiate(executable->recording_));
  return executable;
}

cudaGraph_t Executable::original() const {
  return original_.get() != nullptr ? original_.get()
                                    : recording_.segments[0].graph.get();
}

absl::StatusOr<std::optional<Executable::Nodes>>
Executable::CounterpartsOfSites(const Segment& segment) const {
  if (segment.node_count != recording_.segments[0].node_count)
    return std::nullopt;
  if (segment.sites.empty()) return Nodes();

  GL_ASSIGN_OR_RETURN(const Nodes old_nodes, cuda::NodesOf(original()));
  GL_ASSIGN_OR_RETURN(const Nodes new_nodes,
                      cuda::NodesOf(segment.graph.get()));
  GL_ASSIGN_OR_RETURN(const auto old_edges,
                      cuda::TopologyOf(original(), old_nodes));
  GL_ASSIGN_OR_RETURN(const auto new_edges,
                      cuda::TopologyOf(segment.graph.get(), new_nodes));
  if (old_edges != new_edges) return std::nullopt;
  // Sites are in the order of their nodes.
  Nodes counterparts;
  auto next = new_nodes.begin();
  for (const PatchSite& site : segment.sites) {
    next = std::find(next, new_nodes.end(), site.node);
    if (next == new_nodes.end()) return std::nullopt;
    counterparts.push_back(old_nodes[next - new_nodes.begin()]);
  }
  return counterparts;
}

absl::StatusOr<bool> Executable::Update(Recording& recording) {
  if (!recording_.updatable() || !recording.updatable()) return false;
  Segment& segment = recording.segments[0];
  GL_ASSIGN_OR_RETURN(const std::optional<Nodes> nodes,
                      CounterpartsOfSites(segment));
  if (!nodes.has_value()) return false;
  GL_ASSIGN_OR_RETURN(const bool same_clusters,
                      HaveSameClusters(recording_.segments[0], segment));
  if (!same_clusters) return false;
  auto claim =
      std::make_unique<ScratchArena::Claim>(arena_, recording.scratch_bytes);
  overlaps_.Reserve(recording.bindings.size());

  cudaGraphExecUpdateResultInfo result = {};
  GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphExecUpdate, graphs_[0].get(),
                             segment.graph.get(), &result));
  for (size_t i = 0; i < nodes->size(); ++i)
    segment.sites[i].node = (*nodes)[i];
  if (original_.get() == nullptr) {
    original_ = std::move(recording_.segments[0].graph);
  }
  std::swap(recording_, recording);
  claim_ = std::move(claim);
  return true;
}

bool Executable::Suits(Bindings bindings) const {
  return std::ranges::all_of(bindings, [&](const Binding& binding) {
    const BindingUse& use = recording_.binding_uses[binding.slot];
    const auto address = reinterpret_cast<uintptr_t>(binding.address());
    if ((address & (use.alignment - 1)) != 0) return false;
    if (use.reach == cuda::Reach::kNowhere) return true;
    // Asked even of the same address, which may have been unpinned since.
    const auto reach = cuda::ReachOf(binding.address(), binding.bytes);
    return reach.ok() && *reach == use.reach;
  });
}

bool Executable::Holds(Bindings bindings) const {
  return std::ranges::equal(bindings, recording_.bindings, SameBytes);
}

absl::Status Executable::CheckBindings(Bindings bindings, int device) {
  overlaps_.Begin(bindings);
  for (const Binding& binding : bindings) {
    if (!SameBytes(binding, recording_.bindings[binding.slot])) {
      GL_RETURN_IF_ERROR(CheckOnDevice(binding, device));
    }
    if (recording_.binding_uses[binding.slot].staged == nullptr) continue;
    GL_RETURN_IF_ERROR(overlaps_.Check(binding.slot));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Executable::Rebind(Bindings bindings) {
  int64_t patches = 0;
  for (size_t i = 0; i < graphs_.size(); ++i) {
    for (PatchSite& site : recording_.segments[i].sites) {
      if (!site.Changes(recording_.bindings, bindings)) continue;
      GL_RETURN_IF_ERROR(site.Patch(graphs_[i].get(), bindings));
      ++patches;
    }
  }
  std::ranges::copy(bindings, recording_.bindings.begin());
  return patches;
}

absl::Status Executable::Upload(cudaStream_t stream) {
  for (const cuda::GraphExec& graph : graphs_) {
    if (graph.get() == nullptr) continue;
    GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphUpload, graph.get(), stream));
  }
  return absl::OkStatus();
}

absl::StatusOr<GraphInfo> Executable::Inspect() const {
  GraphInfo info = {.scratch_bytes = recording_.scratch_bytes};
  for (const Segment& segment : recording_.segments) {
    info.graph_launches += segment.node_count > 0 ? 1 : 0;
    for (cudaGraph_t graph : segment.graphs())
      GL_RETURN_IF_ERROR(CountInto(info, graph));
  }
  info.kernel_nodes -= recording_.copy_kernels;
  info.copy_nodes += recording_.copy_kernels;
  return info;
}

absl::StatusOr<std::string> Executable::ToGraphviz() const {
  std::string text;
  for (const Segment& segment : recording_.segments) {
    GL_ASSIGN_OR_RETURN(const std::string part,
                        cuda::ToGraphviz(segment.graph.get()));
    text += part;
  }
  return text;
}

}  // namespace graphlease::internal
