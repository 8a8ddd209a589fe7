// Kernels for the simulator: host functions, called once for each thread of a
// launch, one thread after another.
//
//   void AddOne(int* x) { ++x[sim::ThreadIndex()]; }
//   sim::RegisterKernel("AddOne", AddOne);

#ifndef GRAPHLEASE_TESTS_CORE_SIM_KERNEL_H_
#define GRAPHLEASE_TESTS_CORE_SIM_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace graphlease::sim {

// Inside a kernel: this thread's place in the whole grid, and the grid's size.
size_t ThreadIndex();
size_t ThreadCount();

// Inside a kernel: kills the context, as an illegal address does.
void RaiseIllegalAddress();

// How often kernels compiled by nvcc have run. They do nothing else here.
int64_t CompiledKernelRuns();

struct KernelDefinition {
  struct Parameter {
    size_t bytes;
    bool is_pointer;
  };

  std::string name;
  std::vector<Parameter> parameters;
  std::function<void(void* const* arguments)> run;
};

void RegisterKernel(const void* function, KernelDefinition definition);

// Lets `kernel` be launched. Each pointer that it is given must be null or
// point into memory that its device can reach.
template <typename... Parameters>
void RegisterKernel(std::string name, void (*kernel)(Parameters...)) {
  const auto run = [kernel](void* const* arguments) {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      kernel(*static_cast<const Parameters*>(arguments[kIndex])...);
    }(std::index_sequence_for<Parameters...>());
  };
  RegisterKernel(reinterpret_cast<const void*>(kernel),
                 {std::move(name),
                  {{sizeof(Parameters), std::is_pointer_v<Parameters>}...},
                  run});
}

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_KERNEL_H_
