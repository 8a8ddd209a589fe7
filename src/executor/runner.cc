#include "src/executor/runner.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

#include "src/base/status_macros.h"
#include "src/executor/launch_plan.h"
#include "src/ops/elementwise.h"

namespace graphlease::executor {
namespace {

// Letting go of evicted plans takes a wait, so it is done in batches.
constexpr size_t kPlansPerSweep = 32;

bool Overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  constexpr std::less<> kBefore;
  return !a.empty() && !b.empty() && kBefore(a.data(), b.data() + b.size()) &&
         kBefore(b.data(), a.data() + a.size());
}

absl::Status CopyBytes(Recorder& recorder, const In<std::byte>& from,
                       const Out<std::byte>& to) {
  const kernels::Layout layout = kernels::DenseLayout(
      DataType::kUInt8, {static_cast<int64_t>(from.size())});
  return kernels::Copy(recorder, {from, layout}, {to, layout});
}

absl::StatusOr<Out<std::byte>> ScratchBuffer(Recorder& recorder, size_t bytes) {
  GL_ASSIGN_OR_RETURN(std::byte* const data,
                      recorder.Scratch<std::byte>(bytes));
  return Out<std::byte>(data, bytes);
}

// Plans need inputs and outputs apart, and so does staging for cuBLAS, so the
// plan is given scratch in place of all that overlap.
absl::Status Body(Recorder& recorder, const LoadedPlan* plan,
                  IndexErrors* index_errors,
                  const std::vector<In<std::byte>>& inputs,
                  const std::vector<Out<std::byte>>& outputs,
                  const std::vector<size_t>& overlapping_inputs,
                  const std::vector<size_t>& overlapping_outputs) {
  std::vector<In<std::byte>> read = inputs;
  std::vector<Out<std::byte>> written = outputs;
  for (const size_t i : overlapping_inputs) {
    GL_ASSIGN_OR_RETURN(const Out<std::byte> copy,
                        ScratchBuffer(recorder, inputs[i].size()));
    GL_RETURN_IF_ERROR(CopyBytes(recorder, inputs[i], copy));
    read[i] = copy;
  }
  for (const size_t i : overlapping_outputs) {
    GL_ASSIGN_OR_RETURN(written[i], ScratchBuffer(recorder, outputs[i].size()));
  }
  GL_RETURN_IF_ERROR(LaunchPlan(recorder, *plan, read, written, *index_errors));
  for (const size_t i : overlapping_outputs) {
    GL_RETURN_IF_ERROR(CopyBytes(recorder, written[i], outputs[i]));
  }
  return absl::OkStatus();
}

// The positions of those among `tensors` that overlap any of `others`.
template <typename Byte, typename OtherByte>
void FindOverlaps(const std::vector<std::span<Byte>>& tensors,
                  const std::vector<std::span<OtherByte>>& others,
                  std::vector<size_t>& positions) {
  positions.clear();
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (std::ranges::any_of(
            others, [&](auto other) { return Overlap(tensors[i], other); })) {
      positions.push_back(i);
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Runner>> Runner::Create(
    std::shared_ptr<Session> session, DeviceHeap& heap) {
  GL_ASSIGN_OR_RETURN(std::shared_ptr<int32_t> flags, heap.AllocateFlags());
  return std::unique_ptr<Runner>(
      new Runner(std::move(session), heap.context(), std::move(flags)));
}

Runner::Runner(std::shared_ptr<Session> session, const cuda::Context& context,
               std::shared_ptr<int32_t> flags)
    : session_(std::move(session)),
      context_(context),
      index_errors_(std::move(flags), DeviceHeap::kFlagsPerPage) {}

Runner::~Runner() { session_->Close().IgnoreError(); }

absl::Status Runner::Run(const std::shared_ptr<const LoadedPlan>& plan,
                         const Tensors& tensors, bool use_graph) {
  if (plan->weights.size() != plan->plan.weights.size()) {
    return absl::FailedPreconditionError(
        "the plan was made without a device, so its weights are not loaded");
  }
  if (plan->plan.steps.empty()) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  GL_RETURN_IF_ERROR(Hold(plan));
  Bind(tensors);
  if (use_graph) {
    return session_->Run(plan->id, &Body, plan.get(), &index_errors_, inputs_,
                         outputs_, overlapping_inputs_, overlapping_outputs_);
  }
  return session_->RunEagerly(&Body, plan.get(), &index_errors_, inputs_,
                              outputs_, overlapping_inputs_,
                              overlapping_outputs_);
}

absl::Status Runner::TakeIndexError() {
  // The flags are unmapped with their context.
  GL_RETURN_IF_ERROR(context_.CheckAlive());
  return index_errors_.Take();
}

std::optional<GraphInfo> Runner::Inspect(const LoadedPlan& plan) const {
  const absl::StatusOr<GraphInfo> info = session_->Inspect(plan.id);
  if (!info.ok()) return std::nullopt;
  return *info;
}

absl::Status Runner::Hold(const std::shared_ptr<const LoadedPlan>& plan) {
  if (plans_.contains(plan)) return absl::OkStatus();
  if (plans_.size() >= plans_before_sweep_) {
    bool waited = false;
    for (auto held = plans_.begin(); held != plans_.end();) {
      if (!(*held)->evicted) {
        ++held;
        continue;
      }
      if (!std::exchange(waited, true)) {
        GL_RETURN_IF_ERROR(session_->Synchronize());
      }
      // The plan may never have been recorded.
      session_->Evict((*held)->id).IgnoreError();
      held = plans_.erase(held);
    }
    plans_before_sweep_ = plans_.size() + kPlansPerSweep;
  }
  plans_.insert(plan);
  return absl::OkStatus();
}

void Runner::Bind(const Tensors& tensors) {
  inputs_.clear();
  outputs_.clear();
  for (const std::span<const std::byte> input : tensors.inputs) {
    inputs_.emplace_back(input.data(), input.size());
  }
  for (const std::span<std::byte> output : tensors.outputs) {
    outputs_.emplace_back(output.data(), output.size());
  }
  FindOverlaps(tensors.inputs, tensors.outputs, overlapping_inputs_);
  if (overlapping_inputs_.empty()) {
    overlapping_outputs_.clear();
  } else {
    FindOverlaps(tensors.outputs, tensors.inputs, overlapping_outputs_);
  }
}

}  // namespace graphlease::executor
