// Stream capture, and the graphs that it yields.

#ifndef GRAPHLEASE_SRC_CORE_CUDA_CAPTURE_H_
#define GRAPHLEASE_SRC_CORE_CUDA_CAPTURE_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace graphlease::cuda {

// Where a capture stands. Valid until the stream is next used.
struct CaptureFront {
  cudaGraph_t graph = nullptr;
  // What the next node will depend on, and by which edges (null if plain).
  std::span<const cudaGraphNode_t> nodes;
  const cudaGraphEdgeData* edges = nullptr;
};

// Fails unless `stream` is in an unbroken capture.
absl::StatusOr<CaptureFront> FrontOf(cudaStream_t stream);

// Broken captures count. False for the default streams, which are never ours.
bool IsCapturing(cudaStream_t stream);

// Leaves the stream out of capture whatever it returns. Allocates nothing.
cudaError_t EndCapture(cudaStream_t stream, cudaGraph_t& graph);

absl::StatusOr<size_t> CountNodes(cudaGraph_t graph);
absl::StatusOr<cudaGraphNodeType> TypeOf(cudaGraphNode_t node);

// In the order in which they were added.
absl::StatusOr<std::vector<cudaGraphNode_t>> NodesOf(cudaGraph_t graph);

// The ends of each edge, as indices into `nodes`. Equal for two graphs that
// were built alike.
absl::StatusOr<std::vector<size_t>> TopologyOf(
    cudaGraph_t graph, std::span<const cudaGraphNode_t> nodes);

// The three cluster dimensions of each kernel, in the order of the nodes.
absl::StatusOr<std::vector<unsigned>> ClustersOf(cudaGraph_t graph);
absl::StatusOr<std::array<unsigned, 3>> ClusterOf(cudaGraphNode_t kernel);

// The driver tells the number of parameters only by failing past the last, so
// pass it if it is known.
absl::StatusOr<std::vector<size_t>> ParameterSizesOf(cudaFunction_t function,
                                                     size_t count = SIZE_MAX);

absl::StatusOr<std::string> ToGraphviz(cudaGraph_t graph);

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_CAPTURE_H_
