#include "plugin/hardware.h"

#include <cuda_runtime_api.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"
#include "src/kernels/launch/cards.h"

namespace graphlease::plugin {

absl::StatusOr<Hardware> HardwareOf(Device& device, const Options& options) {
  Hardware hardware = {
      {.allow_cudnn = options.enable_cudnn,
       .max_conditional_scratch_bytes = options.gpu_mem_limit.bytes / 2},
      options.gpu_mem_limit.bytes / 2};
  kernels::Card& card = hardware.kernels.card;
  const std::string& name = options.card.text;
  if (!name.empty()) {
    GL_ASSIGN_OR_RETURN(card, kernels::CardNamed(name));
  }
  if (device.info().plan_only) return hardware;

  GL_ASSIGN_OR_RETURN(const auto heap, device.heap());
  const cuda::ContextScope scope(heap->context());
  GL_RETURN_IF_ERROR(scope.status());
  const cuda::CaptureModeScope relaxed;
  GL_ASSIGN_OR_RETURN(const auto traits, heap->context().QueryDevice());
  GL_ASSIGN_OR_RETURN(const kernels::Card present, kernels::CardOf(traits));
  if (name.empty()) card = present;
  if (!kernels::CanImitate(present, card)) {
    return absl::InvalidArgumentError(
        absl::StrCat("option 'card' is '", name, "', whose kernels the ",
                     device.info().name, " cannot run: leave the option out"));
  }
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaMemGetInfo, &free_bytes, &total_bytes));
  hardware.max_constant_bytes =
      std::min(hardware.max_constant_bytes, free_bytes / 2);
  hardware.kernels.max_conditional_scratch_bytes = hardware.max_constant_bytes;
  return hardware;
}

}  // namespace graphlease::plugin
