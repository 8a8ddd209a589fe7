// Converts the arguments of Recorder::Launch() to a kernel's parameters.

#ifndef GRAPHLEASE_INTERNAL_KERNEL_ARGUMENTS_H_
#define GRAPHLEASE_INTERNAL_KERNEL_ARGUMENTS_H_

#include <cstddef>
#include <type_traits>

#include "graphlease/internal/binding.h"

namespace graphlease::internal {

// Either `size` bytes at `data`, or a binding that supplies them.
struct KernelArgument {
  const void* data = nullptr;
  size_t size = 0;
  const Binding* binding = nullptr;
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
    if constexpr (requires { typename Handle::Pointer; }) {
      static_assert(
          std::is_pointer_v<Parameter> &&
              std::is_convertible_v<typename Handle::Pointer, Parameter>,
          "the kernel's parameter must be a pointer to the binding's element "
          "type, and to const for an In");
    } else {
      static_assert(std::is_same_v<typename Handle::Value, Parameter>,
                    "the kernel's parameter must have the Scalar's type");
    }
  }

  KernelArgument Get() const { return {nullptr, sizeof(Parameter), binding_}; }

 private:
  const Binding* binding_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_INTERNAL_KERNEL_ARGUMENTS_H_
