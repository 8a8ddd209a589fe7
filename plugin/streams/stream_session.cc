#include "plugin/streams/stream_session.h"

#include <utility>

#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

// What a run's kernels use, besides scratch and the caller's own memory.
struct CapturedRun {
  std::shared_ptr<const executor::LoadedPlan> plan;
  std::shared_ptr<executor::PlanRunner> runner;
  UseTracker::Shares tensors;
};

// Asynchronous runs fail the next wait, whoever made them.
bool ShareErrors(const Caller& a, const Caller& b) {
  return a.thread == b.thread || (!a.waits && !b.waits);
}

}  // namespace

StreamSession::StreamSession(const std::shared_ptr<LeasedStream>& stream,
                             std::shared_ptr<executor::PlanRunner> runner,
                             UseTracker* uses)
    : handle_(stream->handle()),
      stream_(stream),
      timeline_(stream->timeline()),
      runner_(std::move(runner)),
      uses_(uses) {}

StreamSession::~StreamSession() { runner_->Close(); }

absl::Status StreamSession::Queue(
    const Caller& caller,
    const std::shared_ptr<const executor::LoadedPlan>& plan,
    const executor::Tensors& tensors, std::optional<int64_t> graph_id) {
  const Accesses accesses = {tensors.inputs, tensors.outputs};
  GL_RETURN_IF_ERROR(uses_->WaitForConflicts(timeline_.get(), accesses));
  std::unique_lock lock(mutex_);
  if (holder_ && !ShareErrors(*holder_, caller)) GL_RETURN_IF_ERROR(Settle());
  absl::Status queued = runner_->Run(plan, tensors, graph_id);
  // Even a failed run may have queued some of its steps.
  uses_->NoteWork(timeline_, accesses);
  if (runner_->checks_indices()) {
    holder_ = caller;
    holder_position_ = timeline_->position();
  }
  lock.unlock();
  // Last, so that the GPU is at work meanwhile.
  queued.Update(KeepWithCallersGraph(plan, accesses));
  return queued;
}

absl::Status StreamSession::Finish(std::thread::id thread) {
  // Outside the lock, so that other threads can queue work meanwhile.
  absl::Status status = timeline_->Wait();
  const std::lock_guard lock(mutex_);
  if (holder_ && holder_->thread == thread) status.Update(Settle());
  if (const auto own = failures_.extract(thread)) {
    status.Update(own.mapped().status);
  }
  return status;
}

absl::Status StreamSession::FinishAsynchronous() {
  absl::Status status = timeline_->Wait();
  const std::lock_guard lock(mutex_);
  if (holder_ && !holder_->waits) status.Update(Settle());
  std::erase_if(failures_, [&](const auto& entry) {
    const Failure& failure = entry.second;
    if (!failure.is_awaited) status.Update(failure.status);
    return !failure.is_awaited;
  });
  return status;
}

absl::Status StreamSession::KeepWithCallersGraph(
    const std::shared_ptr<const executor::LoadedPlan>& plan,
    Accesses accesses) {
  const std::shared_ptr<LeasedStream> stream = stream_.lock();
  if (stream == nullptr) return absl::OkStatus();
  return stream->KeepWithCallersGraph([&] {
    return std::make_shared<CapturedRun>(
        CapturedRun{plan, runner_, uses_->Share(accesses)});
  });
}

absl::Status StreamSession::Settle() {
  if (!holder_) return absl::OkStatus();
  const Caller holder = *holder_;
  GL_RETURN_IF_ERROR(timeline_->WaitFor(holder_position_));
  if (absl::Status error = runner_->TakeIndexError(); !error.ok()) {
    failures_[holder.thread] = {std::move(error), holder.waits};
  }
  holder_.reset();
  return absl::OkStatus();
}

}  // namespace graphlease::plugin
