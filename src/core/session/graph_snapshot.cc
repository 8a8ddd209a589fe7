// Reads a snapshot. graph_difference.cc compares two.

#include "src/core/session/graph_snapshot.h"

#include <cuda.h>
#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <unordered_map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"
#include "src/core/recorder/condition_kernel.h"

namespace graphlease::internal {
namespace {

using Bytes = std::vector<std::byte>;
using Node = GraphSnapshot::Node;

Bytes BytesAt(const void* data, size_t size) {
  const auto* first = static_cast<const std::byte*>(data);
  return {first, first + size};
}

template <typename... Values>
std::vector<Bytes> BytesOf(const Values&... values) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): pointers are values here.
  return {BytesAt(static_cast<const void*>(&values), sizeof(values))...};
}

// The parameters of a launch that passed them packed in one buffer.
Bytes PackedParameters(void* const* extra) {
  const void* data = nullptr;
  size_t size = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) data = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
      size = *static_cast<size_t*>(extra[1]);
  }
  return BytesAt(data, data == nullptr ? 0 : size);
}

absl::StatusOr<Node> ReadCopy(cudaGraphNode_t handle) {
  cudaMemcpy3DParms copy = {};
  GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphMemcpyNodeGetParams, handle, &copy));
  const auto [width, height, depth] = copy.extent;
  const bool is_flat = height <= 1 && depth <= 1;
  return Node{
      .name = {"a copy"},
      .parameters = BytesOf(copy.dstPtr.ptr, copy.srcPtr.ptr, copy.extent,
                            copy.dstPos, copy.srcPos, copy.dstArray,
                            copy.srcArray, is_flat ? 0 : copy.dstPtr.pitch,
                            is_flat ? 0 : copy.srcPtr.pitch),
      .source = reinterpret_cast<uint64_t>(copy.srcPtr.ptr),
      .source_bytes = is_flat ? width : copy.srcPtr.pitch * height * depth};
}

class SnapshotReader {
 public:
  explicit SnapshotReader(const Recording& recording) : recording_(recording) {}

  absl::StatusOr<GraphSnapshot> Read() &&;

 private:
  struct Kernel {
    std::vector<size_t> parameter_sizes;
    const char* symbol = nullptr;
  };

  absl::Status AddGraph(cudaGraph_t graph);
  absl::StatusOr<Node> ReadNode(cudaGraphNode_t handle);
  absl::StatusOr<Node> ReadKernel(cudaGraphNode_t handle,
                                  const PatchSite* site);
  absl::StatusOr<const Kernel*> Describe(CUfunction function,
                                         size_t parameter_count = SIZE_MAX);
  void RenumberGraphMemory();

  const Recording& recording_;
  std::unordered_map<cudaGraphNode_t, const PatchSite*> sites_;
  std::unordered_map<CUfunction, Kernel> kernels_;
  GraphSnapshot snapshot_;
};

absl::StatusOr<GraphSnapshot> SnapshotReader::Read() && {
  for (const Segment& segment : recording_.segments) {
    for (const PatchSite& site : segment.sites)
      sites_[site.recorded_node] = &site;
    for (const KnownLaunch& launch : segment.launches) {
      GL_RETURN_IF_ERROR(
          Describe(launch.function, launch.parameter_count).status());
    }
    for (cudaGraph_t graph : segment.graphs())
      GL_RETURN_IF_ERROR(AddGraph(graph));
    if (!segment.step.has_value()) continue;
    Node& step = snapshot_.nodes.emplace_back(Node{{"an Eager() step"}});
    for (const uint64_t& argument : segment.step->plain)
      step.parameters.push_back(BytesAt(&argument, sizeof(argument)));
    for (const BoundParameter& bound : segment.step->bound) {
      const std::array<size_t, 2> use = {static_cast<size_t>(bound.slot),
                                         bound.offset};
      step.parameters.push_back(BytesAt(use.data(), sizeof(use)));
    }
    step.step = segment.step->function;
  }
  for (const void* handle : recording_.surroundings.handles()) {
    snapshot_.nodes.push_back(
        {{"the body's own streams and events"}, BytesOf(handle)});
  }
  if (recording_.survey.allocates()) RenumberGraphMemory();
  return std::move(snapshot_);
}

absl::Status SnapshotReader::AddGraph(cudaGraph_t graph) {
  GL_ASSIGN_OR_RETURN(const auto handles, cuda::NodesOf(graph));
  for (cudaGraphNode_t handle : handles) {
    GL_ASSIGN_OR_RETURN(Node node, ReadNode(handle));
    snapshot_.nodes.push_back(std::move(node));
  }
  GL_ASSIGN_OR_RETURN(const auto edges, cuda::TopologyOf(graph, handles));
  snapshot_.edges.insert(snapshot_.edges.end(), edges.begin(), edges.end());
  return absl::OkStatus();
}

absl::StatusOr<Node> SnapshotReader::ReadNode(cudaGraphNode_t handle) {
  GL_ASSIGN_OR_RETURN(const cudaGraphNodeType type, cuda::TypeOf(handle));
  const auto site = sites_.find(handle);
  if (type == cudaGraphNodeTypeKernel)
    return ReadKernel(handle, site == sites_.end() ? nullptr : site->second);
  if (site != sites_.end()) return Node{{"the staging of a scalar"}};
  if (type == cudaGraphNodeTypeMemcpy) return ReadCopy(handle);
  if (type == cudaGraphNodeTypeMemset) {
    cudaMemsetParams fill = {};
    GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphMemsetNodeGetParams, handle, &fill));
    return Node{{"a memset"},
                BytesOf(fill.dst, fill.value, fill.width, fill.height,
                        fill.elementSize, fill.height <= 1 ? 0 : fill.pitch)};
  }
  if (type == cudaGraphNodeTypeEventRecord ||
      type == cudaGraphNodeTypeWaitEvent) {
    cudaEvent_t event = nullptr;
    GL_RETURN_IF_ERROR(
        type == cudaGraphNodeTypeWaitEvent
            ? GL_CUDA(cudaGraphEventWaitNodeGetEvent, handle, &event)
            : GL_CUDA(cudaGraphEventRecordNodeGetEvent, handle, &event));
    return Node{{"an event"}, BytesOf(event, type)};
  }
  if (type == cudaGraphNodeTypeGraph) {
    cudaGraph_t child = nullptr;
    GL_RETURN_IF_ERROR(
        GL_CUDA(cudaGraphChildGraphNodeGetGraph, handle, &child));
    GL_RETURN_IF_ERROR(AddGraph(child));
  }
  return Node{{"another node"}, BytesOf(type)};
}

absl::StatusOr<const SnapshotReader::Kernel*> SnapshotReader::Describe(
    CUfunction function, size_t parameter_count) {
  Kernel& kernel = kernels_[function];
  if (kernel.symbol == nullptr) {
    GL_RETURN_IF_ERROR(GL_DRIVER(cuFuncGetName, &kernel.symbol, function));
    GL_ASSIGN_OR_RETURN(kernel.parameter_sizes,
                        cuda::ParameterSizesOf(function, parameter_count));
  }
  return &kernel;
}

absl::StatusOr<Node> SnapshotReader::ReadKernel(cudaGraphNode_t handle,
                                                const PatchSite* site) {
  CUDA_KERNEL_NODE_PARAMS launch = {};
  GL_RETURN_IF_ERROR(GL_DRIVER(cuGraphKernelNodeGetParams, handle, &launch));
  GL_ASSIGN_OR_RETURN(const Kernel* const kernel, Describe(launch.func));
  GL_ASSIGN_OR_RETURN(const auto cluster, cuda::ClusterOf(handle));
  Node node = {
      .name = {.kernel = launch.func},
      .launch_shape = {launch.gridDimX, launch.gridDimY, launch.gridDimZ,
                       launch.blockDimX, launch.blockDimY, launch.blockDimZ,
                       launch.sharedMemBytes, cluster[0], cluster[1],
                       cluster[2]},
      .is_opaque = absl::StrContains(kernel->symbol, "ncclDevKernel")};
  if (launch.kernelParams == nullptr) {
    node.parameters.push_back(PackedParameters(launch.extra));
    return node;
  }
  for (const size_t size : kernel->parameter_sizes) {
    node.parameters.push_back(
        BytesAt(launch.kernelParams[node.parameters.size()], size));
  }
  // Each recording has condition handles of its own.
  if (std::strcmp(kernel->symbol, kConditionKernelName) == 0) {
    std::fill_n(node.parameters[0].begin(), sizeof(cudaGraphConditionalHandle),
                std::byte{});
  }
  if (site == nullptr) return node;
  for (const BoundParameter& bound :
       std::get<BoundKernel>(site->use).parameters) {
    Bytes& parameter = node.parameters.at(bound.index);
    std::fill_n(&parameter.at(bound.at),
                bound.size > 0 ? bound.size : parameter.size(), std::byte{});
    // Stands for whatever that binding holds.
    const std::array<size_t, 2> use = {static_cast<size_t>(bound.slot),
                                       bound.offset};
    const Bytes stand_in = BytesAt(use.data(), sizeof(use));
    parameter.resize((parameter.size() + 7) / 8 * 8);
    parameter.insert(parameter.end(), stand_in.begin(), stand_in.end());
  }
  return node;
}

// Each recording gets other addresses from cudaMallocAsync().
void SnapshotReader::RenumberGraphMemory() {
  constexpr uint64_t kNoAddress = uint64_t{0xa110c} << 44;
  for (Node& node : snapshot_.nodes) {
    for (Bytes& parameter : node.parameters) {
      uint64_t word = 0;
      for (size_t at = 0; at + sizeof(word) <= parameter.size();
           at += sizeof(word)) {
        std::memcpy(&word, &parameter[at], sizeof(word));
        const auto place = recording_.survey.PlaceInAllocations(word);
        if (!place.has_value()) continue;
        word = kNoAddress + *place;
        std::memcpy(&parameter[at], &word, sizeof(word));
      }
    }
  }
}

}  // namespace

std::string KernelName(const char* symbol) {
  if (symbol == nullptr) return "a kernel";
  const std::unique_ptr<char, decltype(&std::free)> plain(
      symbol[0] == '_' ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr)
                       : nullptr,
      std::free);
  return absl::StrCat("kernel '", plain != nullptr ? plain.get() : symbol, "'");
}

std::string GraphSnapshot::Name::ToString() const {
  if (kernel == nullptr) return std::string(kind);
  const char* symbol = nullptr;
  cuda::driver().cuFuncGetName_fn(&symbol, kernel);
  return KernelName(symbol);
}

absl::StatusOr<GraphSnapshot> GraphSnapshot::Of(const Recording& recording) {
  return SnapshotReader(recording).Read();
}

}  // namespace graphlease::internal
