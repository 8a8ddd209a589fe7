#ifndef GRAPHLEASE_SRC_CORE_SESSION_GRAPH_SNAPSHOT_H_
#define GRAPHLEASE_SRC_CORE_SESSION_GRAPH_SNAPSHOT_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "src/core/graph/recording.h"

namespace graphlease::internal {

// All that a recording has frozen, read back from its nodes. What follows a
// binding is left out.
struct GraphSnapshot {
  struct Name {
    // "kernel 'Scale(float*, int)'", or another kind of node.
    std::string ToString() const;
    friend bool operator==(const Name&, const Name&) = default;

    std::string_view kind;
    cudaFunction_t kernel = nullptr;
  };

  struct Node {
    Name name;
    std::vector<std::vector<std::byte>> parameters = {};
    std::array<unsigned, 10> launch_shape = {};
    // What a copy reads.
    uint64_t source = 0;
    size_t source_bytes = 0;
    // Its library gives each recording parameters of its own.
    bool is_opaque = false;
    StepFunction step = nullptr;
  };

  static absl::StatusOr<GraphSnapshot> Of(const Recording& recording);

  // The first difference of `fresh` from this, in words. Addresses of pageable
  // host memory are ignored. `again` is null or one more recording. Where it
  // differs from `fresh` inside a struct, that is taken for padding.
  std::optional<std::string> Difference(
      const GraphSnapshot& fresh, const GraphSnapshot* again = nullptr) const;

  std::vector<Node> nodes;
  std::vector<size_t> edges;
};

// "kernel 'Scale(float*, int)'"
std::string KernelName(const char* symbol);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_GRAPH_SNAPSHOT_H_
