#include "src/core/lease/watch.h"

#include <cupti.h>
#include <dlfcn.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/process_phase.h"
#include "src/core/lease/enforcement.h"
#include "src/core/lease/stream_record.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {
namespace {

constexpr CUpti_CallbackId kWatchedCalls[] = {
    // At the call's entry the driver holds no lock, so we may drain and free.
    CUPTI_DRIVER_TRACE_CBID_cuStreamDestroy_v2,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz,
};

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
constinit thread_local LaunchObserver* observer_of_this_thread = nullptr;

std::optional<cudaStream_t> LaunchStream(CUpti_CallbackId call,
                                         const void* parameters) {
  switch (call) {
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz:
      return static_cast<const cuLaunchKernel_params*>(parameters)->hStream;
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz:
      return static_cast<const cuLaunchKernelEx_params*>(parameters)
          ->config->hStream;
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz:
      return static_cast<const cuLaunchCooperativeKernel_params*>(parameters)
          ->hStream;
    default:
      return std::nullopt;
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
  } else if (const auto stream = LaunchStream(call, data.functionParams);
             stream.has_value() && observer_of_this_thread != nullptr) {
    observer_of_this_thread->OnLaunch(*stream, data.symbolName);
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
  for (const char* path :
       {"libcupti.so.13",
        "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so.13"}) {
    void* const library = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
    if (library != nullptr && LookUpCupti(library)) return absl::OkStatus();
  }
  return absl::UnavailableError(
      "libcupti.so.13 was not found; put its folder on LD_LIBRARY_PATH");
}

absl::Status Subscribe() {
  GL_RETURN_IF_ERROR(LoadCupti());
  CUpti_SubscriberHandle handle = nullptr;
  CUptiResult result = cupti.subscribe(&handle, OnCall, nullptr);
  if (result == CUPTI_SUCCESS) {
    for (const CUpti_CallbackId call : kWatchedCalls) {
      if (result != CUPTI_SUCCESS) break;
      result = cupti.enable(1, handle, CUPTI_CB_DOMAIN_DRIVER_API, call);
    }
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

LaunchObserver::LaunchObserver() { observer_of_this_thread = this; }
LaunchObserver::~LaunchObserver() { observer_of_this_thread = nullptr; }

}  // namespace graphlease::internal
