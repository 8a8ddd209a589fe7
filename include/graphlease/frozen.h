#ifndef GRAPHLEASE_FROZEN_H_
#define GRAPHLEASE_FROZEN_H_

#include <functional>
#include <type_traits>
#include <utility>

namespace graphlease {

// Lets a lambda with captures, or another callable with state, be a body. The
// session cannot see that state change: a replay uses what it held when the
// graph was recorded. Pass whatever changes as an argument instead.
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
  mutable Callable callable_;
};

}  // namespace graphlease

#endif  // GRAPHLEASE_FROZEN_H_
