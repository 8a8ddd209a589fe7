#include "src/core/lease/watch.h"

#include <cupti.h>
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/process_phase.h"
#include "src/core/cuda/toolkit.h"
#include "src/core/lease/enforcement.h"
#include "src/core/lease/stream_record.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {
namespace {

struct WatchedCall {
  CUpti_CallbackId id;
  bool is_launch;
  cudaStream_t (*stream_of)(const void* parameters);
};

template <typename Parameters>
cudaStream_t StreamOf(const void* erased) {
  [[maybe_unused]] const auto& parameters =
      *static_cast<const Parameters*>(erased);
  if constexpr (requires { parameters.config; }) {
    return parameters.config->hStream;
  } else if constexpr (requires { parameters.hStream; }) {
    return parameters.hStream;
  } else {
    return nullptr;
  }
}

// The call, and its twin for per-thread default streams.
#define GRAPHLEASE_WATCH(is_launch, call, twin)                           \
  {CUPTI_DRIVER_TRACE_CBID_##call, is_launch, StreamOf<call##_params>}, { \
    CUPTI_DRIVER_TRACE_CBID_##call##_##twin, is_launch,                   \
        StreamOf<call##_params>                                           \
  }

constexpr WatchedCall kWatchedWork[] = {
    GRAPHLEASE_WATCH(true, cuLaunchKernel, ptsz),
    GRAPHLEASE_WATCH(true, cuLaunchKernelEx, ptsz),
    GRAPHLEASE_WATCH(true, cuLaunchCooperativeKernel, ptsz),
    GRAPHLEASE_WATCH(false, cuMemcpyAsync, ptsz),
    GRAPHLEASE_WATCH(false, cuMemcpyHtoDAsync_v2, ptsz),
    GRAPHLEASE_WATCH(false, cuMemcpyDtoHAsync_v2, ptsz),
    GRAPHLEASE_WATCH(false, cuMemcpyDtoDAsync_v2, ptsz),
    GRAPHLEASE_WATCH(false, cuMemcpy2DAsync_v2, ptsz),
    GRAPHLEASE_WATCH(false, cuMemcpy3DAsync_v2, ptsz),
    GRAPHLEASE_WATCH(false, cuMemsetD8Async, ptsz),
    GRAPHLEASE_WATCH(false, cuMemsetD32Async, ptsz),
    GRAPHLEASE_WATCH(false, cuMemsetD2D8Async, ptsz),
    GRAPHLEASE_WATCH(false, cuMemcpy, ptds),
    GRAPHLEASE_WATCH(false, cuMemcpyHtoD_v2, ptds),
    GRAPHLEASE_WATCH(false, cuMemcpyDtoH_v2, ptds),
    GRAPHLEASE_WATCH(false, cuMemcpyDtoD_v2, ptds),
    GRAPHLEASE_WATCH(false, cuMemcpy2D_v2, ptds),
    GRAPHLEASE_WATCH(false, cuMemcpy2DUnaligned_v2, ptds),
    GRAPHLEASE_WATCH(false, cuMemcpy3D_v2, ptds),
    GRAPHLEASE_WATCH(false, cuMemsetD8_v2, ptds),
    GRAPHLEASE_WATCH(false, cuMemsetD32_v2, ptds),
    GRAPHLEASE_WATCH(false, cuMemsetD2D8_v2, ptds),
};

#undef GRAPHLEASE_WATCH

struct Cupti {
  decltype(&cuptiSubscribe) subscribe = nullptr;
  decltype(&cuptiUnsubscribe) unsubscribe = nullptr;
  decltype(&cuptiEnableCallback) enable = nullptr;
};

constinit std::mutex subscription_mutex;
constinit Cupti cupti;
constinit CUpti_SubscriberHandle subscriber = nullptr;
constinit std::atomic<int> watches = 0;

constinit thread_local bool in_callback = false;
constinit thread_local WorkObserver* observer_of_this_thread = nullptr;

void Tell(WorkObserver& observer, CUpti_CallbackId id,
          const CUpti_CallbackData& data) {
  const auto* const call =
      std::ranges::find(kWatchedWork, id, &WatchedCall::id);
  if (call == std::end(kWatchedWork)) return;
  cudaStream_t stream = call->stream_of(data.functionParams);
  if (call->is_launch) {
    observer.OnLaunch(stream, data.symbolName);
  } else {
    observer.OnTransfer(stream, data.functionName);
  }
}

void CUPTIAPI OnCall(void* /*user*/, CUpti_CallbackDomain domain,
                     CUpti_CallbackId call, const void* details) {
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API) return;
  const auto& data = *static_cast<const CUpti_CallbackData*>(details);
  if (data.callbackSite != CUPTI_API_ENTER) return;
  const bool was_in_callback = std::exchange(in_callback, true);
  if (call == CUPTI_DRIVER_TRACE_CBID_cuStreamDestroy_v2) {
    BeforeStreamDestroy(
        static_cast<const cuStreamDestroy_v2_params*>(data.functionParams)
            ->hStream);
  } else if (observer_of_this_thread != nullptr) {
    Tell(*observer_of_this_thread, call, data);
  }
  in_callback = was_in_callback;
}

template <typename Function>
bool LookUp(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

bool LookUpCupti(void* library) {
  return LookUp(library, "cuptiUnsubscribe", cupti.unsubscribe) &&
         LookUp(library, "cuptiEnableCallback", cupti.enable) &&
         LookUp(library, "cuptiSubscribe", cupti.subscribe);
}

// CUPTI is never unloaded: the driver keeps pointers into it.
absl::Status LoadCupti() {
  if (cupti.subscribe != nullptr || LookUpCupti(RTLD_DEFAULT))
    return absl::OkStatus();
  for (const char* path : {"libcupti.so." GRAPHLEASE_CUDA_MAJOR,
                           "/usr/local/cuda/extras/CUPTI/lib64/"
                           "libcupti.so." GRAPHLEASE_CUDA_MAJOR}) {
    void* const library = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
    if (library != nullptr && LookUpCupti(library)) return absl::OkStatus();
  }
  return absl::UnavailableError(
      "libcupti.so." GRAPHLEASE_CUDA_MAJOR
      " was not found; put its folder on LD_LIBRARY_PATH");
}

absl::Status Subscribe() {
  GL_RETURN_IF_ERROR(LoadCupti());
  CUpti_SubscriberHandle handle = nullptr;
  CUptiResult result = cupti.subscribe(&handle, OnCall, nullptr);
  if (result == CUPTI_SUCCESS) {
    const auto enable = [&](CUpti_CallbackId call) {
      if (result == CUPTI_SUCCESS)
        result = cupti.enable(1, handle, CUPTI_CB_DOMAIN_DRIVER_API, call);
    };
    // At the call's entry the driver holds no lock, so we may drain and free.
    enable(CUPTI_DRIVER_TRACE_CBID_cuStreamDestroy_v2);
    for (const WatchedCall& call : kWatchedWork) enable(call.id);
    if (result != CUPTI_SUCCESS) cupti.unsubscribe(handle);
  }
  if (result != CUPTI_SUCCESS) {
    return absl::UnavailableError(
        absl::StrCat("CUPTI refused with error ", result,
                     "; a profiler or sanitizer may hold it"));
  }
  subscriber = handle;
  return absl::OkStatus();
}

void UnsubscribeIfUnused();

// Stands for a watch that ended inside a callback.
class LateUnsubscription : public Retiree {
 public:
  LateUnsubscription() : Retiree(Rank::kLibraryHandles, "watch") {}
  void Close() override { StreamLock::WhenAvailable(UnsubscribeIfUnused); }
};

void UnsubscribeIfUnused() {
  if (!cuda::ProcessIsRunning()) return;
  // Unsubscribing may wait for callbacks, this thread's included.
  if (in_callback) return Retiree::Retire(new LateUnsubscription);
  const std::lock_guard lock(subscription_mutex);
  if (watches == 0 && subscriber != nullptr) {
    cupti.unsubscribe(std::exchange(subscriber, nullptr));
  }
}

}  // namespace

Watch::Watch() { ++watches; }

absl::StatusOr<std::unique_ptr<Watch>> Watch::Start() {
  GL_RETURN_IF_ERROR(StartProcess());
  // Made first, so that no subscription is left without a watch to end it.
  std::unique_ptr<Watch> watch(new Watch);
  const std::lock_guard lock(subscription_mutex);
  if (subscriber == nullptr) GL_RETURN_IF_ERROR(Subscribe());
  return watch;
}

Watch::~Watch() {
  if (--watches > 0) return;
  cuda::Insist([] {
    return NoThrow([] {
      StreamLock::WhenAvailable(UnsubscribeIfUnused);
      return absl::OkStatus();
    });
  }).IgnoreError();
}

WorkObserver::WorkObserver() { observer_of_this_thread = this; }
WorkObserver::~WorkObserver() { observer_of_this_thread = nullptr; }

}  // namespace graphlease::internal
