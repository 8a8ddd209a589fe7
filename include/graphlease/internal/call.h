// One call of a body with its arguments, behind an interface that the compiled
// core can use.

#ifndef GRAPHLEASE_INTERNAL_CALL_H_
#define GRAPHLEASE_INTERNAL_CALL_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstring>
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
#include "graphlease/internal/pointer_arguments.h"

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
    std::is_empty_v<T> || std::is_function_v<std::remove_pointer_t<T>> ||
    std::is_member_function_pointer_v<T>;

struct FrozenAccess {
  template <typename Body>
  static const auto& Thaw(const Body& body) {
    if constexpr (kIsFrozen<Body>) {
      return body.callable_;
    } else {
      return body;
    }
  }

  // Equal for two bodies of one type only if they are the same callable.
  template <typename Body>
  static auto IdentityOf([[maybe_unused]] const Body& body) {
    using Callable = std::remove_cvref_t<decltype(Thaw(body))>;
    if constexpr (!kIsFrozen<Body> || IsStateless<Callable>) {
      return 0;
    } else if constexpr (IsPlainCallable<Callable>) {
      Callable copy = body.callable_;
#if __has_builtin(__builtin_clear_padding)
      if constexpr (std::is_trivially_copyable_v<Callable>)
        __builtin_clear_padding(&copy);
#endif
      std::array<unsigned char, sizeof(Callable)> bytes;
      std::memcpy(bytes.data(), static_cast<const void*>(&copy), bytes.size());
      return bytes;
    } else {
      return body.id_;
    }
  }
};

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
  // The bytes of a pointer to a function, or to a member function.
  std::array<const void*, 2> function = {};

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

  // Whether the caller vouches for the host memory that the body reads.
  virtual bool is_frozen() const = 0;

  virtual SavedArguments Save() const = 0;
  // For these two, `saved` must come from a call with the same body(). The
  // first gives the index of an argument, or kNoChange.
  static constexpr int kNoChange = -1;
  virtual int FirstChange(const SavedArguments& saved) const = 0;
  virtual bool HasSameCallable(const SavedArguments& saved) const = 0;

  virtual void CollectPointers(
      std::vector<PointerArgument>& pointers) const = 0;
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

  bool is_frozen() const override { return kIsFrozen<Body>; }

  SavedArguments Save() const override {
    if constexpr ((IsComparable<Args>() && ...)) {
      return std::make_shared<const Saved>(FrozenAccess::IdentityOf(callable_),
                                           args_);
    } else {
      return nullptr;
    }
  }

  int FirstChange(const SavedArguments& saved) const override {
    if constexpr ((IsComparable<Args>() && ...)) {
      return FirstChange(static_cast<const Saved*>(saved.get())->second,
                         std::index_sequence_for<Args...>());
    } else {
      return 0;
    }
  }

  bool HasSameCallable(const SavedArguments& saved) const override {
    if constexpr ((IsComparable<Args>() && ...)) {
      return static_cast<const Saved*>(saved.get())->first ==
             FrozenAccess::IdentityOf(callable_);
    } else {
      return false;
    }
  }

  void CollectPointers(std::vector<PointerArgument>& pointers) const override {
    if constexpr ((IsComparable<Args>() && ...)) {
      int index = 0;
      ForEachElement(args_, [&](const auto& argument) {
        internal::CollectPointers(argument, index++, pointers);
      });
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
  using Callable = std::remove_cvref_t<decltype(FrozenAccess::Thaw(
      std::declval<const Body&>()))>;
  using Values = std::tuple<Args...>;
  using Saved =
      std::pair<decltype(FrozenAccess::IdentityOf(std::declval<const Body&>())),
                Values>;
  static constexpr bool kIsPointer =
      std::is_pointer_v<Callable> ||
      std::is_member_function_pointer_v<Callable>;
  // Bindings are copied so that they can be given their slots.
  template <typename T>
  using Passed = std::conditional_t<HoldsBinding<T>(), T, const T&>;

  static std::array<const void*, 2> FunctionOf(
      [[maybe_unused]] const Body& body) {
    std::array<const void*, 2> function = {};
    if constexpr (kIsPointer) {
      static_assert(sizeof(Callable) <= sizeof(function));
      std::memcpy(static_cast<void*>(function.data()),
                  static_cast<const void*>(&FrozenAccess::Thaw(body)),
                  sizeof(Callable));
    }
    return function;
  }

  template <size_t... kIndex>
  int FirstChange([[maybe_unused]] const Values& saved,
                  std::index_sequence<kIndex...> /*indices*/) const {
    int same = 0;
    const bool all_same =
        ((SameValue(std::get<kIndex>(saved), std::get<kIndex>(args_)) &&
          ++same > 0) &&
         ...);
    return all_same ? kNoChange : same;
  }

  // A member function's object is the first argument.
  template <typename Object, typename... Rest>
  absl::Status InvokeMember(Recorder& recorder, const Object& object,
                            const Rest&... rest) const {
    return InvokeForStatus(callable_, object, recorder, rest...);
  }

  template <size_t... kIndex>
  absl::Status Invoke(Recorder& recorder,
                      std::index_sequence<kIndex...> /*indices*/) const {
    if constexpr (kIsPointer) {
      if (FrozenAccess::Thaw(callable_) == nullptr) {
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
    if constexpr (std::is_member_function_pointer_v<Callable>) {
      return InvokeMember(recorder, std::get<kIndex>(passed)...);
    } else {
      return InvokeForStatus(callable_, recorder,
                             std::as_const(std::get<kIndex>(passed))...);
    }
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
