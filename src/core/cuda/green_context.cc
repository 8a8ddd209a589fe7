#include "src/core/cuda/green_context.h"

#include <mutex>
#include <utility>

#include "src/base/status_macros.h"
#include "src/core/cuda/driver.h"

namespace graphlease::cuda {
namespace {

// Each costs 2 ms and 4 MiB, so sessions share them.
constinit std::mutex list_mutex;
constinit GreenContext* list = nullptr;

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

absl::StatusOr<std::shared_ptr<const GreenContext>> GreenContext::Beside(
    const Context& context, cudaStream_t stream) {
  // Declared first, because its destructor takes the mutex.
  const auto made = std::make_shared<GreenContext>(context);
  const std::lock_guard lock(list_mutex);
  for (const GreenContext* each = list; each != nullptr; each = each->next_) {
    if (each->context_ != context) continue;
    if (auto shared = each->self_.lock()) return shared;
  }
  GL_RETURN_IF_ERROR(made->Create(stream));
  made->self_ = made;
  made->next_ = std::exchange(list, made.get());
  return made;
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

GreenContext::~GreenContext() {
  if (handle_ == nullptr) return;
  {
    const std::lock_guard lock(list_mutex);
    GreenContext** link = &list;
    while (*link != nullptr && *link != this) link = &(*link)->next_;
    if (*link == this) *link = next_;
  }
  const TeardownScope scope(context_);
  if (scope.usable()) driver().cuGreenCtxDestroy_fn(handle_);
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
