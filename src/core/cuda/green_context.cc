#include "src/core/cuda/green_context.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "src/base/status_macros.h"
#include "src/core/cuda/driver.h"

namespace graphlease::cuda {
namespace {

// Each costs 2 ms and 4 MiB, which driver 580 does not give back when it is
// destroyed. So each is made once, and kept.
constinit std::mutex list_mutex;
constinit std::array<GreenContext, 64> list = {};
constinit size_t made_count = 0;

// A green context has the memory of the device's primary context.
absl::Status CheckPrimary(const Context& context, CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  GL_RETURN_IF_ERROR(
      GL_DRIVER(cuDevicePrimaryCtxGetState, device, &flags, &active));
  CUcontext primary = nullptr;
  if (active != 0) {
    GL_RETURN_IF_ERROR(GL_DRIVER(cuDevicePrimaryCtxRetain, &primary, device));
    GL_RETURN_IF_ERROR(GL_DRIVER(cuDevicePrimaryCtxRelease, device));
  }
  if (primary == context.handle()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the stream belongs to a context made by cuCtxCreate(), whose memory no "
      "green context reaches");
}

}  // namespace

absl::StatusOr<GreenContext> GreenContext::Beside(const Context& context,
                                                  cudaStream_t stream) {
  const std::lock_guard lock(list_mutex);
  const auto found = std::ranges::find(list, context, &GreenContext::context_);
  if (found != list.end()) return *found;
  GreenContext made;
  made.context_ = context;
  GL_RETURN_IF_ERROR(made.Create(stream));
  return list[made_count++ % list.size()] = made;
}

absl::Status GreenContext::Create(cudaStream_t stream) {
  const CaptureModeScope relaxed;
  CUdevice device = 0;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuCtxGetDevice, &device));
  CUgreenCtx callers = nullptr;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuStreamGetGreenCtx, stream, &callers));
  CUdevResource share = {};
  if (callers != nullptr) {
    GL_RETURN_IF_ERROR(GL_DRIVER(cuGreenCtxGetDevResource, callers, &share,
                                 CU_DEV_RESOURCE_TYPE_SM));
  } else {
    GL_RETURN_IF_ERROR(CheckPrimary(context_, device));
    GL_RETURN_IF_ERROR(GL_DRIVER(cuDeviceGetDevResource, device, &share,
                                 CU_DEV_RESOURCE_TYPE_SM));
  }
  CUdevResourceDesc description = nullptr;
  GL_RETURN_IF_ERROR(
      GL_DRIVER(cuDevResourceGenerateDesc, &description, &share, 1));
  return GL_DRIVER(cuGreenCtxCreate, &handle_, description, device,
                   CU_GREEN_CTX_DEFAULT_STREAM);
}

absl::StatusOr<Stream> GreenContext::CreateStream(int priority) const {
  CUstream stream = nullptr;
  // The driver does not order the calls on one green context.
  const std::lock_guard lock(list_mutex);
  GL_RETURN_IF_ERROR(GL_DRIVER(cuGreenCtxStreamCreate, &stream, handle_,
                               CU_STREAM_NON_BLOCKING, priority));
  return Stream(context_, stream);
}

}  // namespace graphlease::cuda
