#include "src/session/binding_checks.h"

#include <cuda_runtime_api.h>

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/cuda/capture.h"
#include "src/cuda/driver.h"
#include "src/cuda/errors.h"

namespace graphlease::internal {
namespace {

bool HasMemory(const Binding& binding) {
  return binding.kind != BindingKind::kScalar && binding.bytes > 0;
}

bool Overlap(const Binding& a, const Binding& b) {
  const auto a_begin = reinterpret_cast<uintptr_t>(a.address());
  const auto b_begin = reinterpret_cast<uintptr_t>(b.address());
  return HasMemory(a) && HasMemory(b) && a_begin < b_begin + b.bytes &&
         b_begin < a_begin + a.bytes;
}

absl::StatusOr<bool> IsPageable(const void* address) {
  // The end of a copy that is a CUDA array.
  if (address == nullptr) return false;
  cudaPointerAttributes memory = {};
  GL_RETURN_IF_ERROR(GL_CUDA(cudaPointerGetAttributes, &memory, address));
  return memory.type == cudaMemoryTypeUnregistered;
}

absl::Status CheckNoPageableCopy(cudaGraph_t graph) {
  GL_ASSIGN_OR_RETURN(const auto nodes, cuda::NodesOf(graph));
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
    GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphNodeGetType, node, &type));
    if (type != cudaGraphNodeTypeMemcpy) continue;
    cudaMemcpy3DParms copy = {};
    GL_RETURN_IF_ERROR(GL_CUDA(cudaGraphMemcpyNodeGetParams, node, &copy));
    for (const void* end : {copy.srcPtr.ptr, copy.dstPtr.ptr}) {
      GL_ASSIGN_OR_RETURN(const bool pageable, IsPageable(end));
      if (!pageable) continue;
      return absl::FailedPreconditionError(
          "the body copies from or to pageable host memory, which a replay "
          "would touch after Run() has returned. Use pinned memory, a Scalar, "
          "or an Eager() step");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Normalize(std::span<Binding> bindings) {
  int slot = 0;
  for (Binding& binding : bindings) {
    binding.slot = slot++;
    if (binding.bytes == Binding::kInvalidSize) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the size of binding ", binding.slot,
          " overflows: its count is negative or too large, or its slice is out "
          "of range"));
    }
    if (HasMemory(binding) && binding.address() == nullptr) {
      return absl::InvalidArgumentError(absl::StrCat("binding ", binding.slot,
                                                     " is null but has ",
                                                     binding.bytes, " bytes"));
    }
    binding.value = ParameterValue(binding, binding.offset);
    binding.offset = 0;
  }
  return absl::OkStatus();
}

absl::Status CheckOnDevice(const Binding& binding, int device) {
  if (cuda::driver().device_count == 1 || !HasMemory(binding)) {
    return absl::OkStatus();
  }
  cudaPointerAttributes memory = {};
  GL_RETURN_IF_ERROR(
      GL_CUDA(cudaPointerGetAttributes, &memory, binding.address()));
  if (memory.type != cudaMemoryTypeDevice || memory.device == device) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "binding ", binding.slot, " is memory of device ", memory.device,
      ", but the stream belongs to device ", device, ". Copy it over first"));
}

absl::Status CheckNotPageable(const Binding& binding) {
  if (!HasMemory(binding)) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(const bool pageable, IsPageable(binding.address()));
  if (!pageable) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("binding ", binding.slot,
                   " is pageable host memory, which a graph cannot stage. Pass "
                   "device or pinned memory"));
}

absl::Status CheckNoPageableCopy(const Recording& recording) {
  for (const Segment& segment : recording.segments) {
    if (segment.is_known()) continue;
    for (cudaGraph_t graph : segment.graphs()) {
      GL_RETURN_IF_ERROR(CheckNoPageableCopy(graph));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNoOverlap(Bindings bindings, int staged_slot) {
  const Binding& staged = bindings[staged_slot];
  for (const Binding& other : bindings) {
    const bool only_read =
        staged.kind == BindingKind::kIn && other.kind == BindingKind::kIn;
    if (&other == &staged || only_read || !Overlap(staged, other)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "binding ", staged.slot, " is staged and overlaps binding ", other.slot,
        ". Pass the memory once, as an InOut"));
  }
  return absl::OkStatus();
}

}  // namespace graphlease::internal
