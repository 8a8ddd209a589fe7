#include "src/core/session/graph_snapshot.h"

#include <cuda.h>
#include <cxxabi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <unordered_map>
#include <variant>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/pointers.h"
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

absl::StatusOr<Node> ReadKernel(cudaGraphNode_t handle) {
  CUDA_KERNEL_NODE_PARAMS kernel = {};
  GL_RETURN_IF_ERROR(GL_DRIVER(cuGraphKernelNodeGetParams, handle, &kernel));
  const char* symbol = nullptr;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuFuncGetName, &symbol, kernel.func));
  Node node = {
      KernelName(symbol),
      {kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ, kernel.blockDimX,
       kernel.blockDimY, kernel.blockDimZ, kernel.sharedMemBytes}};
  if (kernel.kernelParams == nullptr) {
    node.parameters.push_back(PackedParameters(kernel.extra));
    return node;
  }
  // The driver tells the number of parameters only by failing past the last.
  for (size_t index = 0;; ++index) {
    size_t offset = 0;
    size_t size = 0;
    const CUresult result = cuda::driver().cuFuncGetParamInfo_fn(
        kernel.func, index, &offset, &size);
    if (result == CUDA_ERROR_INVALID_VALUE) break;
    GL_RETURN_IF_ERROR(cuda::Check(result, "cuFuncGetParamInfo"));
    node.parameters.push_back(BytesAt(kernel.kernelParams[index], size));
  }
  // Each recording has condition handles of its own.
  if (std::strcmp(symbol, kConditionKernelName) == 0) {
    std::fill_n(node.parameters[0].begin(), sizeof(cudaGraphConditionalHandle),
                std::byte{});
  }
  return node;
}

absl::StatusOr<Node> ReadNode(cudaGraphNode_t handle, const PatchSite* site) {
  cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphNodeGetType, handle, &type));
  if (type == cudaGraphNodeTypeKernel) {
    GL_ASSIGN_OR_RETURN(Node node, ReadKernel(handle));
    if (site == nullptr) return node;
    for (const BoundParameter& bound :
         std::get<BoundKernel>(site->use).parameters) {
      // Stands for whatever that binding holds.
      node.parameters.at(bound.index) = BytesOf(std::array<size_t, 2>{
          static_cast<size_t>(bound.slot), bound.offset})[0];
    }
    return node;
  }
  if (site != nullptr) return Node{"the staging of a scalar"};
  if (type == cudaGraphNodeTypeMemcpy) {
    cudaMemcpy3DParms copy = {};
    GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphMemcpyNodeGetParams, handle, &copy));
    return Node{"a copy",
                {},
                BytesOf(copy.dstPtr.ptr, copy.srcPtr.ptr, copy.extent.width,
                        copy.extent.height, copy.extent.depth)};
  }
  if (type == cudaGraphNodeTypeMemset) {
    cudaMemsetParams fill = {};
    GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphMemsetNodeGetParams, handle, &fill));
    return Node{
        "a memset", {}, BytesOf(fill.dst, fill.value, fill.width, fill.height)};
  }
  return Node{absl::StrCat("a node of type ", type)};
}

uint64_t WordAt(const Bytes& bytes, size_t at, size_t size) {
  uint64_t word = 0;
  std::memcpy(&word, &bytes[at], std::min(size, bytes.size() - at));
  return word;
}

// cuBLAS gives kernels the addresses of scalars on the stack, which they never
// follow. The stack that `held` pointed into may be gone.
bool AreHostAddresses(uint64_t held, uint64_t fresh) {
  // CUDA reserves ranges below this, which two small ints would point into.
  constexpr uint64_t kLowest = uint64_t{1} << 40;
  const auto page_bytes = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  unsigned char resident = 0;
  return held >= kLowest && fresh >= kLowest && !cuda::AllocationId(held) &&
         !cuda::AllocationId(fresh) &&
         mincore(reinterpret_cast<void*>(fresh - fresh % page_bytes), 1,
                 &resident) == 0;
}

// Where a parameter first differs in more than padding, in words.
std::optional<std::string> ChangeOf(const Bytes& held, const Bytes& fresh,
                                    const Bytes* again) {
  constexpr size_t kAddress = 8;
  // Leftovers are mostly addresses, which vary in few of their bytes.
  constexpr size_t kWord = 4;
  if (held.size() != fresh.size()) return "its size";
  const bool may_be_padded = again != nullptr && held.size() > kAddress &&
                             held.size() == again->size();
  for (size_t at = 0; at < held.size(); at += kWord) {
    const uint64_t before = WordAt(held, at, kWord);
    const uint64_t now = WordAt(fresh, at, kWord);
    if (before == now) continue;
    if (may_be_padded && now != WordAt(*again, at, kWord)) continue;
    const size_t start = at - at % kAddress;
    const uint64_t old_address = WordAt(held, start, kAddress);
    const uint64_t new_address = WordAt(fresh, start, kAddress);
    if (AreHostAddresses(old_address, new_address)) continue;
    return absl::StrCat("0x", absl::Hex(new_address), " for 0x",
                        absl::Hex(old_address), " at byte ", start);
  }
  return std::nullopt;
}

const Bytes* ParameterOf(const GraphSnapshot* snapshot, size_t node,
                         size_t index) {
  if (snapshot == nullptr || node >= snapshot->nodes.size()) return nullptr;
  const std::vector<Bytes>& parameters = snapshot->nodes[node].parameters;
  return index < parameters.size() ? &parameters[index] : nullptr;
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

absl::StatusOr<GraphSnapshot> GraphSnapshot::Of(const Recording& recording) {
  GraphSnapshot snapshot;
  for (const Segment& segment : recording.segments) {
    std::unordered_map<cudaGraphNode_t, const PatchSite*> site_of;
    for (const PatchSite& site : segment.sites) site_of[site.node] = &site;
    for (cudaGraph_t graph : segment.graphs()) {
      GL_ASSIGN_OR_RETURN(const auto handles, cuda::NodesOf(graph));
      for (cudaGraphNode_t handle : handles) {
        GL_ASSIGN_OR_RETURN(snapshot.nodes.emplace_back(),
                            ReadNode(handle, site_of[handle]));
      }
    }
  }
  return snapshot;
}

std::optional<std::string> GraphSnapshot::Difference(
    const GraphSnapshot& fresh, const GraphSnapshot* again) const {
  for (size_t i = 0; i < std::min(nodes.size(), fresh.nodes.size()); ++i) {
    const Node& held = nodes[i];
    const Node& now = fresh.nodes[i];
    if (held.name != now.name ||
        held.parameters.size() != now.parameters.size()) {
      return absl::StrCat(now.name, " where the graph has ", held.name);
    }
    if (held.launch_shape != now.launch_shape) {
      return absl::StrCat("another launch shape for ", held.name);
    }
    for (size_t p = 0; p < held.parameters.size(); ++p) {
      const std::optional<std::string> change = ChangeOf(
          held.parameters[p], now.parameters[p], ParameterOf(again, i, p));
      if (!change.has_value()) continue;
      return absl::StrCat("another value for parameter ", p, " of ", held.name,
                          " (", *change, ")");
    }
  }
  if (nodes.size() == fresh.nodes.size()) return std::nullopt;
  return absl::StrCat(fresh.nodes.size(), " nodes where the graph has ",
                      nodes.size());
}

}  // namespace graphlease::internal
