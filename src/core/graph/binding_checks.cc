#include "src/core/graph/binding_checks.h"

#include <cuda_runtime_api.h>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/pointers.h"

namespace graphlease::internal {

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
    if (binding.offset == 0) continue;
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

absl::Status WhyOutOfReach(const Binding& buffer) {
  GL_RETURN_IF_ERROR(CheckNotPageable(buffer));
  return absl::FailedPreconditionError(absl::StrCat(
      "binding ", buffer.slot,
      " is not within one allocation that kernels reach at that address, so a "
      "graph cannot stage it"));
}

absl::Status CheckNotPageable(const Binding& binding) {
  if (!HasMemory(binding)) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(const bool pageable, cuda::IsPageable(binding.address()));
  if (!pageable) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("binding ", binding.slot,
                   " is pageable host memory, which a graph cannot stage. Pass "
                   "device or pinned memory"));
}

}  // namespace graphlease::internal
