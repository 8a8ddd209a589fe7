#include "src/executor/plan_runner.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "src/base/status_macros.h"
#include "src/executor/launch_plan.h"
#include "src/kernels/elementwise/elementwise.h"

namespace graphlease::executor {
namespace {

// Letting go of evicted plans takes a wait, so it is done in batches.
constexpr size_t kPlansPerSweep = 16;
// Further ids share the first one's graph, so ids that never repeat still
// replay.
constexpr size_t kGraphsPerPlan = 8;

absl::StatusOr<Out<std::byte>> ScratchBuffer(Recorder& recorder, size_t bytes) {
  GL_ASSIGN_OR_RETURN(std::byte* const data,
                      recorder.Scratch<std::byte>(bytes));
  return Out<std::byte>(data, bytes);
}

// Plans need inputs and outputs apart, and so does staging for cuBLAS, so the
// plan is given scratch instead of all that overlap, but for those that it can
// update in place.
absl::Status Body(Recorder& recorder, const LoadedPlan* plan,
                  IndexErrors* index_errors,
                  const std::vector<In<std::byte>>& inputs,
                  const std::vector<Out<std::byte>>& outputs,
                  const std::vector<size_t>& overlapping_inputs,
                  const std::vector<size_t>& overlapping_outputs,
                  const std::vector<size_t>& outputs_in_place) {
  std::vector<In<std::byte>> read = inputs;
  std::vector<Out<std::byte>> written = outputs;
  for (const size_t i : overlapping_inputs) {
    GL_ASSIGN_OR_RETURN(const Out<std::byte> copy,
                        ScratchBuffer(recorder, inputs[i].size()));
    GL_RETURN_IF_ERROR(kernels::CopyBytes(recorder, inputs[i], copy));
    read[i] = copy;
  }
  for (const size_t i : overlapping_outputs) {
    GL_ASSIGN_OR_RETURN(written[i], ScratchBuffer(recorder, outputs[i].size()));
  }
  GL_RETURN_IF_ERROR(LaunchPlan(recorder, *plan, read, written,
                                outputs_in_place, *index_errors));
  for (const size_t i : overlapping_outputs) {
    GL_RETURN_IF_ERROR(kernels::CopyBytes(recorder, written[i], outputs[i]));
  }
  return absl::OkStatus();
}

}  // namespace

int64_t PlanRunner::Graphs::NumberFor(int64_t id) {
  const size_t position = std::ranges::find(ids, id) - ids.begin();
  if (position == kGraphsPerPlan) return 0;
  if (position == ids.size()) ids.push_back(id);
  return static_cast<int64_t>(position);
}

absl::StatusOr<std::unique_ptr<PlanRunner>> PlanRunner::Create(
    std::shared_ptr<Session> session, DeviceHeap& heap,
    std::shared_ptr<MemoryBudget> budget) {
  GL_ASSIGN_OR_RETURN(std::shared_ptr<int32_t> flags, heap.AllocateFlags());
  return std::unique_ptr<PlanRunner>(new PlanRunner(
      std::move(session), heap.context(), std::move(flags), std::move(budget)));
}

PlanRunner::PlanRunner(std::shared_ptr<Session> session,
                       const cuda::Context& context,
                       std::shared_ptr<int32_t> flags,
                       std::shared_ptr<MemoryBudget> budget)
    : session_(std::move(session)),
      context_(context),
      budget_(std::move(budget)),
      index_errors_(std::move(flags), DeviceHeap::kFlagsPerPage) {}

PlanRunner::~PlanRunner() { session_->Close().IgnoreError(); }

template <typename Use>
absl::Status PlanRunner::WithBody(const LoadedPlan& plan, const Use& use) {
  return use(&Body, &plan, &index_errors_, bound_.inputs(), bound_.outputs(),
             bound_.overlapping_inputs(), bound_.overlapping_outputs(),
             bound_.outputs_in_place());
}

absl::Status PlanRunner::Run(const std::shared_ptr<const LoadedPlan>& plan,
                             const Tensors& tensors,
                             std::optional<int64_t> graph_id) {
  if (plan->plan.steps.empty()) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  const bool is_new = !plans_.contains(plan);
  GL_ASSIGN_OR_RETURN(Graphs* const graphs, Hold(plan));
  GL_RETURN_IF_ERROR(Bind(*plan, tensors));
  absl::Status status = WithBody(*plan, [&](const auto&... call) {
    if (!graph_id) return session_->RunEagerly(call...);
    graphs->latest = plan->pinned ? 0 : graphs->NumberFor(*graph_id);
    return session_->Run({plan->id, {graphs->latest}}, call...);
  });
  if (is_new && !retired_.empty()) retired_.pop_back();
  return status;
}

absl::Status PlanRunner::Prepare(const std::shared_ptr<const LoadedPlan>& plan,
                                 const Tensors& tensors) {
  if (plan->plan.steps.empty()) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  GL_RETURN_IF_ERROR(Hold(plan).status());
  GL_RETURN_IF_ERROR(Bind(*plan, tensors));
  absl::Status status = WithBody(*plan, [&](const auto&... call) {
    GL_RETURN_IF_ERROR(session_->RunEagerly(call...));
    return session_->Capture({plan->id, {0}}, call...);
  });
  status.Update(session_->Synchronize());
  // The indices were made up.
  TakeIndexError().IgnoreError();
  return status;
}

absl::Status PlanRunner::TakeIndexError() {
  // The flags are unmapped with their context.
  GL_RETURN_IF_ERROR(context_.CheckAlive());
  return index_errors_.Take();
}

std::optional<GraphInfo> PlanRunner::Inspect(
    const std::shared_ptr<const LoadedPlan>& plan) {
  const std::lock_guard lock(mutex_);
  const auto held = plans_.find(plan);
  if (held == plans_.end()) return std::nullopt;
  const absl::StatusOr<GraphInfo> info =
      session_->Inspect({plan->id, {held->second.latest}});
  if (!info.ok()) return std::nullopt;
  return *info;
}

absl::StatusOr<PlanRunner::Graphs*> PlanRunner::Hold(
    const std::shared_ptr<const LoadedPlan>& plan) {
  if (const auto held = plans_.find(plan); held != plans_.end()) {
    return &held->second;
  }
  if (plan->weights.size() != plan->plan.weights.size()) {
    return absl::FailedPreconditionError(
        "the plan was made without a device, so its weights are not loaded");
  }
  if (plans_.size() >= plans_before_sweep_) {
    GL_RETURN_IF_ERROR(RetireEvictedPlans());
    plans_before_sweep_ = plans_.size() + kPlansPerSweep;
  }
  return &plans_[plan];
}

absl::Status PlanRunner::RetireEvictedPlans() {
  retired_.clear();
  bool waited = false;
  for (auto held = plans_.begin(); held != plans_.end();) {
    const auto& [plan, graphs] = *held;
    if (!plan->evicted) {
      ++held;
      continue;
    }
    if (!std::exchange(waited, true)) {
      GL_RETURN_IF_ERROR(session_->Synchronize());
    }
    for (int64_t number = 0; number < std::ssize(graphs.ids); ++number) {
      // The session may have forgotten the key already.
      session_->Evict({plan->id, {number}}).IgnoreError();
    }
    retired_.push_back(plan);
    held = plans_.erase(held);
  }
  return absl::OkStatus();
}

absl::Status PlanRunner::ChargeScratch(size_t bytes) {
  if (bytes <= scratch_bytes_) return absl::OkStatus();
  // In steps, so that a need which grows at every run makes few charges.
  constexpr size_t kStep = size_t{64} << 10;
  const size_t more = (bytes - scratch_bytes_ + kStep - 1) / kStep * kStep;
  GL_ASSIGN_OR_RETURN(MemoryBudget::Charge charge, budget_->Take(more));
  scratch_charges_.push_back(std::move(charge));
  scratch_bytes_ += more;
  return absl::OkStatus();
}

absl::Status PlanRunner::Bind(const LoadedPlan& plan, const Tensors& tensors) {
  bound_.Bind(plan, tensors);
  return ChargeScratch(plan.plan.scratch_bytes + bound_.overlapping_bytes());
}

}  // namespace graphlease::executor
