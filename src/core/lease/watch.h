// Sees CUDA calls of every library in the process, through CUPTI.

#ifndef GRAPHLEASE_SRC_CORE_LEASE_WATCH_H_
#define GRAPHLEASE_SRC_CORE_LEASE_WATCH_H_

#include <cuda_runtime_api.h>

#include <memory>

#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"

namespace graphlease::internal {

// While any Watch lives, destroying a leased stream is a violation whoever does
// it. It makes every launch in the process slower. Thread-safe.
class GRAPHLEASE_EXPORT Watch {
 public:
  // kUnavailable if CUPTI is missing or a profiler holds it.
  static absl::StatusOr<std::unique_ptr<Watch>> Start();

  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

 private:
  Watch();
};

// While it lives, and a Watch does, it hears of the work that this thread
// queues.
class WorkObserver {
 public:
  WorkObserver();
  WorkObserver(const WorkObserver&) = delete;
  WorkObserver& operator=(const WorkObserver&) = delete;

  // `symbol` is mangled.
  virtual void OnLaunch(cudaStream_t stream, const char* symbol) = 0;
  // A copy or a fill. `call` names the driver's function.
  virtual void OnTransfer(cudaStream_t stream, const char* call) = 0;

 protected:
  ~WorkObserver();
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_LEASE_WATCH_H_
