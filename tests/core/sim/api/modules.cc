// What nvcc's output calls as a library loads and unloads. Its kernels cannot
// run here, so they take no arguments and only count their launches.

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <set>

#include "tests/core/sim/kernel.h"
#include "tests/core/sim/machine/machine.h"

namespace graphlease::sim {
namespace {

std::atomic<int64_t> compiled_kernel_runs = 0;

// By the address of their code. It outlives all libraries.
std::set<const void*>& LoadedModules() {
  static auto* const modules = new std::set<const void*>;
  return *modules;
}

void RunCompiledKernel(const void* module) {
  if (ThreadIndex() != 0) return;
  if (!LoadedModules().contains(module)) {
    ReportFault("ran a kernel of a library that was unloaded");
  }
  ++compiled_kernel_runs;
}

}  // namespace

int64_t CompiledKernelRuns() { return compiled_kernel_runs; }

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

void* __cudaRegisterFatBinary(void* module) {
  const MachineLock lock;
  LoadedModules().insert(module);
  return module;
}

void __cudaRegisterFatBinaryEnd(void* /*module*/) {}

void __cudaUnregisterFatBinary(void* module) {
  const MachineLock lock;
  LoadedModules().erase(module);
}

void __cudaRegisterFunction(void* module, const void* function,
                            char* /*device_function*/, const char* name) {
  const auto run = [module](void* const* /*arguments*/) {
    RunCompiledKernel(module);
  };
  const MachineLock lock;
  // A library that was unloaded may have had another kernel at this address.
  Kernel& kernel = machine().kernels[function];
  kernel.definition = {name, {}, run};
  kernel.shared_limit.fill(kDefaultSharedBytes);
}

void __cudaRegisterVar() {}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
}  // namespace graphlease::sim
