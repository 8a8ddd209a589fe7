// Spares a new shape cuDNN's heuristics, which take longer than all else in it.

#ifndef GRAPHLEASE_SRC_KERNELS_CUDNN_ENGINE_CACHE_H_
#define GRAPHLEASE_SRC_KERNELS_CUDNN_ENGINE_CACHE_H_

#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "src/kernels/cudnn/engine.h"
#include "src/kernels/cudnn/problem.h"

namespace graphlease::kernels::cudnn {

struct Api;
class Plan;

// The problem that stands for all whose batch and result's sides lie between
// the same powers of two.
Problem TypicalOf(Problem problem);

// Problems get the engine of their typical one, so that a problem's engine does
// not depend on which came before. For one device, and thread-safe.
class EngineCache {
 public:
  // As Plan::Make().
  std::unique_ptr<Plan> MakePlan(const Api& api, void* handle,
                                 const Problem& problem);

 private:
  std::optional<Engine> EngineFor(const Api& api, void* handle,
                                  const Problem& typical);

  std::mutex mutex_;
  // A model has few of them, whatever its shapes.
  std::vector<std::pair<Problem, std::optional<Engine>>> engines_;
};

}  // namespace graphlease::kernels::cudnn

#endif  // GRAPHLEASE_SRC_KERNELS_CUDNN_ENGINE_CACHE_H_
