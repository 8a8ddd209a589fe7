// Events, which outlive the streams that they were recorded on.

#include <cuda_runtime_api.h>

#include <memory>

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/capture.h"
#include "tests/core/sim/machine/handles.h"
#include "tests/core/sim/machine/queue.h"

namespace graphlease::sim {
namespace {

Event& WaitableEvent(cudaEvent_t handle) {
  Event& event = FindEvent(handle);
  RequireNotCaptured(event);
  RequireUnsafeCallAllowed();
  return event;
}

}  // namespace

extern "C" {

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event,
                                     unsigned int /*flags*/) {
  return RuntimeCall(__func__, [&] {
    const Event created = {.context = CurrentContext()};
    *event = NewHandle<cudaEvent_t>();
    machine().events[*event] = created;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return DestroyCall(__func__, [&] {
    FindEvent(event);
    machine().events.erase(event);
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return RuntimeCall(__func__, [&] {
    const std::shared_ptr<Stream> on = FindStream(stream);
    Event& recorded = FindEvent(event);
    Require(recorded.context == on->context, cudaErrorInvalidResourceHandle);
    RequireUsable(*on);
    recorded = {.context = on->context};
    if (on->capture == nullptr) {
      recorded.position = Enqueue(on, {});
    } else {
      recorded.capture_id = on->capture->id;
      recorded.frontier = on->frontier;
    }
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return RuntimeCall(__func__, [&] {
    Event& polled = WaitableEvent(event);
    Poll(polled.position, polled.polls);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return RuntimeCall(__func__, [&] { WaitFor(WaitableEvent(event).position); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                unsigned int flags) {
  return RuntimeCall(__func__, [&] {
    if (flags != cudaEventWaitDefault) {
      FailWithFault("was given a flag that is not simulated");
    }
    const std::shared_ptr<Stream> waiter = FindStream(stream);
    const Event& awaited = FindEvent(event);
    RequireUsable(*waiter);
    if (waiter->capture != nullptr || awaited.capture_id.has_value()) {
      JoinCapture(*waiter, awaited);
    } else {
      Enqueue(waiter, {.after = {awaited.position}});
    }
  });
}

}  // extern "C"
}  // namespace graphlease::sim
