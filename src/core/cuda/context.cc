#include "src/core/cuda/context.h"

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/process_phase.h"

namespace graphlease::cuda {
namespace {

CUresult GetCurrent(CUcontext& context) {
  return Insist([&] { return driver().cuCtxGetCurrent_fn(&context); });
}

CUresult SetCurrent(CUcontext context) {
  return Insist([&] { return driver().cuCtxSetCurrent_fn(context); });
}

bool ExchangeCaptureMode(cudaStreamCaptureMode& mode) {
  return Insist([&] {
           return GL_CUDA(cudaThreadExchangeStreamCaptureMode, &mode);
         })
      .ok();
}

}  // namespace

absl::StatusOr<Context> Context::Identify(CUcontext handle) {
  Context context;
  context.handle_ = handle;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuCtxGetId, handle, &context.id_));
  return context;
}

absl::StatusOr<Context> Context::Of(cudaStream_t stream) {
  if (stream == cudaStreamLegacy) return Start(std::nullopt);
  CUcontext handle = nullptr;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuStreamGetCtx, stream, &handle));
  return Identify(handle);
}

absl::StatusOr<Context> Context::Start(std::optional<int> device) {
  CUcontext previous = nullptr;
  GL_RETURN_IF_ERROR(Check(GetCurrent(previous), "cuCtxGetCurrent"));
  if (!device.has_value()) {
    if (previous != nullptr) {
      if (absl::StatusOr<Context> current = Identify(previous); current.ok()) {
        return current;
      }
    }
    GL_RETURN_IF_ERROR(GL_CUDA(cudaGetDevice, &device.emplace()));
  }
  if (*device < 0 || *device >= driver().device_count) {
    return absl::InvalidArgumentError(absl::StrCat(
        "there is no device ", *device, "; CUDA sees ", driver().device_count));
  }
  const CaptureModeScope relaxed;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaSetDevice, *device));
  CUcontext started = nullptr;
  const CUresult result = GetCurrent(started);
  SetCurrent(previous);
  GL_RETURN_IF_ERROR(Check(result, "cuCtxGetCurrent"));
  return Identify(started);
}

CUresult Context::Probe() const {
  if (handle_ == nullptr || !MayCallCuda())
    return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  decltype(id_) id = 0;
  const CUresult result =
      Insist([&] { return driver().cuCtxGetId_fn(handle_, &id); });
  if (result == CUDA_ERROR_INVALID_CONTEXT ||
      (result == CUDA_SUCCESS && id != id_)) {
    return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  }
  return result;
}

bool Context::alive() const { return Probe() == CUDA_SUCCESS; }

bool Context::is_current() const {
  decltype(id_) id = 0;
  return handle_ != nullptr && MayCallCuda() &&
         driver().cuCtxGetId_fn(nullptr, &id) == CUDA_SUCCESS && id == id_;
}

bool Context::exists() const {
  return Probe() != CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

absl::Status Context::CheckAlive() const {
  const CUresult result = Probe();
  if (result != CUDA_ERROR_CONTEXT_IS_DESTROYED)
    return Check(result, "earlier GPU work");
  return absl::AbortedError(
      "the CUDA context is gone, as after cudaDeviceReset(); release the "
      "lease, then make a new stream and lease that");
}

absl::StatusOr<internal::DeviceTraits> Context::QueryDevice() const {
  const ContextScope scope(*this);
  GL_RETURN_IF_ERROR(scope.status());
  internal::DeviceTraits traits;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuCtxGetDevice, &traits.ordinal));
  const auto query = [&](cudaDeviceAttr attribute, int& value) {
    return GL_CUDA(cudaDeviceGetAttribute, &value, attribute, traits.ordinal);
  };
  int major = 0;
  int minor = 0;
  int shared_bytes = 0;
  GL_RETURN_IF_ERROR(query(cudaDevAttrComputeCapabilityMajor, major));
  GL_RETURN_IF_ERROR(query(cudaDevAttrComputeCapabilityMinor, minor));
  GL_RETURN_IF_ERROR(
      query(cudaDevAttrMultiProcessorCount, traits.multiprocessors));
  GL_RETURN_IF_ERROR(
      query(cudaDevAttrMaxSharedMemoryPerBlockOptin, shared_bytes));
  int shares = 0;
  GL_RETURN_IF_ERROR(query(cudaDevAttrConcurrentManagedAccess, shares));
  traits.shares_managed_memory = shares != 0;
  traits.architecture = major * 10 + minor;
  traits.max_shared_bytes_per_block = shared_bytes;
  return traits;
}

ContextScope::ContextScope(const Context& context) {
  status_ = Check(GetCurrent(previous_), "cuCtxGetCurrent");
  if (!status_.ok() || previous_ == context.handle()) return;
  status_ = Check(SetCurrent(context.handle()), "cuCtxSetCurrent");
  switched_ = status_.ok();
}

ContextScope::~ContextScope() {
  if (switched_) SetCurrent(previous_);
}

CaptureModeScope::CaptureModeScope(cudaStreamCaptureMode mode)
    : other_(mode), exchanged_(ExchangeCaptureMode(other_)) {}

CaptureModeScope::~CaptureModeScope() {
  if (exchanged_) ExchangeCaptureMode(other_);
}

TeardownScope::TeardownScope(const Context& context) {
  if (!context.alive()) return;
  context_.emplace(context);
  mode_.emplace();
}

}  // namespace graphlease::cuda
