#include "src/core/cuda/capture.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <iterator>
#include <unordered_map>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"

namespace graphlease::cuda {

absl::StatusOr<CaptureFront> FrontOf(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  CaptureFront front;
  const cudaGraphNode_t* nodes = nullptr;
  size_t count = 0;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaStreamGetCaptureInfo, stream, &status, nullptr,
                             &front.graph, &nodes, &front.edges, &count));
  if (status != cudaStreamCaptureStatusActive) {
    return ToStatus(cudaErrorStreamCaptureInvalidated, "the capture");
  }
  front.nodes = {nodes, count};
  return front;
}

bool IsCapturing(cudaStream_t stream) {
  if (stream == nullptr || stream == cudaStreamLegacy ||
      stream == cudaStreamPerThread) {
    return false;
  }
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  Insist([&] { return driver().cuStreamIsCapturing_fn(stream, &status); });
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

cudaError_t EndCapture(cudaStream_t stream, cudaGraph_t& graph) {
  const cudaError_t error = cudaStreamEndCapture(stream, &graph);
  if (error == cudaSuccess) return error;
  ClearLastError(error);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  ClearLastError(cudaStreamIsCapturing(stream, &status));
  if (status != cudaStreamCaptureStatusNone) {
    ClearLastError(cudaStreamEndCapture(stream, &graph));
  }
  return error;
}

absl::StatusOr<size_t> CountNodes(cudaGraph_t graph) {
  size_t count = 0;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphGetNodes, graph, nullptr, &count));
  return count;
}

// The runtime's call fails for the types that only the driver knows.
absl::StatusOr<cudaGraphNodeType> TypeOf(cudaGraphNode_t node) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuGraphNodeGetType, node, &type));
  return static_cast<cudaGraphNodeType>(type);
}

absl::StatusOr<std::vector<cudaGraphNode_t>> NodesOf(cudaGraph_t graph) {
  GL_ASSIGN_OR_RETURN(size_t count, CountNodes(graph));
  std::vector<cudaGraphNode_t> nodes(count);
  if (count > 0) {
    GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphGetNodes, graph, nodes.data(), &count));
  }
  return nodes;
}

absl::StatusOr<std::vector<size_t>> TopologyOf(
    cudaGraph_t graph, std::span<const cudaGraphNode_t> nodes) {
  size_t count = 0;
  GL_RETURN_IF_ERROR(
      GL_CUDA(cudaGraphGetEdges, graph, nullptr, nullptr, nullptr, &count));
  std::vector<cudaGraphNode_t> ends(2 * count);
  std::vector<cudaGraphEdgeData> kinds(count);
  if (count > 0) {
    GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphGetEdges, graph, ends.data(),
                               &ends[count], kinds.data(), &count));
  }
  std::unordered_map<cudaGraphNode_t, size_t> index_of;
  for (cudaGraphNode_t node : nodes) index_of.emplace(node, index_of.size());
  std::vector<size_t> topology;
  topology.reserve(ends.size());
  for (cudaGraphNode_t end : ends) topology.push_back(index_of[end]);
  return topology;
}

absl::StatusOr<std::array<unsigned, 3>> ClusterOf(cudaGraphNode_t kernel) {
  cudaLaunchAttributeValue value = {};
  GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphKernelNodeGetAttribute, kernel,
                             cudaLaunchAttributeClusterDimension, &value));
  const auto [x, y, z] = value.clusterDim;
  return std::array{x, y, z};
}

absl::StatusOr<std::vector<unsigned>> ClustersOf(cudaGraph_t graph) {
  GL_ASSIGN_OR_RETURN(const auto nodes, NodesOf(graph));
  std::vector<unsigned> clusters;
  for (cudaGraphNode_t node : nodes) {
    GL_ASSIGN_OR_RETURN(const cudaGraphNodeType type, TypeOf(node));
    if (type != cudaGraphNodeTypeKernel) continue;
    GL_ASSIGN_OR_RETURN(const auto cluster, ClusterOf(node));
    clusters.insert(clusters.end(), cluster.begin(), cluster.end());
  }
  return clusters;
}

absl::StatusOr<std::vector<size_t>> ParameterSizesOf(cudaFunction_t function,
                                                     size_t count) {
  std::vector<size_t> sizes;
  while (sizes.size() < count) {
    size_t offset = 0;
    size_t size = 0;
    const CUresult result =
        driver().cuFuncGetParamInfo_fn(function, sizes.size(), &offset, &size);
    if (result == CUDA_ERROR_INVALID_VALUE) break;
    GL_RETURN_IF_ERROR(Check(result, "cuFuncGetParamInfo"));
    sizes.push_back(size);
  }
  return sizes;
}

absl::StatusOr<std::string> ToGraphviz(cudaGraph_t graph) {
  // CUDA only writes to a path, so give it one that leads to memory.
  const int file = memfd_create("graphlease-graphviz", MFD_CLOEXEC);
  if (file < 0) return absl::ErrnoToStatus(errno, "memfd_create failed");
  const absl::Cleanup close_file = [file] { close(file); };
  const std::string path = absl::StrCat("/proc/self/fd/", file);
  GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphDebugDotPrint, graph, path.c_str(),
                             cudaGraphDebugDotFlagsKernelNodeParams));
  std::ifstream text(path);
  return std::string(std::istreambuf_iterator<char>(text), {});
}

}  // namespace graphlease::cuda
