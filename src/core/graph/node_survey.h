#ifndef GRAPHLEASE_SRC_CORE_GRAPH_NODE_SURVEY_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_NODE_SURVEY_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace graphlease::internal {

// Decides, by the type of each node, whether a recording may run and repeat.
class NodeSurvey {
 public:
  // Fails if the graph must not run even once.
  absl::Status Add(cudaGraph_t graph);

  // Why a second launch would not be a second call of the body, if so.
  std::optional<std::string> WhyOnlyOnce() const;
  bool allocates() const { return !allocated_.empty(); }
  // For an address in memory that the graph allocates, a number that is the
  // same in each recording of the body.
  std::optional<uint64_t> PlaceInAllocations(uint64_t address) const;

  // A copy node refers to allocations and not only to addresses: once one is
  // freed, launching the graph can crash the driver, even if a new allocation
  // has the same address.
  bool CopiesFreedMemory() const;

 private:
  struct Buffer {
    uint64_t address;
    uint64_t id;
  };

  absl::Status AddNode(cudaGraphNode_t node);
  absl::Status AddCopied(const void* address);

  // One for each allocation, by id.
  std::vector<Buffer> copied_;
  std::vector<const void*> allocated_;
  std::vector<size_t> allocated_bytes_;
  std::vector<const void*> freed_;
  std::optional<std::string> objection_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_NODE_SURVEY_H_
