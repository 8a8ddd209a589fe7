// The untyped arguments of Recorder::Parallel(), If(), While() and Eager().

#ifndef GRAPHLEASE_INTERNAL_CONTROL_FLOW_H_
#define GRAPHLEASE_INTERNAL_CONTROL_FLOW_H_

#include <cuda_runtime_api.h>

#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "graphlease/bindings.h"
#include "graphlease/internal/binding.h"
#include "graphlease/internal/call.h"
#include "graphlease/internal/kernel_arguments.h"

namespace graphlease::internal {

// Refers to a callable that takes a Recorder&, or to nothing.
class Branch {
 public:
  Branch() = default;
  template <typename Callable>
  static Branch Of(Callable& callable) {
    Branch branch;
    branch.callable_ = &callable;
    branch.invoke_ = [](void* erased, Recorder& recorder) {
      return InvokeForStatus(*static_cast<Callable*>(erased), recorder);
    };
    return branch;
  }

  bool empty() const { return invoke_ == nullptr; }
  absl::Status operator()(Recorder& recorder) const {
    return empty() ? absl::OkStatus() : invoke_(callable_, recorder);
  }

 private:
  void* callable_ = nullptr;
  absl::Status (*invoke_)(void*, Recorder&) = nullptr;
};

// One integer or bool in device memory: a pointer, or the first element of a
// binding.
class DeviceFlag {
 public:
  template <std::integral T>
  // NOLINTNEXTLINE(google-explicit-constructor)
  DeviceFlag(const T* flag) : DeviceFlag(In<T>(flag, 1)) {}
  template <template <typename> class Handle, std::integral T>
  // NOLINTNEXTLINE(google-explicit-constructor)
  DeviceFlag(const BufferHandle<Handle, T>& flags)
      : binding_(BindingAccess::Of(flags.Slice(0, 1))) {}

  const Binding& binding() const { return binding_; }

 private:
  Binding binding_;
};

// What Recorder::Eager() keeps.
class Step {
 public:
  virtual ~Step() = default;

  // Gets, for each of its arguments that is a binding, its address or value
  // now.
  virtual absl::Status Run(cudaStream_t stream,
                           std::span<const Binding::Value> values) const = 0;
  bool Equals(const Step& other) const {
    return type_ == other.type_ && HasValuesOf(other);
  }

 protected:
  explicit Step(const void* type) : type_(type) {}

 private:
  // `other` is of the same type.
  virtual bool HasValuesOf(const Step& other) const = 0;

  const void* type_;
};
using StepFunction = std::shared_ptr<const Step>;

// A step's argument as a session sees it: a binding, the bytes of a number or
// a pointer, or nothing.
template <typename T>
KernelArgument StepArgument([[maybe_unused]] const T& argument) {
  if constexpr (IsBinding<T>) {
    return {.binding = &BindingAccess::Of(argument)};
  } else if constexpr (std::is_scalar_v<T> && sizeof(T) <= sizeof(void*) &&
                       !std::is_null_pointer_v<T>) {
    return {static_cast<const void*>(&argument), sizeof(T)};
  } else {
    return {};
  }
}

template <typename T>
decltype(auto) Resolve([[maybe_unused]] const T& argument,
                       [[maybe_unused]] const Binding::Value& value) {
  if constexpr (!IsBinding<T>) {
    return argument;
  } else if constexpr (requires { typename T::Pointer; }) {
    return Unpack<typename T::Pointer>(value);
  } else {
    return Unpack<typename T::Value>(value);
  }
}

template <typename Function, typename... Args>
class OwningStep final : public Step {
  static_assert(
      IsStateless<Function> || kIsFrozen<Function>,
      "a step runs again at each replay, after the body has returned: "
      "pass what it needs as arguments");
  static_assert(!((kIsHostReference<Args> || IsBindingList<Args> ||
                   (HoldsBinding<Args>() && !IsBinding<Args>)) ||
                  ...),
                "a step owns its arguments: pass values and single bindings");

 public:
  explicit OwningStep(Function step, const Args&... args)
      : Step(&type_tag_), step_(std::move(step)), args_(args...) {}

  absl::Status Run(cudaStream_t stream,
                   std::span<const Binding::Value> values) const override {
    return Invoke(stream, values, std::index_sequence_for<Args...>());
  }

 private:
  template <typename T>
  static bool Same([[maybe_unused]] const T& a, [[maybe_unused]] const T& b) {
    if constexpr (IsComparable<T>()) {
      return SameValue(a, b);
    } else {
      return true;
    }
  }

  bool HasValuesOf(const Step& erased) const override {
    const auto& other = static_cast<const OwningStep&>(erased);
    return Same(step_, other.step_) && [&]<size_t... kIndex>(
                                           std::index_sequence<kIndex...>) {
      return (Same(std::get<kIndex>(args_), std::get<kIndex>(other.args_)) &&
              ...);
    }(std::index_sequence_for<Args...>());
  }

  template <size_t... kIndex>
  absl::Status Invoke(cudaStream_t stream,
                      [[maybe_unused]] std::span<const Binding::Value> values,
                      std::index_sequence<kIndex...> /*indices*/) const {
    return InvokeForStatus(step_, stream,
                           Resolve(std::get<kIndex>(args_), values[kIndex])...);
  }

  // Writable, so that no linker folds the tags of two types into one.
  static inline char type_tag_ = 0;

  Function step_;
  std::tuple<Args...> args_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_INTERNAL_CONTROL_FLOW_H_
