#include "src/session/lane.h"

#include <utility>

#include "src/base/status_macros.h"
#include "src/session/kernel_launch.h"
#include "src/session/patch_site.h"

namespace graphlease::internal {

absl::Status Lane::Launch(cudaKernel_t kernel, const LaunchShape& shape,
                          std::span<const KernelArgument> arguments) {
  BoundKernel bound = {KernelLaunch(kernel, shape), {}};
  for (const KernelArgument& argument : arguments) {
    if (argument.binding == nullptr) {
      bound.launch.AddParameter(argument.data, argument.size);
    } else {
      GL_RETURN_IF_ERROR(
          run_.AddParameter(*argument.binding, argument.size, bound));
    }
  }
  GL_RETURN_IF_ERROR(bound.launch.Launch(stream_, run_.record().device));
  if (bound.parameters.empty()) return absl::OkStatus();
  return run_.NoteSite(stream_, std::move(bound));
}

absl::StatusOr<void*> Lane::Workspace(size_t bytes) {
  if (bytes > workspace_.size()) {
    GL_ASSIGN_OR_RETURN(std::byte* const memory, run_.Scratch(bytes, 1));
    workspace_ = {memory, bytes};
  }
  return workspace_.data();
}

}  // namespace graphlease::internal
