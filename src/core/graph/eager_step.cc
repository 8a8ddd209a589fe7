#include "src/core/graph/eager_step.h"

#include "src/base/messages.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/nvtx_range.h"
#include "src/core/graph/error_scope.h"
#include "src/core/runtime/guarded_call.h"

namespace graphlease::internal {

absl::Status EagerStep::Run(cudaStream_t stream, Bindings bindings) {
  const cuda::NvtxRange range("eager step");
  for (const BoundParameter& parameter : bound) {
    values[parameter.index] =
        ParameterValue(bindings[parameter.slot], parameter.offset);
  }
  // Its calls are made at every run, so they are not the body's.
  const CallObserver::Scope unobserved(nullptr);
  const ErrorScope scope(last_error);
  absl::Status status = NoThrow([&] { return function->Run(stream, values); });
  const cudaError_t error = scope.TakeNewError();
  if (!status.ok() || error == cudaSuccess) return status;
  return cuda::ToStatus(error, "a CUDA call in an Eager() step");
}

}  // namespace graphlease::internal
