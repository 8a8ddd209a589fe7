// Controls the simulated CUDA driver, which replaces the CUDA runtime at link
// time. Everything here is thread-safe.
//
// Queued work runs only when someone waits for it, polls it a third time, or
// calls FinishWork(), so a missing wait always shows. What would crash, hang or
// corrupt memory on a GPU is reported as a fault instead.

#ifndef GRAPHLEASE_TESTS_CORE_SIM_SIMULATOR_H_
#define GRAPHLEASE_TESTS_CORE_SIM_SIMULATOR_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <string_view>

namespace graphlease::sim {

inline constexpr int kDeviceCount = 2;
inline constexpr size_t kDeviceBytes = size_t{1} << 30;
inline constexpr size_t kGranuleBytes = size_t{2} << 20;

// Replaces the handler and returns the one before. An empty handler stands for
// the default, which prints the fault and aborts.
using FaultHandler = std::function<void(const std::string& fault)>;
FaultHandler SetFaultHandler(FaultHandler handler);

// Runs all work that no gate holds, and waits for the callbacks that it starts.
void FinishWork();

// The number of launches, copies and gates that are queued and not finished.
size_t PendingWork();

struct GateState;

// Holds back all later work on a stream until it is opened or destroyed. It
// gives way after `timeout`, so that a deadlock fails a test instead of hanging
// it. As on a GPU, a context's first kernel, cudaFree and a stream's 1,022nd
// queued launch block behind a gate.
class Gate {
 public:
  explicit Gate(cudaStream_t stream,
                std::chrono::nanoseconds timeout = std::chrono::seconds(20));
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { Open(); }

  void Open();
  // Returns once another thread waits for, or polls, work behind the gate.
  // False if none did before the timeout.
  bool AwaitWaiter();
  bool timed_out() const;

 private:
  std::shared_ptr<GateState> state_;
};

// Makes one later CUDA call fail with `error` and have no effect, except that
// cudaStreamEndCapture and the cuda...Destroy calls still end what they were
// given. `skip` matching calls succeed first. An empty `name` matches every
// call but those that only read or describe an error.
void FailCall(std::string_view name, cudaError_t error, int64_t skip = 0);

// Drops the failures that have not happened yet. Returns the name of the call
// that was last made to fail since the previous time, if any.
std::string ClearFailures();

// How often a call has been made; with no name, all calls together.
int64_t CallCount(std::string_view name = {});

// Whether this thread is running the simulator's own code.
bool InsideSimulator();

// Makes every call fail with `error`, as on a machine with no driver or no GPU.
// cudaSuccess brings the driver back.
void SetDriverError(cudaError_t error);

// Sets how much can be allocated on each device, at most kDeviceBytes.
void SetMemoryLimit(size_t bytes);

// Makes the devices lack memory pools and virtual memory management, as a
// fractional vGPU may. Their calls then fail.
void SetFractionalGpu(bool fractional);

// A context besides the device's primary one, which cudaDeviceReset destroys.
CUcontext CreateContext(int device);
// Destroys a context with all its streams, events, graphs and allocations.
void DestroyContext(CUcontext context);

// What has been made and not yet freed, on all devices.
struct Resources {
  size_t streams = 0;
  size_t events = 0;
  size_t graphs = 0;
  size_t executables = 0;
  size_t user_objects = 0;
  size_t open_captures = 0;
  size_t reserved_bytes = 0;
  size_t device_bytes = 0;
  size_t pinned_bytes = 0;

  friend bool operator==(const Resources&, const Resources&) = default;
};
Resources LiveResources();
std::ostream& operator<<(std::ostream& out, const Resources& resources);

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_SIMULATOR_H_
