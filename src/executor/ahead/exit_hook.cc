#include "src/executor/ahead/exit_hook.h"

#include <unistd.h>

#include <mutex>
#include <utility>

namespace graphlease::executor {
namespace {

// Neither has a destructor, so a hook may end after the globals have.
constinit std::mutex hooks_mutex;
constinit ExitHook* first_hook = nullptr;

}  // namespace

class ExitHook::Trigger {
 public:
  ~Trigger() {
    if (getpid() != process_) return;
    const std::lock_guard lock(hooks_mutex);
    for (ExitHook* hook = first_hook; hook != nullptr; hook = hook->next_)
      hook->call_();
  }

 private:
  const pid_t process_ = getpid();
};

ExitHook::ExitHook(std::function<void()> call) : call_(std::move(call)) {
  static const Trigger trigger;
  const std::lock_guard lock(hooks_mutex);
  next_ = std::exchange(first_hook, this);
}

ExitHook::~ExitHook() {
  const std::lock_guard lock(hooks_mutex);
  ExitHook** link = &first_hook;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

}  // namespace graphlease::executor
