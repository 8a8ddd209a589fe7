#include "src/executor/plan_runner.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "src/base/status_macros.h"
#include "src/executor/launch_plan.h"
#include "src/kernels/attention/mask_sums.h"
#include "src/kernels/elementwise/elementwise.h"

namespace graphlease::executor {
namespace {

// Letting go of evicted plans takes a wait, so it is done in batches.
constexpr size_t kPlansPerSweep = 16;
// Further ids share the first one's graph, so ids that never repeat still
// replay.
constexpr size_t kGraphsPerPlan = 8;
// Less than this is not worth a wait and new recordings.
constexpr size_t kSpareScratchBytes = size_t{64} << 20;

absl::StatusOr<Out<std::byte>> ScratchBuffer(Recorder& recorder, size_t bytes) {
  GL_ASSIGN_OR_RETURN(std::byte* const data,
                      recorder.Scratch<std::byte>(bytes));
  return Out<std::byte>(data, bytes);
}

// Plans need inputs and outputs apart, and so does staging for cuBLAS, so the
// plan is given scratch instead of all that overlap, but for those that it can
// update in place.
absl::Status Body(Recorder& recorder, const LoadedPlan* plan,
                  IndexErrors* index_errors, ScratchAccount* scratch,
                  const std::vector<In<std::byte>>& inputs,
                  const std::vector<Out<std::byte>>& outputs,
                  const std::vector<Scalar<int64_t>>& widths,
                  const std::vector<size_t>& overlapping_inputs,
                  const std::vector<size_t>& overlapping_outputs,
                  const std::vector<size_t>& outputs_in_place,
                  const std::vector<FixedTensor>& fixed, Control control) {
  internal::MeterScratch(recorder, *scratch);
  std::vector<In<std::byte>> read = inputs;
  std::vector<Out<std::byte>> written = outputs;
  for (const auto& [is_output, i, address] : fixed) {
    if (is_output != 0) {
      written[i] = {const_cast<std::byte*>(address), outputs[i].size()};
    } else {
      read[i] = {address, inputs[i].size()};
    }
  }
  for (const size_t i : overlapping_inputs) {
    GL_ASSIGN_OR_RETURN(const Out<std::byte> copy,
                        ScratchBuffer(recorder, inputs[i].size()));
    GL_RETURN_IF_ERROR(kernels::CopyBytes(recorder, inputs[i], copy));
    read[i] = copy;
  }
  for (const size_t i : overlapping_outputs) {
    GL_ASSIGN_OR_RETURN(written[i], ScratchBuffer(recorder, outputs[i].size()));
  }
  for (size_t i = 0; i < widths.size(); ++i) {
    const auto& [position, type, bytes] = plan->summed_inputs[i];
    if (bytes == 0) continue;
    GL_ASSIGN_OR_RETURN(const Out<std::byte> sums,
                        ScratchBuffer(recorder, bytes));
    GL_RETURN_IF_ERROR(
        kernels::SumRows(recorder, type, inputs[position], widths[i], sums));
    read[position] = sums;
  }
  GL_RETURN_IF_ERROR(LaunchPlan(recorder, *plan, read, written,
                                outputs_in_place, *index_errors, control));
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

absl::StatusOr<std::shared_ptr<PlanRunner>> PlanRunner::Create(
    std::shared_ptr<Session> session, Arena arena, DeviceHeap& heap,
    const std::shared_ptr<MemoryBudget>& budget) {
  GL_ASSIGN_OR_RETURN(std::shared_ptr<int32_t> flags, heap.AllocateFlags());
  std::shared_ptr<PlanRunner> runner(
      new PlanRunner(std::move(session), std::move(arena), heap.context(),
                     std::move(flags), budget));
  budget->AddCache(runner);
  return runner;
}

PlanRunner::PlanRunner(std::shared_ptr<Session> session, Arena arena,
                       const cuda::Context& context,
                       std::shared_ptr<int32_t> flags,
                       const std::shared_ptr<MemoryBudget>& budget)
    : session_(std::move(session)),
      context_(context),
      budget_(budget),
      index_errors_(std::move(flags), DeviceHeap::kFlagsPerPage),
      scratch_(std::move(arena), budget) {}

void PlanRunner::Close() {
  session_->Close().IgnoreError();
  const std::lock_guard lock(mutex_);
  scratch_.Close();
}

template <typename Use>
absl::Status PlanRunner::WithBody(const LoadedPlan& plan, const Use& use) {
  return use(&Body, &plan, &index_errors_, &scratch_, bound_.inputs(),
             bound_.outputs(), bound_.widths(), bound_.overlapping_inputs(),
             bound_.overlapping_outputs(), bound_.outputs_in_place(),
             bound_.fixed());
}

absl::Status PlanRunner::Run(const std::shared_ptr<const LoadedPlan>& plan,
                             const Tensors& tensors,
                             std::optional<int64_t> graph_id) {
  return QueueWithRoom(plan, tensors, [&](Graphs& graphs) {
    return WithBody(*plan, [&](const auto&... call) {
      if (!graph_id) return session_->RunEagerly(call..., Control::kDevice);
      graphs.latest = plan->pinned ? 0 : graphs.NumberFor(*graph_id);
      return session_->Run({plan->id, {graphs.latest}}, call...,
                           Control::kDevice);
    });
  });
}

absl::Status PlanRunner::Prepare(const std::shared_ptr<const LoadedPlan>& plan,
                                 const Tensors& tensors) {
  absl::Status status = QueueWithRoom(plan, tensors, [&](Graphs& /*graphs*/) {
    return WithBody(*plan, [&](const auto&... call) {
      GL_RETURN_IF_ERROR(session_->RunEagerly(call..., Control::kNobody));
      return session_->Capture({plan->id, {0}}, call..., Control::kDevice);
    });
  });
  status.Update(session_->Synchronize());
  // The indices were made up.
  TakeIndexError().IgnoreError();
  return status;
}

absl::Status PlanRunner::QueueWithRoom(
    const std::shared_ptr<const LoadedPlan>& plan, const Tensors& tensors,
    Queue queue) {
  if (plan->plan.steps.empty()) return absl::OkStatus();
  absl::Status status;
  bool is_new = false;
  const auto attempt = [&] {
    const std::lock_guard lock(mutex_);
    is_new = !plans_.contains(plan);
    status = QueueOnce(plan, tensors, queue);
    if (is_new && !retired_.empty()) retired_.pop_back();
    return MayRepeat(*plan) ? status : absl::OkStatus();
  };
  budget_->WithRoom(attempt).IgnoreError();
  // A new plan may have evicted one that another stream has scratch for.
  if (is_new) budget_->Reclaim(Pressure::kEviction);
  return status;
}

absl::Status PlanRunner::QueueOnce(
    const std::shared_ptr<const LoadedPlan>& plan, const Tensors& tensors,
    Queue queue) {
  scratch_.BeginCall();
  GL_ASSIGN_OR_RETURN(Graphs* const graphs, Hold(plan));
  bound_.Bind(*plan, tensors);
  GL_RETURN_IF_ERROR(queue(*graphs));
  // A replay asks for none.
  if (const size_t asked = scratch_.requests().bytes; asked > 0) {
    graphs->scratch_bytes = std::max(graphs->scratch_bytes, asked);
    if (!scratch_.ChargeForSurplus()) ShrinkScratchTo(0);
  }
  return absl::OkStatus();
}

// Steps that were queued before scratch ran out can run again, unless they
// update an input in place. The plan's own scratch comes before any step.
bool PlanRunner::MayRepeat(const LoadedPlan& plan) const {
  const size_t denied = scratch_.requests().denied_bytes;
  return denied > 0 &&
         (bound_.outputs_in_place().empty() ||
          denied <= plan.plan.scratch_bytes + bound_.overlapping_bytes());
}

void PlanRunner::Reclaim(Pressure pressure) {
  if (pressure == Pressure::kEviction) {
    // A stream that is busy now is asked again at the next eviction.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock.owns_lock()) ShrinkScratchAfterEviction();
    return;
  }
  const std::lock_guard lock(mutex_);
  // A plan may have weights of its own.
  RetireEvictedPlans().IgnoreError();
  retired_.clear();
  // Programs ask for a shrink at every run, and small runs should still replay.
  if (pressure == Pressure::kShortage) {
    ShrinkScratchTo(0);
  } else if (scratch_.held_bytes() > kSpareScratchBytes) {
    ShrinkScratchTo(kSpareScratchBytes);
  }
}

void PlanRunner::ShrinkScratchAfterEviction() {
  const size_t held = scratch_.held_bytes();
  if (held <= kSpareScratchBytes) return;
  size_t needed = 0;
  for (const auto& [plan, graphs] : plans_) {
    if (!plan->evicted) needed = std::max(needed, graphs.scratch_bytes);
  }
  if (held > 2 * needed + kSpareScratchBytes) ShrinkScratchTo(needed);
}

void PlanRunner::ShrinkScratchTo(size_t bytes) {
  for (const auto& [plan, graphs] : plans_) {
    if (graphs.scratch_bytes > bytes) EvictGraphs(*plan, graphs);
  }
  scratch_.Trim();
}

// A pinned plan's graph is under no id, and so stays.
void PlanRunner::EvictGraphs(const LoadedPlan& plan, const Graphs& graphs) {
  for (int64_t number = 0; number < std::ssize(graphs.ids); ++number) {
    // The session may have forgotten the key already.
    session_->Evict({plan.id, {number}}).IgnoreError();
  }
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
    EvictGraphs(*plan, graphs);
    retired_.push_back(plan);
    held = plans_.erase(held);
  }
  return absl::OkStatus();
}

}  // namespace graphlease::executor
