// CUPTI's callbacks, of which a process has one subscriber.

#include "tests/core/sim/api/cupti.h"

#include <cupti.h>

#include <bitset>
#include <mutex>
#include <string>

#include "tests/core/sim/machine/machine.h"

namespace graphlease::sim {
namespace {

struct Subscriber {
  CUpti_CallbackFunc callback = nullptr;
  void* user_data = nullptr;
  std::bitset<CUPTI_DRIVER_TRACE_CBID_SIZE> enabled;
};

constinit std::mutex subscriber_mutex;
constinit Subscriber subscriber;

void Announce(CUpti_CallbackId call, const void* parameters,
              const char* symbol) {
  std::unique_lock lock(subscriber_mutex);
  const Subscriber listening = subscriber;
  lock.unlock();
  if (!listening.enabled[call]) return;
  CUpti_CallbackData data = {};
  data.callbackSite = CUPTI_API_ENTER;
  data.functionParams = parameters;
  data.symbolName = symbol;
  listening.callback(listening.user_data, CUPTI_CB_DOMAIN_DRIVER_API, call,
                     &data);
}

std::string SymbolOf(const void* function) {
  const MachineLock lock;
  for (const auto& [host_function, kernel] : machine().kernels) {
    if (function == host_function || function == &kernel)
      return kernel.definition.name;
  }
  return "";
}

}  // namespace

void AnnounceStreamDestroy(cudaStream_t stream) {
  const cuStreamDestroy_v2_params parameters = {stream};
  Announce(CUPTI_DRIVER_TRACE_CBID_cuStreamDestroy_v2, &parameters, nullptr);
}

void AnnounceLaunch(cudaStream_t stream, const void* function) {
  cuLaunchKernel_params parameters = {};
  parameters.hStream = stream;
  Announce(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &parameters,
           SymbolOf(function).c_str());
}

extern "C" {

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle,
                           CUpti_CallbackFunc callback, void* user_data) {
  const std::lock_guard lock(subscriber_mutex);
  if (subscriber.callback != nullptr)
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  subscriber = {callback, user_data};
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&subscriber);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*handle*/) {
  const std::lock_guard lock(subscriber_mutex);
  if (subscriber.callback == nullptr) return CUPTI_ERROR_INVALID_PARAMETER;
  subscriber = {};
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable,
                                CUpti_SubscriberHandle /*handle*/,
                                CUpti_CallbackDomain domain,
                                CUpti_CallbackId call) {
  const std::lock_guard lock(subscriber_mutex);
  if (subscriber.callback == nullptr || domain != CUPTI_CB_DOMAIN_DRIVER_API) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  subscriber.enabled[call] = enable != 0;
  return CUPTI_SUCCESS;
}

}  // extern "C"

}  // namespace graphlease::sim
