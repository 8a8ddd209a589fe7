// The process-wide list of holders, and what becomes of it at Shutdown(), exit
// and fork. All functions are thread-safe.

#ifndef GRAPHLEASE_SRC_CORE_RUNTIME_PROCESS_H_
#define GRAPHLEASE_SRC_CORE_RUNTIME_PROCESS_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "graphlease/internal/export.h"
#include "src/core/runtime/holder.h"

namespace graphlease::internal {

// Fails once the process is exiting, and in a forked child.
absl::Status CheckProcess();

// Starts CUDA, and arranges for exit and fork. Call before anything else.
GRAPHLEASE_EXPORT absl::Status StartProcess();

// A registered lease blocks Shutdown() and is drained at exit. Any other holder
// is closed by Shutdown().
void Register(std::shared_ptr<Holder> holder);
void Unregister(const Holder& holder);

// Oldest first.
Holders Registered(Rank rank);
// The oldest that `matches`, which may take no lock. Allocates nothing.
std::shared_ptr<Holder> FindRegistered(
    Rank rank, absl::FunctionRef<bool(const Holder&)> matches);

// A holder that has finished on a thread which may not call CUDA.
class Retiree : public Holder {
 public:
  using Holder::Holder;

  // Takes ownership. Allocates nothing and takes no lock.
  static void Retire(Retiree* retiree);
  // Closes and deletes all that have retired.
  static void CloseAll();

 private:
  Retiree* next_ = nullptr;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RUNTIME_PROCESS_H_
