#include "src/core/graph/patch_site.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"

namespace graphlease::internal {
namespace {

uint32_t ValueOf(const BoundWord& word, const Binding& scalar) {
  uint32_t value = 0;
  std::memcpy(&value, &scalar.value[word.offset], sizeof(value));
  return value;
}

}  // namespace

absl::Status BoundWord::Enqueue(const Binding& scalar,
                                cudaStream_t stream) const {
  return GL_DRIVER(cuMemsetD32Async,
                   reinterpret_cast<CUdeviceptr>(staged + offset),
                   ValueOf(*this, scalar), 1, stream);
}

Binding::Value ParameterValue(const Binding& binding, size_t offset) {
  if (offset == 0) return binding.value;
  Binding slice;
  slice.set_address(binding.address() + offset);
  return slice.value;
}

bool PatchSite::Changes(Bindings from, Bindings to) const {
  const auto differs = [&](const auto& bound) {
    return !SameBytes(from[bound.slot], to[bound.slot]);
  };
  if (const auto* kernel = std::get_if<BoundKernel>(&use)) {
    return std::ranges::any_of(kernel->parameters, differs);
  }
  return differs(std::get<BoundWord>(use));
}

absl::Status PatchSite::Patch(cudaGraphExec_t executable, Bindings bindings) {
  if (auto* kernel = std::get_if<BoundKernel>(&use)) {
    for (const BoundParameter& bound : kernel->parameters) {
      kernel->launch.SetParameter(
          bound.index,
          ParameterValue(bindings[bound.slot], bound.offset).data(), bound.at,
          bound.size);
    }
    return kernel->launch.Patch(executable, node, context);
  }
  const BoundWord& word = std::get<BoundWord>(use);
  const CUDA_MEMSET_NODE_PARAMS fill = {
      .dst = reinterpret_cast<CUdeviceptr>(word.staged + word.offset),
      .pitch = 0,
      .value = ValueOf(word, bindings[word.slot]),
      .elementSize = sizeof(uint32_t),
      .width = 1,
      .height = 1};
  return GL_DRIVER(cuGraphExecMemsetNodeSetParams, executable, node, &fill,
                   context);
}

}  // namespace graphlease::internal
