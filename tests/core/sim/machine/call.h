// The frame around every simulated CUDA call: locking, counting, planned
// failures and the last error. Inside it a failed check throws, which keeps
// each call as short as its rules. No exception leaves the frame.

#ifndef GRAPHLEASE_TESTS_CORE_SIM_MACHINE_CALL_H_
#define GRAPHLEASE_TESTS_CORE_SIM_MACHINE_CALL_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <string_view>

#include "absl/functional/function_ref.h"

namespace graphlease::sim {

// These take the mutex. `on_planned_failure` replaces `body` when a test has
// asked for the call to fail.
cudaError_t RuntimeCall(const char* name, absl::FunctionRef<void()> body);
cudaError_t RuntimeCall(const char* name, absl::FunctionRef<void()> body,
                        absl::FunctionRef<void()> on_planned_failure);
// A call that destroys its object even when it is made to fail.
inline cudaError_t DestroyCall(const char* name,
                               absl::FunctionRef<void()> body) {
  return RuntimeCall(name, body, body);
}
CUresult DriverCall(const char* name, absl::FunctionRef<void()> body);

// Ends the current call with `error`.
[[noreturn]] void Fail(cudaError_t error);

// Ends the current call, and reports that real CUDA would not have survived it.
// `what` follows the name of the call.
[[noreturn]] void FailWithFault(std::string_view what);

inline void Require(bool condition, cudaError_t error = cudaErrorInvalidValue) {
  if (!condition) Fail(error);
}

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_MACHINE_CALL_H_
