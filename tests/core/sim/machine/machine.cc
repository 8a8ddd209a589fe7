#include "tests/core/sim/machine/machine.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

namespace graphlease::sim {
namespace {

constinit thread_local int locks_of_this_thread = 0;

}  // namespace

bool InsideSimulator() { return locks_of_this_thread > 0; }

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

ThreadState& this_thread() {
  static std::atomic<uint64_t> last_id = 0;
  thread_local ThreadState state = {.id = ++last_id};
  return state;
}

MachineLock::MachineLock() {
  ++locks_of_this_thread;
  machine().mutex.lock();
}

MachineLock::~MachineLock() {
  const std::vector<std::string> faults =
      std::exchange(machine().unreported_faults, {});
  const FaultHandler handler =
      faults.empty() ? nullptr : machine().fault_handler;
  machine().mutex.unlock();
  for (const std::string& fault : faults) {
    if (!handler) {
      std::fprintf(stderr, "simulated driver: %s\n", fault.c_str());
      std::abort();
    }
    handler(fault);
  }
  --locks_of_this_thread;
}

void ReportFault(std::string fault) {
  machine().unreported_faults.push_back(std::move(fault));
}

void AwaitChange() {
  // Bounded, so that the caller notices a gate's timeout.
  machine().changed.wait_for(machine().mutex, std::chrono::milliseconds(20));
}

std::shared_ptr<bool> StartCallback(cudaHostFn_t function, void* data) {
  auto returned = std::make_shared<bool>(false);
  ++machine().running_callbacks;
  std::thread([function, data, returned] {
    this_thread().runs_callback = true;
    function(data);
    const MachineLock lock;
    *returned = true;
    --machine().running_callbacks;
    machine().changed.notify_all();
  }).detach();
  return returned;
}

}  // namespace graphlease::sim
