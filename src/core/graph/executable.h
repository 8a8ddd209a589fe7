#ifndef GRAPHLEASE_SRC_CORE_GRAPH_EXECUTABLE_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_EXECUTABLE_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/graph_info.h"
#include "src/core/cuda/handles.h"
#include "src/core/graph/launchable.h"
#include "src/core/graph/overlap_check.h"
#include "src/core/graph/patch_site.h"
#include "src/core/graph/recording.h"
#include "src/core/memory/scratch_arena.h"

namespace graphlease::internal {

// A recording that can be launched. It may be changed or destroyed while its
// launches run. Needs the stream's lock, with its context current.
class Executable {
 public:
  static absl::StatusOr<std::unique_ptr<Executable>> Instantiate(
      Recording recording, ScratchArena& arena);

  // Trades its recording for `recording` if that has the same structure, and
  // otherwise leaves both as they were and returns false. After an error, only
  // destroy this.
  absl::StatusOr<bool> Update(Recording& recording);

  // Whether `bindings` are aligned as the recording assumed, and in the kinds
  // of memory that it stages.
  bool Suits(Bindings bindings) const;
  // Whether it copies memory that has been freed, or needs a stream or an event
  // that is gone. It may then only be updated or destroyed.
  bool is_outdated() const {
    return recording_.survey.CopiesFreedMemory() ||
           recording_.surroundings.is_outdated();
  }
  // Whether its nodes have these addresses and values already.
  bool Holds(Bindings bindings) const;
  // Refuses overlaps with a staged buffer, and new addresses on another device.
  absl::Status CheckBindings(Bindings bindings, int device);
  // Returns how many nodes it patched. After an error, only destroy this.
  absl::StatusOr<int64_t> Rebind(Bindings bindings);

  absl::Status Upload(cudaStream_t stream);
  LaunchResult Launch(cudaStream_t stream) {
    return internal::Launch(graphs_, recording_, stream);
  }

  const Recording& recording() const { return recording_; }

  absl::StatusOr<GraphInfo> Inspect() const;
  absl::StatusOr<std::string> ToGraphviz() const;

 private:
  using Nodes = std::vector<cudaGraphNode_t>;

  Executable(Recording recording, ScratchArena& arena);

  // The nodes of original() that stand where the segment's sites do, or nothing
  // if the two graphs are built differently.
  absl::StatusOr<std::optional<Nodes>> CounterpartsOfSites(
      const Segment& segment) const;
  cudaGraph_t original() const;

  ScratchArena& arena_;
  Recording recording_;
  // CUDA knows nodes by the graph that was instantiated, so an update keeps it.
  cuda::Graph original_;
  Launchable graphs_;
  std::unique_ptr<ScratchArena::Claim> claim_;
  OverlapCheck overlaps_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_EXECUTABLE_H_
