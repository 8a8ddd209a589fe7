#include "src/kernels/cudnn/plan_store.h"

#include <algorithm>
#include <cstdint>

#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/process_phase.h"
#include "src/core/recorder/library_support.h"
#include "src/kernels/cudnn/engine_cache.h"
#include "src/kernels/cudnn/library.h"
#include "src/kernels/cudnn/plan.h"

namespace graphlease::kernels::cudnn {

PlanStore::PlanStore() = default;

PlanStore::~PlanStore() {
  if (plans_.empty() || !cuda::MayCallCuda()) return;
  const cuda::CaptureModeScope relaxed;
  plans_.clear();
}

absl::StatusOr<bool> PlanStore::TryLaunch(Recorder& recorder,
                                          const Problem& problem,
                                          const Addresses& addresses) {
  for (const void* address : addresses) {
    if (reinterpret_cast<uintptr_t>(address) % kAlignment != 0) return false;
  }
  GL_ASSIGN_OR_RETURN(const Api* const api, Library());
  GL_ASSIGN_OR_RETURN(
      void* const handle,
      internal::LibraryHandle(recorder, {"cuDNN", api->create, api->destroy}));
  // cuDNN loads kernels and makes streams as it goes.
  const cuda::CaptureModeScope relaxed;
  GL_RETURN_IF_ERROR(ToStatus(*api, api->set_stream(handle, recorder.stream()),
                              "cudnnSetStream"));

  const std::lock_guard lock(mutex_);
  auto known = std::ranges::find_if(
      plans_, [&problem](const auto& entry) { return entry.first == problem; });
  if (known == plans_.end()) {
    known = plans_.emplace(known, problem,
                           engines_ ? engines_->MakePlan(*api, handle, problem)
                                    : Plan::Make(*api, handle, problem));
  }
  const Plan* const plan = known->second.get();
  if (plan == nullptr) return false;
  void* workspace = nullptr;
  if (plan->workspace_bytes() > 0) {
    GL_ASSIGN_OR_RETURN(workspace, internal::LibraryWorkspace(
                                       recorder, plan->workspace_bytes()));
  }
  GL_RETURN_IF_ERROR(plan->Launch(handle, addresses, workspace));
  return true;
}

size_t PlanStore::size() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(
      plans_, [](const auto& entry) { return entry.second != nullptr; });
}

}  // namespace graphlease::kernels::cudnn
