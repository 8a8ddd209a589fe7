#ifndef GRAPHLEASE_SRC_CORE_SESSION_GRAPH_SNAPSHOT_H_
#define GRAPHLEASE_SRC_CORE_SESSION_GRAPH_SNAPSHOT_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "src/core/graph/recording.h"

namespace graphlease::internal {

// All that a recording has frozen, read back from its nodes. What follows a
// binding is left out.
struct GraphSnapshot {
  struct Node {
    // "kernel 'Scale(float*, int)'", or another kind of node.
    std::string name;
    std::array<unsigned, 7> launch_shape = {};
    std::vector<std::vector<std::byte>> parameters = {};
  };

  static absl::StatusOr<GraphSnapshot> Of(const Recording& recording);

  // The first difference of `fresh` from this, in words. `again` is null or one
  // more recording. Where it differs from `fresh` inside a struct, that is
  // taken for padding and ignored. So are addresses of pageable host memory.
  std::optional<std::string> Difference(const GraphSnapshot& fresh,
                                        const GraphSnapshot* again) const;

  std::vector<Node> nodes;
};

// "kernel 'Scale(float*, int)'"
std::string KernelName(const char* symbol);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_GRAPH_SNAPSHOT_H_
