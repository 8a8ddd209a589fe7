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

void AddEventNode(cudaGraphNodeType type, cudaEvent_t event,
                  cudaStream_t stream) {
  FindEvent(event);
  const std::shared_ptr<Stream> on = FindStream(stream);
  Require(on->capture != nullptr, cudaErrorIllegalState);
  Submit(on, [&]() -> Action { return MarkAction{type, event}; });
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

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream,
                                     unsigned int flags) {
  if (flags == cudaEventRecordDefault) return cudaEventRecord(event, stream);
  return RuntimeCall(__func__, [&] {
    AddEventNode(cudaGraphNodeTypeEventRecord, event, stream);
  });
}

// No time passes here.
cudaError_t cudaEventElapsedTime(float* time, cudaEvent_t start,
                                 cudaEvent_t end) {
  return RuntimeCall(__func__, [&] {
    for (cudaEvent_t handle : {start, end}) {
      Event& event = WaitableEvent(handle);
      Require(event.position.stream != nullptr, cudaErrorInvalidResourceHandle);
      Poll(event.position, event.polls);
    }
    *time = 0;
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
    if (flags == cudaEventWaitExternal)
      return AddEventNode(cudaGraphNodeTypeWaitEvent, event, stream);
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
