// One call of a body with its arguments, behind an interface that the compiled
// core can use.

#ifndef GRAPHLEASE_INTERNAL_CALL_H_
#define GRAPHLEASE_INTERNAL_CALL_H_

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/frozen.h"
#include "graphlease/internal/arguments.h"
#include "graphlease/internal/binding.h"

namespace graphlease {
class Recorder;
}  // namespace graphlease

namespace graphlease::internal {

template <typename T>
inline constexpr bool kIsFrozen = false;
template <typename T>
inline constexpr bool kIsFrozen<Frozen<T>> = true;

// A callable that holds nothing which could change unseen.
template <typename T>
concept IsStateless =
    std::is_empty_v<T> || std::is_function_v<std::remove_pointer_t<T>>;

// Calls something that returns absl::Status or nothing.
template <typename Callable, typename... Args>
absl::Status InvokeForStatus(Callable&& callable, Args&&... args) {
  if constexpr (std::is_void_v<std::invoke_result_t<Callable, Args...>>) {
    std::invoke(std::forward<Callable>(callable), std::forward<Args>(args)...);
    return absl::OkStatus();
  } else {
    return std::invoke(std::forward<Callable>(callable),
                       std::forward<Args>(args)...);
  }
}

// Tells bodies apart, along with the types of their arguments.
struct BodyId {
  const void* type = nullptr;
  const void* function = nullptr;

  friend bool operator==(const BodyId&, const BodyId&) = default;
};

// The last error of the caller's CUDA runtime, which may be a second copy.
struct LastError {
  cudaError_t (*peek)();
  cudaError_t (*take)();
};

using SavedArguments = std::shared_ptr<const void>;

class Call {
 public:
  BodyId body() const { return body_; }
  LastError last_error() const { return last_error_; }

  virtual SavedArguments Save() const = 0;
  // `saved` must come from a call with the same body().
  virtual bool Matches(const SavedArguments& saved) const = 0;
  // Appends the bindings in slot order.
  virtual void CollectBindings(std::vector<Binding>& bindings) const = 0;
  virtual absl::Status Invoke(Recorder& recorder) const = 0;

 protected:
  Call(BodyId body, LastError last_error)
      : body_(body), last_error_(last_error) {}
  ~Call() = default;

 private:
  BodyId body_;
  LastError last_error_;
};

// Refers to the caller's body and arguments, so a replay copies nothing.
template <typename Body, typename... Args>
class BodyCall : public Call {
 public:
  explicit BodyCall(const Body& body, const Args&... args)
      : Call({&type_tag_, FunctionOf(body)},
             {cudaPeekAtLastError, cudaGetLastError}),
        callable_(body),
        args_(args...) {}

  SavedArguments Save() const override {
    if constexpr ((IsComparable<Args>() && ...)) {
      return std::make_shared<const Values>(args_);
    } else {
      return nullptr;
    }
  }

  bool Matches(const SavedArguments& saved) const override {
    if constexpr ((IsComparable<Args>() && ...)) {
      return Matches(*static_cast<const Values*>(saved.get()),
                     std::index_sequence_for<Args...>());
    } else {
      return false;
    }
  }

  void CollectBindings(std::vector<Binding>& bindings) const override {
    const auto append = [&](const Binding& b) { bindings.push_back(b); };
    std::apply([&](const auto&... a) { (ForEachBinding(a, append), ...); },
               args_);
  }

  absl::Status Invoke(Recorder& recorder) const override {
    return Invoke(recorder, std::index_sequence_for<Args...>());
  }

 private:
  using Values = std::tuple<Args...>;
  // Bindings are copied so that they can be given their slots.
  template <typename T>
  using Passed =
      std::conditional_t<IsBinding<T> || IsBindingList<T>, T, const T&>;

  static const void* FunctionOf([[maybe_unused]] const Body& body) {
    if constexpr (std::is_pointer_v<Body>) {
      return reinterpret_cast<const void*>(body);
    } else {
      return nullptr;
    }
  }

  template <size_t... kIndex>
  bool Matches([[maybe_unused]] const Values& saved,
               std::index_sequence<kIndex...> /*indices*/) const {
    return (SameArgument(std::get<kIndex>(saved), std::get<kIndex>(args_)) &&
            ...);
  }

  template <size_t... kIndex>
  absl::Status Invoke(Recorder& recorder,
                      std::index_sequence<kIndex...> /*indices*/) const {
    if constexpr (std::is_pointer_v<Body>) {
      if (callable_ == nullptr) {
        return absl::InvalidArgumentError("the body is a null function");
      }
    }
    [[maybe_unused]] std::tuple<Passed<Args>...> passed(args_);
    int slot = 0;
    [[maybe_unused]] const auto assign_slot = [&slot](Binding& binding) {
      binding.slot = slot++;
      binding.offset = 0;
    };
    (ForEachBinding(std::get<kIndex>(passed), assign_slot), ...);
    return InvokeForStatus(callable_, recorder,
                           std::as_const(std::get<kIndex>(passed))...);
  }

  // Writable, so that no linker folds the tags of two types into one.
  static inline char type_tag_ = 0;

  const Body& callable_;
  std::tuple<const Args&...> args_;
};

// A call that may be recorded, so all that it depends on must be comparable.
template <typename Body, typename... Args>
class TrackedCall : public BodyCall<Body, Args...> {
  static_assert(IsStateless<Body> || kIsFrozen<Body>,
                "a replay cannot see a body's captures change: pass them as "
                "arguments, or wrap the body in graphlease::Frozen(...)");
  static_assert(
      (IsComparable<Args>() && ...),
      "an argument cannot be compared by value: pass a copyable value "
      "that is trivially copyable or has operator==");

 public:
  using BodyCall<Body, Args...>::BodyCall;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_INTERNAL_CALL_H_
