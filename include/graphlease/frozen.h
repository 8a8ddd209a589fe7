#ifndef GRAPHLEASE_FROZEN_H_
#define GRAPHLEASE_FROZEN_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <cstdint>
#include <functional>
#include <type_traits>
#include <utility>

#include "graphlease/internal/export.h"

namespace graphlease {
namespace internal {

struct FrozenAccess;

// Never gives the same number twice.
GRAPHLEASE_EXPORT uint64_t NewFrozenId();

// A callable that is nothing but its bytes.
template <typename T>
concept IsPlainCallable = std::is_trivially_copy_constructible_v<T> &&
                          std::is_trivially_destructible_v<T>;

}  // namespace internal

// Vouches for a body's state on the host: what its captures and its pointer
// arguments lead to. The session cannot see that change, and a replay uses what
// it held when the graph was recorded. Pass whatever changes as an argument.
//
// It owns the callable, which a session calls on the caller's thread and only
// during the call that it was passed to. Device memory that the callable names
// must stay valid for as long as its graph is replayed.
//
//   session.Run(0, Frozen([&](Recorder& r, int n) { ... weights ... }), n);
template <typename Callable>
class Frozen {
 public:
  explicit Frozen(Callable callable) : callable_(std::move(callable)) {}

  template <typename... Args>
  std::invoke_result_t<Callable&, Args...> operator()(Args&&... args) const {
    return std::invoke(callable_, std::forward<Args>(args)...);
  }

 private:
  friend struct internal::FrozenAccess;

  mutable Callable callable_;
  // Tells apart two callables of one type whose bytes do not.
  uint64_t id_ =
      internal::IsPlainCallable<Callable> ? 0 : internal::NewFrozenId();
};

}  // namespace graphlease

#endif  // GRAPHLEASE_FROZEN_H_
