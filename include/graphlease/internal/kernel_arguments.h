// Converts the arguments of Recorder::Launch() to a kernel's parameters.

#ifndef GRAPHLEASE_INTERNAL_KERNEL_ARGUMENTS_H_
#define GRAPHLEASE_INTERNAL_KERNEL_ARGUMENTS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>
#include <type_traits>

#include "graphlease/internal/binding.h"
#include "graphlease/parameter_struct.h"

namespace graphlease::internal {

// Either `size` bytes at `data`, or a binding that supplies them.
struct KernelArgument {
  const void* data = nullptr;
  size_t size = 0;
  const Binding* binding = nullptr;
  std::span<const BoundField> fields = {};
};

template <typename Parameter, typename Argument>
class KernelParameter {
 public:
  // An assignment's conversions, as in a <<<...>>> launch.
  explicit KernelParameter(const Argument& argument)
      : value_(Convert(argument)) {}

  KernelArgument Get() const { return {&value_, sizeof(Parameter), nullptr}; }

 private:
  static Parameter Convert(const Argument& argument) { return argument; }

  Parameter value_;
};

template <typename Parameter, IsBinding Handle>
class KernelParameter<Parameter, Handle> {
 public:
  explicit KernelParameter(const Handle& handle)
      : binding_(&BindingAccess::Of(handle)) {
    CheckReceives<Parameter, Handle>();
  }

  KernelArgument Get() const { return {nullptr, sizeof(Parameter), binding_}; }

 private:
  const Binding* binding_;
};

template <typename Parameter, typename T>
class KernelParameter<Parameter, ParameterStruct<T>> {
  static_assert(std::is_same_v<Parameter, T>,
                "the kernel's parameter must have the struct's type");

 public:
  explicit KernelParameter(const ParameterStruct<T>& value) : value_(value) {}

  KernelArgument Get() const {
    return {&*value_, sizeof(T), nullptr, value_.fields()};
  }

 private:
  const ParameterStruct<T>& value_;
};

// What a kernel whose signature is unknown gets for an argument.
template <typename Argument>
struct ParameterFor {
  static_assert(std::is_trivially_copyable_v<Argument>,
                "a kernel's argument must be trivially copyable");
  using Type = Argument;
};
template <template <typename> class Handle, typename T>
  requires IsBinding<Handle<T>>
struct ParameterFor<Handle<T>> {
  using Type = std::conditional_t<requires { typename Handle<T>::Pointer; },
                                  const void*, T>;
};
template <typename T>
struct ParameterFor<ParameterStruct<T>> {
  using Type = T;
};

// One of the two handles is set.
struct KernelHandle {
  cudaKernel_t kernel = nullptr;
  cudaFunction_t function = nullptr;
  // Whether the compiler has checked the arguments against the parameters.
  bool is_typed = true;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_INTERNAL_KERNEL_ARGUMENTS_H_
