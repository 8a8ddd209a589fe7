#include "src/core/graph/node_survey.h"

#include <dlfcn.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/pointers.h"

namespace graphlease::internal {
namespace {

// NCCL knows when it is captured, and keeps its functions' data with the graph.
bool BelongsToNccl(cudaHostFn_t function) {
  Dl_info info;
  return dladdr(reinterpret_cast<void*>(function), &info) != 0 &&
         absl::StrContains(info.dli_fname, "libnccl");
}

}  // namespace

absl::Status NodeSurvey::Add(cudaGraph_t graph) {
  GL_ASSIGN_OR_RETURN(const auto nodes, cuda::NodesOf(graph));
  for (cudaGraphNode_t node : nodes) GL_RETURN_IF_ERROR(AddNode(node));
  return absl::OkStatus();
}

absl::Status NodeSurvey::AddNode(cudaGraphNode_t node) {
  GL_ASSIGN_OR_RETURN(const cudaGraphNodeType type, cuda::TypeOf(node));
  switch (type) {
    case cudaGraphNodeTypeKernel:
    case cudaGraphNodeTypeMemset:
    case cudaGraphNodeTypeEmpty:
    case cudaGraphNodeTypeConditional:
    // Only code that knows of the capture makes these two.
    case cudaGraphNodeTypeEventRecord:
    case cudaGraphNodeTypeWaitEvent:
      return absl::OkStatus();
    case cudaGraphNodeTypeGraph: {
      cudaGraph_t child = nullptr;
      GL_RETURN_IF_ERROR(
          GL_CUDA(cudaGraphChildGraphNodeGetGraph, node, &child));
      return Add(child);
    }
    case cudaGraphNodeTypeMemcpy: {
      cudaMemcpy3DParms copy = {};
      GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphMemcpyNodeGetParams, node, &copy));
      GL_RETURN_IF_ERROR(AddCopied(copy.srcPtr.ptr));
      return AddCopied(copy.dstPtr.ptr);
    }
    case cudaGraphNodeTypeMemAlloc: {
      cudaMemAllocNodeParams allocation = {};
      GL_RETURN_IF_ERROR(
          GL_CUDA(cudaGraphMemAllocNodeGetParams, node, &allocation));
      allocated_.push_back(allocation.dptr);
      allocated_bytes_.push_back(allocation.bytesize);
      return absl::OkStatus();
    }
    case cudaGraphNodeTypeMemFree: {
      void* address = nullptr;
      GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphMemFreeNodeGetParams, node,
                                 static_cast<void*>(&address)));
      freed_.push_back(address);
      return absl::OkStatus();
    }
    case cudaGraphNodeTypeHost: {
      cudaHostNodeParams host = {};
      GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphHostNodeGetParams, node, &host));
      if (!BelongsToNccl(host.fn)) {
        objection_ =
            "the body queues a host function with cudaLaunchHostFunc(), which "
            "may use up its argument. Queue it in an Eager() step";
      }
      return absl::OkStatus();
    }
    default:
      objection_ = absl::StrCat(
          "the body waits for or signals a value outside the graph (a node of "
          "type ",
          type, "). Do that in an Eager() step");
      return absl::OkStatus();
  }
}

std::optional<uint64_t> NodeSurvey::PlaceInAllocations(uint64_t address) const {
  uint64_t before = 0;
  for (size_t i = 0; i < allocated_.size(); ++i) {
    const uint64_t offset = address - reinterpret_cast<uint64_t>(allocated_[i]);
    if (offset <= allocated_bytes_[i]) return before + offset;
    before += allocated_bytes_[i] + 1;
  }
  return std::nullopt;
}

absl::Status NodeSurvey::AddCopied(const void* address) {
  const auto word = reinterpret_cast<uint64_t>(address);
  // The end of a copy that is a CUDA array, or the graph's own memory.
  if (address == nullptr || PlaceInAllocations(word)) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(const bool pageable, cuda::IsPageable(address));
  if (pageable) {
    return absl::FailedPreconditionError(
        "the body copies from or to pageable host memory, which a replay would "
        "touch after Run() has returned. Use pinned memory, a Scalar, or an "
        "Eager() step");
  }
  const uint64_t id = cuda::AllocationAt(word).id;
  const auto place = std::ranges::lower_bound(copied_, id, {}, &Buffer::id);
  if (id != 0 && (place == copied_.end() || place->id != id))
    copied_.insert(place, {word, id});
  return absl::OkStatus();
}

std::optional<std::string> NodeSurvey::WhyOnlyOnce() const {
  if (std::ranges::is_permutation(allocated_, freed_)) return objection_;
  return "memory from cudaMallocAsync() outlives the body, so each call needs "
         "its own. Allocate it outside, and pass it as a binding";
}

bool NodeSurvey::CopiesFreedMemory() const {
  return std::ranges::any_of(copied_, [](const Buffer& buffer) {
    return cuda::AllocationAt(buffer.address).id != buffer.id;
  });
}

}  // namespace graphlease::internal
