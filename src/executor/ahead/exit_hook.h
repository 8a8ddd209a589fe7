// Work that must be done before this library's code and globals are gone.

#ifndef GRAPHLEASE_SRC_EXECUTOR_AHEAD_EXIT_HOOK_H_
#define GRAPHLEASE_SRC_EXECUTOR_AHEAD_EXIT_HOOK_H_

#include <functional>

namespace graphlease::executor {

// Calls a function if the process exits, or the library that holds this code is
// unloaded, while the hook lives. A forked child calls none. The destructor
// waits for a call that is under way.
class ExitHook {
 public:
  // `call` may make and end no hook.
  explicit ExitHook(std::function<void()> call);
  ExitHook(const ExitHook&) = delete;
  ExitHook& operator=(const ExitHook&) = delete;
  ~ExitHook();

 private:
  class Trigger;

  const std::function<void()> call_;
  ExitHook* next_ = nullptr;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_AHEAD_EXIT_HOOK_H_
