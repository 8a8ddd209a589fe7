// The core's PTX kernels, which the simulator knows by their names.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "src/core/recorder/condition_kernel.h"
#include "src/core/recorder/copy_kernel.h"
#include "tests/core/sim/kernel.h"
#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/handles.h"
#include "tests/core/sim/machine/machine.h"

namespace graphlease::sim {
namespace {

void SetCondition(internal::ConditionParameters parameters, const char* flag) {
  bool holds = std::any_of(flag, flag + parameters.flag_bytes,
                           [](char byte) { return byte != 0; });
  if (parameters.rounds != nullptr) {
    const uint64_t begun = parameters.restart != 0 ? 0 : *parameters.rounds;
    holds = holds && begun < parameters.max_rounds;
    *parameters.rounds = begun + 1;
  }
  machine().condition_values[parameters.handle] = holds;
}

void Copy(void* to, const void* from, size_t bytes) {
  if (ThreadIndex() != 0) return;
  if (!machine().memory.IsAccessible(AddressOf(to), bytes) ||
      !machine().memory.IsAccessible(AddressOf(from), bytes)) {
    return RaiseIllegalAddress();
  }
  std::memcpy(to, from, bytes);
}

const void* KernelNamed(std::string_view name) {
  if (name == internal::kCopyKernelName) {
    return reinterpret_cast<const void*>(Copy);
  }
  Require(name == internal::kConditionKernelName, cudaErrorSymbolNotFound);
  return reinterpret_cast<const void*>(SetCondition);
}

}  // namespace

extern "C" {

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* /*code*/,
                                cudaJitOption*, void**, unsigned int,
                                cudaLibraryOption*, void**, unsigned int) {
  RegisterKernel(internal::kConditionKernelName, SetCondition);
  RegisterKernel(internal::kCopyKernelName, Copy);
  return RuntimeCall(__func__, [&] { *library = NewHandle<cudaLibrary_t>(); });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel,
                                 cudaLibrary_t /*library*/, const char* name) {
  return RuntimeCall(__func__, [&] {
    *kernel = reinterpret_cast<cudaKernel_t>(&FindKernel(KernelNamed(name)));
  });
}

}  // extern "C"

}  // namespace graphlease::sim
