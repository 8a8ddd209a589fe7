// The engines that have been chosen for one caller's convolutions.

#ifndef GRAPHLEASE_SRC_KERNELS_CUDNN_PLAN_STORE_H_
#define GRAPHLEASE_SRC_KERNELS_CUDNN_PLAN_STORE_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "graphlease/recorder.h"
#include "src/kernels/cudnn/problem.h"

namespace graphlease::kernels::cudnn {

class EngineCache;
class Plan;

// For one device, and safe to share among threads. A plan may own the code of
// its kernels, so the store must outlive the work and the graphs made with it.
class PlanStore {
 public:
  // Needs no cuDNN.
  PlanStore();
  ~PlanStore();
  PlanStore(const PlanStore&) = delete;
  PlanStore& operator=(const PlanStore&) = delete;

  // Takes engines from there, and not from the heuristics for each problem.
  // Call it before any launch.
  void Share(std::shared_ptr<EngineCache> engines) {
    engines_ = std::move(engines);
  }

  // False if cuDNN has no engine for the problem, or an address is misaligned.
  absl::StatusOr<bool> TryLaunch(Recorder& recorder, const Problem& problem,
                                 const Addresses& addresses);

  // How many problems have found an engine.
  size_t size() const;

 private:
  std::shared_ptr<EngineCache> engines_;
  // Also held during a launch, as a plan serves one thread at a time.
  mutable std::mutex mutex_;
  // Null where there is no engine. A model has few distinct problems.
  std::vector<std::pair<Problem, std::unique_ptr<Plan>>> plans_;
};

}  // namespace graphlease::kernels::cudnn

#endif  // GRAPHLEASE_SRC_KERNELS_CUDNN_PLAN_STORE_H_
