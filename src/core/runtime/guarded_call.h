// A CUDA call of the user's program, as the guard hands it to the core.

#ifndef GRAPHLEASE_SRC_CORE_RUNTIME_GUARDED_CALL_H_
#define GRAPHLEASE_SRC_CORE_RUNTIME_GUARDED_CALL_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "graphlease/internal/export.h"

namespace graphlease::internal {

enum class CallKind : uint8_t {
  // These queue work on `stream`.
  kLaunch,
  kCopy,  // From `other` to `memory`. Either may be unknown, and null.
  kHostFunction,
  kAllocateAsync,  // `memory` points at the result, of `bytes`.
  kFreeAsync,
  kRecordEvent,
  kStreamWaitEvent,
  kUncapturable,  // Work that no graph may hold.
  // Waits for `stream`, asks about it, or gives it a hint.
  kUseStream,
  kWaitForDevice,
  kWaitForEvent,
  kTimeEvents,  // `event` and `other`.
  kDestroyEvent,
  kDestroyStream,
  kAllocate,  // `memory` points at the result, or is null.
  kFree,      // `memory`, or null.
};

struct GuardedCall {
  const char* name;
  CallKind kind;
  // The default stream is named cudaStreamLegacy or cudaStreamPerThread.
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  const void* memory = nullptr;
  const void* other = nullptr;
  // A copy or fill that has these is of one dimension, and writes `memory`.
  size_t bytes = 0;
  int fill = 0;
};

using RealCall = absl::FunctionRef<cudaError_t()>;

// The guard's entry. Gives the call to this thread's observer, if it has one.
GRAPHLEASE_EXPORT cudaError_t GuardedInvoke(const GuardedCall& call,
                                            RealCall real);

// The driver's own function of that name, or null if there is no driver.
GRAPHLEASE_EXPORT void* GuardedDriverFunction(const char* symbol);

// Makes the call once no recording of another thread is in its way.
cudaError_t InvokeBesideRecordings(const GuardedCall& call, RealCall real);

// Stands between a body and CUDA.
class CallObserver {
 public:
  // Makes `observer`, which may be null, this thread's for as long as it lives.
  class Scope {
   public:
    explicit Scope(CallObserver* observer);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    CallObserver* const outer_;
  };

  // Throws nothing.
  virtual cudaError_t OnCall(const GuardedCall& call, RealCall real) = 0;

 protected:
  ~CallObserver() = default;
};

// Grows whenever memory may have been freed: at each free that the guard sees,
// and after each call of a body.
uint64_t MemoryEpoch();
void AdvanceMemoryEpoch();

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RUNTIME_GUARDED_CALL_H_
