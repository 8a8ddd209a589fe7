#include "tests/core/sim/simulator.h"

#include <algorithm>
#include <utility>

#include "tests/core/sim/kernel.h"
#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/capture.h"
#include "tests/core/sim/machine/handles.h"
#include "tests/core/sim/machine/machine.h"
#include "tests/core/sim/machine/queue.h"

namespace graphlease::sim {
namespace {

// For a control that works on CUDA objects. Its failure is a fault of the test.
void ControlCall(const char* name, absl::FunctionRef<void()> body) {
  const CUresult result = DriverCall(name, body);
  if (result == CUDA_SUCCESS) return;
  const MachineLock lock;
  ReportFault(std::string(name) + " failed with " +
              cudaGetErrorName(static_cast<cudaError_t>(result)));
}

template <typename Map>
size_t CountInLiveContexts(const Map& objects) {
  return std::ranges::count_if(objects, [](const auto& entry) {
    return !entry.second.context->destroyed();
  });
}

}  // namespace

void RegisterKernel(const void* function, KernelDefinition definition) {
  Kernel kernel = {std::move(definition)};
  kernel.shared_limit.fill(kDefaultSharedBytes);
  const MachineLock lock;
  machine().kernels.try_emplace(function, std::move(kernel));
}

FaultHandler SetFaultHandler(FaultHandler handler) {
  const MachineLock lock;
  return std::exchange(machine().fault_handler, std::move(handler));
}

void FinishWork() {
  const MachineLock lock;
  while (true) {
    for (const auto& stream : machine().all_streams) Advance(TailOf(stream));
    if (machine().running_callbacks == 0) return;
    AwaitChange();
  }
}

size_t PendingWork() {
  const MachineLock lock;
  size_t pending = 0;
  for (const auto& stream : machine().all_streams) {
    pending += std::ranges::count_if(stream->queue, [](const Work& work) {
      return work.program != nullptr || work.gate != nullptr;
    });
  }
  return pending;
}

Gate::Gate(cudaStream_t stream, std::chrono::nanoseconds timeout)
    : state_(std::make_shared<GateState>(
          GateState{.deadline = std::chrono::steady_clock::now() + timeout})) {
  ControlCall("Gate", [&] {
    const std::shared_ptr<Stream> held = FindStream(stream);
    RequireNotCapturing(*held);
    Enqueue(held, {.gate = state_});
  });
}

void Gate::Open() {
  const MachineLock lock;
  state_->open = true;
  machine().changed.notify_all();
}

bool Gate::AwaitWaiter() {
  const MachineLock lock;
  while (!state_->has_waiter &&
         std::chrono::steady_clock::now() < state_->deadline) {
    AwaitChange();
  }
  return state_->has_waiter;
}

bool Gate::timed_out() const {
  const MachineLock lock;
  return state_->timed_out;
}

void FailCall(std::string_view name, cudaError_t error, int64_t skip) {
  const MachineLock lock;
  machine().planned_failures.push_back({std::string(name), error, skip});
}

std::string ClearFailures() {
  const MachineLock lock;
  machine().planned_failures.clear();
  return std::exchange(machine().last_failed_call, {});
}

int64_t CallCount(std::string_view name) {
  const MachineLock lock;
  int64_t total = 0;
  for (const auto& [call, count] : machine().call_counts) {
    if (name.empty() || call == name) total += count;
  }
  return total;
}

void SetDriverError(cudaError_t error) {
  const MachineLock lock;
  machine().driver_error = error;
}

void SetMemoryLimit(size_t bytes) {
  const MachineLock lock;
  machine().memory.set_limit(bytes);
}

void SetFractionalGpu(bool fractional) {
  const MachineLock lock;
  machine().fractional = fractional;
}

CUcontext CreateContext(int device) {
  CUcontext handle = nullptr;
  ControlCall("CreateContext", [&] {
    RequireDevice(device);
    handle = ContextHandle(machine().contexts.size());
    machine().contexts.push_back(NewContext(device));
  });
  return handle;
}

void DestroyContext(CUcontext context) {
  ControlCall("DestroyContext", [&] {
    const size_t index = ContextIndex(context);
    Destroy(*machine().contexts[index]);
    if (this_thread().context == index) {
      this_thread().context = ThreadState::kNoContext;
    }
  });
}

Resources LiveResources() {
  const MachineLock lock;
  const Machine& m = machine();
  Resources live = {.streams = m.streams.size(),
                    .events = CountInLiveContexts(m.events),
                    .graphs = CountInLiveContexts(m.graphs),
                    .executables = CountInLiveContexts(m.executables),
                    .user_objects = m.live_user_objects,
                    .open_captures = m.captures.size(),
                    .reserved_bytes = m.memory.ReservedBytes(),
                    .pinned_bytes = m.memory.CommittedBytes(Backing::kPinned)};
  for (int device = 0; device < kDeviceCount; ++device) {
    live.device_bytes += m.memory.CommittedBytes(device);
  }
  return live;
}

std::ostream& operator<<(std::ostream& out, const Resources& resources) {
  return out << resources.streams << " streams, " << resources.events
             << " events, " << resources.graphs << " graphs, "
             << resources.executables << " executables, "
             << resources.user_objects << " user objects, "
             << resources.open_captures << " open captures, "
             << resources.reserved_bytes << " bytes reserved, "
             << resources.device_bytes << " on devices, "
             << resources.pinned_bytes << " pinned";
}

}  // namespace graphlease::sim
