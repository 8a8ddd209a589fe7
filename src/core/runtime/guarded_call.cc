#include "src/core/runtime/guarded_call.h"

#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <utility>

#include "src/core/cuda/driver.h"
#include "src/core/cuda/process_phase.h"
#include "src/core/runtime/handle_fate.h"
#include "src/core/runtime/recording_gate.h"

namespace graphlease::internal {
namespace {

// A launch that goes ahead joins the recording, which then runs only once. It
// may come from a thread that the body is waiting for.
constexpr std::chrono::milliseconds kLaunchPatience{250};

constinit thread_local CallObserver* observer_of_this_thread = nullptr;
constinit std::atomic<uint64_t> memory_epoch = 0;

Target DeviceOfThisThread() {
  CUdevice device = 0;
  const bool known = cuda::DriverIsLoaded() &&
                     cuda::driver().cuCtxGetDevice_fn(&device) == CUDA_SUCCESS;
  return known ? WholeDevice(device) : kAnyDevice;
}

Target FirstTargetOf(const GuardedCall& call) {
  if (call.kind == CallKind::kWaitForDevice) return DeviceOfThisThread();
  return TargetOf(call.kind == CallKind::kTimeEvents ? call.other
                                                     : call.stream);
}

}  // namespace

cudaError_t GuardedInvoke(const GuardedCall& call, RealCall real) {
  if (!cuda::ProcessIsRunning()) return real();
  if (call.kind == CallKind::kDestroyEvent) NoteDestroyed(call.event);
  if (call.kind == CallKind::kDestroyStream) NoteDestroyed(call.stream);
  if (call.kind == CallKind::kTimeEvents) {
    NoteTimed(call.event);
    NoteTimed(call.other);
  }
  CallObserver* const observer = observer_of_this_thread;
  const cudaError_t error = observer != nullptr
                                ? observer->OnCall(call, real)
                                : InvokeBesideRecordings(call, real);
  if (call.kind == CallKind::kFree || call.kind == CallKind::kFreeAsync)
    AdvanceMemoryEpoch();
  return error;
}

void* GuardedDriverFunction(const char* symbol) {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NODELETE);
  return driver == nullptr ? nullptr : dlsym(driver, symbol);
}

cudaError_t InvokeBesideRecordings(const GuardedCall& call, RealCall real) {
  const bool can_join =
      call.kind == CallKind::kLaunch && call.stream != cudaStreamLegacy;
  const CallPass first(FirstTargetOf(call),
                       can_join ? kLaunchPatience : kPatience);
  const CallPass second(TargetOf(call.event), kPatience);
  return real();
}

CallObserver::Scope::Scope(CallObserver* observer)
    : outer_(std::exchange(observer_of_this_thread, observer)) {}

CallObserver::Scope::~Scope() { observer_of_this_thread = outer_; }

uint64_t MemoryEpoch() { return memory_epoch.load(std::memory_order_acquire); }

void AdvanceMemoryEpoch() { ++memory_epoch; }

}  // namespace graphlease::internal
