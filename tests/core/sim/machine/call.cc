#include "tests/core/sim/machine/call.h"

#include <pthread.h>

#include <cstdlib>
#include <string>

#include "tests/core/sim/machine/machine.h"

namespace graphlease::sim {
namespace {

struct CallFailure {
  cudaError_t error;
};

// As in CUDA, exit handlers registered after the first call run before the
// driver is unloaded, and those registered earlier run after.
void Start() {
  machine().phase = Machine::Phase::kRunning;
  std::atexit([] {
    const MachineLock lock;
    if (machine().phase == Machine::Phase::kRunning) {
      machine().phase = Machine::Phase::kUnloaded;
    }
  });
  pthread_atfork([] { machine().mutex.lock(); },
                 [] { machine().mutex.unlock(); },
                 [] {
                   machine().phase = Machine::Phase::kForked;
                   machine().mutex.unlock();
                 });
}

void RequireDriver() {
  if (this_thread().runs_callback) {
    FailWithFault("was called from a host function or a user object");
  }
  Require(machine().driver_error == cudaSuccess, machine().driver_error);
  switch (machine().phase) {
    case Machine::Phase::kNotStarted:
      return Start();
    case Machine::Phase::kRunning:
      return;
    case Machine::Phase::kUnloaded:
      ReportFault(std::string(this_thread().call) +
                  " was called after the driver was unloaded at exit");
      Fail(cudaErrorCudartUnloading);
    case Machine::Phase::kForked:
      FailWithFault("was called in a child forked after CUDA had started");
  }
}

cudaError_t TakePlannedFailure(std::string_view name) {
  cudaError_t error = cudaSuccess;
  for (PlannedFailure& plan : machine().planned_failures) {
    if ((plan.name.empty() || plan.name == name) && plan.skip-- == 0) {
      error = plan.error;
      machine().last_failed_call = name;
    }
  }
  std::erase_if(machine().planned_failures,
                [](const PlannedFailure& plan) { return plan.skip < 0; });
  return error;
}

cudaError_t Call(const char* name, absl::FunctionRef<void()> body,
                 absl::FunctionRef<void()> on_planned_failure) {
  const MachineLock lock;
  this_thread().call = name;
  ++machine().call_counts[name];
  try {
    RequireDriver();
    const cudaError_t planned = TakePlannedFailure(name);
    (planned == cudaSuccess ? body : on_planned_failure)();
    return planned;
  } catch (const CallFailure& failure) {
    return failure.error;
  }
}

}  // namespace

cudaError_t RuntimeCall(const char* name, absl::FunctionRef<void()> body) {
  return RuntimeCall(name, body, [] {});
}

cudaError_t RuntimeCall(const char* name, absl::FunctionRef<void()> body,
                        absl::FunctionRef<void()> on_planned_failure) {
  const cudaError_t error = Call(name, body, on_planned_failure);
  if (error != cudaSuccess && error != cudaErrorNotReady) {
    this_thread().last_error = error;
  }
  return error;
}

CUresult DriverCall(const char* name, absl::FunctionRef<void()> body) {
  // The two APIs give the same number to every error that is simulated.
  return static_cast<CUresult>(Call(name, body, [] {}));
}

void Fail(cudaError_t error) { throw CallFailure{error}; }

void FailWithFault(std::string_view what) {
  ReportFault(std::string(this_thread().call) + " " + std::string(what));
  Fail(cudaErrorInvalidResourceHandle);
}

}  // namespace graphlease::sim
