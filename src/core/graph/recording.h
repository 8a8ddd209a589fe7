// What recording a body yields.

#ifndef GRAPHLEASE_SRC_CORE_GRAPH_RECORDING_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_RECORDING_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/internal/binding.h"
#include "src/core/cuda/handles.h"
#include "src/core/cuda/pointers.h"
#include "src/core/graph/eager_step.h"
#include "src/core/graph/node_survey.h"
#include "src/core/graph/patch_site.h"
#include "src/core/graph/surroundings.h"

namespace graphlease::internal {

// What Recorder::Launch() knows of a node without asking CUDA, which is slow.
struct KnownLaunch {
  cudaFunction_t function;
  size_t parameter_count;
  std::array<unsigned, 3> cluster;

  friend bool operator==(const KnownLaunch&, const KnownLaunch&) = default;
};

// A graph, and the step that follows it.
struct Segment {
  // The graph, then the bodies of its conditional nodes.
  std::vector<cudaGraph_t> graphs() const;
  // Whether `launches` are all of its nodes.
  bool is_known() const {
    return conditional_bodies.empty() && launches.size() == node_count;
  }

  cuda::Graph graph;
  // Top-level nodes only.
  size_t node_count = 0;
  // Owned by `graph`.
  std::vector<cudaGraph_t> conditional_bodies;
  std::vector<KnownLaunch> launches;
  std::vector<PatchSite> sites;
  // Every segment but the last has one.
  std::optional<EagerStep> step;
};

// What a recording takes for granted about a binding, besides its size.
struct BindingUse {
  // Null unless it is staged.
  std::byte* staged = nullptr;
  size_t alignment = 1;
  // A kernel was given its own address.
  bool direct = false;
  // Where the copy kernel finds it, if that stages it.
  cuda::Reach reach = cuda::Reach::kNowhere;
};

struct Recording {
  bool empty() const {
    return segments.size() == 1 && segments[0].node_count == 0;
  }
  bool updatable() const {
    return segments.size() == 1 && segments[0].conditional_bodies.empty() &&
           !survey.allocates();
  }
  // A graph serves better-aligned buffers too, for which the body may differ.
  bool AssumesSameAlignments(const Recording& other) const;

  // Call once it is complete.
  absl::Status SurveyNodes();

  // Launched in order.
  std::vector<Segment> segments;
  // The values that the nodes hold.
  std::vector<Binding> bindings;
  std::vector<BindingUse> binding_uses;
  size_t scratch_bytes = 0;
  // Kernels that stage a buffer.
  size_t copy_kernels = 0;
  NodeSurvey survey;
  Surroundings surroundings;
  // Ends with the recording, and tells the session's hooks.
  std::shared_ptr<const void> life;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_RECORDING_H_
