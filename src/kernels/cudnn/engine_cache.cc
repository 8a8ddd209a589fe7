#include "src/kernels/cudnn/engine_cache.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "src/kernels/cudnn/plan.h"

namespace graphlease::kernels::cudnn {

Problem TypicalOf(Problem problem) {
  for (size_t axis = 0; axis + 1 < problem.coarse.size(); ++axis) {
    int64_t& extent = problem.coarse[axis];
    if (extent < 4) continue;
    // Common sides are 7 or 8 times a power of two, and this is near both.
    const auto typical =
        static_cast<int64_t>(std::bit_ceil<uint64_t>(extent) * 7 / 8);
    const int64_t stride = axis == 0 ? 1 : problem.strides[axis - 1];
    const int64_t fine = problem.fine[axis] + (typical - extent) * stride;
    // Padding may be all that the windows cover.
    if (fine < 1) continue;
    problem.fine[axis] = fine;
    extent = typical;
  }
  return problem;
}

std::unique_ptr<Plan> EngineCache::MakePlan(const Api& api, void* handle,
                                            const Problem& problem) {
  const std::optional<Engine> engine =
      EngineFor(api, handle, TypicalOf(problem));
  if (engine.has_value()) {
    if (auto plan = Plan::Make(api, handle, problem, *engine)) return plan;
  } else if (problem.bias) {
    // The caller goes on without the epilogue.
    return nullptr;
  }
  return Plan::Make(api, handle, problem);
}

std::optional<Engine> EngineCache::EngineFor(const Api& api, void* handle,
                                             const Problem& typical) {
  const auto find = [&] {
    return std::ranges::find_if(
        engines_, [&](const auto& entry) { return entry.first == typical; });
  };
  std::unique_lock lock(mutex_);
  if (const auto known = find(); known != engines_.end()) return known->second;
  lock.unlock();
  const std::unique_ptr<Plan> plan = Plan::Make(api, handle, typical);
  const std::optional<Engine> engine =
      plan != nullptr ? plan->ReadEngine() : std::nullopt;
  lock.lock();
  if (find() == engines_.end()) engines_.emplace_back(typical, engine);
  return engine;
}

}  // namespace graphlease::kernels::cudnn
