#include "src/core/graph/copied_buffers.h"

#include <algorithm>
#include <optional>

#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/pointers.h"

namespace graphlease::internal {

absl::Status CopiedBuffers::AddThoseOf(cudaGraph_t graph) {
  GL_ASSIGN_OR_RETURN(const auto nodes, cuda::NodesOf(graph));
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
    GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphNodeGetType, node, &type));
    if (type == cudaGraphNodeTypeGraph) {
      cudaGraph_t child = nullptr;
      GL_RETURN_IF_ERROR(
          GL_CUDA(cudaGraphChildGraphNodeGetGraph, node, &child));
      GL_RETURN_IF_ERROR(AddThoseOf(child));
    }
    if (type != cudaGraphNodeTypeMemcpy) continue;
    cudaMemcpy3DParms copy = {};
    GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphMemcpyNodeGetParams, node, &copy));
    GL_RETURN_IF_ERROR(Add(copy.srcPtr.ptr));
    GL_RETURN_IF_ERROR(Add(copy.dstPtr.ptr));
  }
  return absl::OkStatus();
}

absl::Status CopiedBuffers::Add(const void* address) {
  // The end of a copy that is a CUDA array.
  if (address == nullptr) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(const bool pageable, cuda::IsPageable(address));
  if (pageable) {
    return absl::FailedPreconditionError(
        "the body copies from or to pageable host memory, which a replay would "
        "touch after Run() has returned. Use pinned memory, a Scalar, or an "
        "Eager() step");
  }
  const auto word = reinterpret_cast<uint64_t>(address);
  const std::optional<uint64_t> id = cuda::AllocationId(word);
  if (!id.has_value()) return absl::OkStatus();
  const auto place = std::ranges::lower_bound(buffers_, *id, {}, &Buffer::id);
  if (place == buffers_.end() || place->id != *id) {
    buffers_.insert(place, {word, *id});
  }
  return absl::OkStatus();
}

bool CopiedBuffers::AnyWasFreed() const {
  return std::ranges::any_of(buffers_, [](const Buffer& buffer) {
    return cuda::AllocationId(buffer.address) != buffer.id;
  });
}

}  // namespace graphlease::internal
