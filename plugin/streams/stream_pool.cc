#include "plugin/streams/stream_pool.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

void Accumulate(const EagerReasons& reasons, EagerReasons& total) {
  total.warming_up += reasons.warming_up;
  total.requested += reasons.requested;
  total.cache_full += reasons.cache_full;
  total.backing_off += reasons.backing_off;
  total.caller_capturing += reasons.caller_capturing;
}

void Accumulate(const SessionStats& stats, SessionStats& total) {
  total.captures += stats.captures;
  total.replays += stats.replays;
  total.updates += stats.updates;
  total.eager_runs += stats.eager_runs;
  Accumulate(stats.eager_reasons, total.eager_reasons);
  total.evictions += stats.evictions;
  total.patches += stats.patches;
  total.fallbacks += stats.fallbacks;
  total.cached_graphs += stats.cached_graphs;
  total.scratch_bytes += stats.scratch_bytes;
  if (stats.fallbacks > 0) {
    total.last_fallback_reason = stats.last_fallback_reason;
  }
}

absl::StatusOr<std::shared_ptr<LeasedStream>> LeaseOwnStream(
    Device& device, const Options& options) {
  const std::optional<cudaStream_t> user_stream = options.user_stream();
  if (!user_stream) return device.streams().Create();
  GL_ASSIGN_OR_RETURN(std::shared_ptr<LeasedStream> stream,
                      device.streams().Join(*user_stream));
  if (options.require_lease && stream->kind() != LeaseKind::kApplication) {
    return absl::FailedPreconditionError(
        "option 'require_lease' is set, and the application has no lease on "
        "'user_compute_stream': call StreamLease::Borrow() before making any "
        "session on that stream");
  }
  return stream;
}

}  // namespace

absl::StatusOr<std::unique_ptr<StreamPool>> StreamPool::Create(
    Device* device, const Options& options,
    std::shared_ptr<executor::MemoryBudget> budget) {
  GL_ASSIGN_OR_RETURN(const auto stream, LeaseOwnStream(*device, options));
  std::unique_ptr<StreamPool> sessions(
      new StreamPool(device, options, std::move(budget)));
  GL_RETURN_IF_ERROR(sessions->AddToPool(stream));
  return sessions;
}

StreamPool::StreamPool(Device* device, Options options,
                       std::shared_ptr<executor::MemoryBudget> budget)
    : device_(device),
      options_(std::move(options)),
      budget_(std::move(budget)) {}

LeaseKind StreamPool::lease() {
  const std::lock_guard lock(mutex_);
  return pool_.front().stream->kind();
}

std::shared_ptr<StreamSession> StreamPool::first() {
  const std::lock_guard lock(mutex_);
  return sessions_.front();
}

size_t StreamPool::size() {
  const std::lock_guard lock(mutex_);
  return sessions_.size();
}

absl::StatusOr<std::shared_ptr<LeasedStream>> StreamPool::LendStream() {
  const std::lock_guard lock(mutex_);
  // Control flow asks in the middle of a run, which had best stay on its
  // stream.
  Run* run = OwnRun();
  if (run != nullptr && !run->sessions.empty()) {
    if (const Pooled* own = FindPooled(*run->sessions.front()))
      return own->stream;
  }
  const Pooled* least = &*std::ranges::min_element(
      pool_, {}, [](const Pooled& pooled) { return pooled.loans.use_count(); });
  const bool may_grow = !options_.has_user_compute_stream &&
                        !options_.use_ep_level_unified_stream &&
                        pool_.size() < kMaxPooledStreams;
  if (may_grow && least->loans.use_count() > 1) {
    GL_ASSIGN_OR_RETURN(const auto stream, device_->streams().Create());
    GL_RETURN_IF_ERROR(AddToPool(stream));
    least = &pool_.back();
  }
  if (run != nullptr) {
    GL_ASSIGN_OR_RETURN(auto stream_session,
                        SessionOf(least->stream->handle()));
    run->sessions.push_back(std::move(stream_session));
  }
  return std::shared_ptr<LeasedStream>(least->loans, least->stream.get());
}

absl::Status StreamPool::BeginRun(const RunOptions& options) {
  const std::lock_guard lock(mutex_);
  GL_RETURN_IF_ERROR(pool_.front().stream->CheckOpen());
  // After some failures, ONNX Runtime does not end a run that it began.
  Run* run = OwnRun();
  if (run == nullptr) run = &runs_.emplace_back();
  *run = {std::this_thread::get_id(), options};
  return absl::OkStatus();
}

absl::StatusOr<Turn> StreamPool::Select(void* handle) {
  std::unique_lock lock(mutex_);
  Turn turn = {.caller = {std::this_thread::get_id()}, .graph_id = 0};
  GL_ASSIGN_OR_RETURN(turn.stream_session, SessionOf(handle));
  // In parallel execution mode, Compute is on another thread than its run.
  Run* run = OwnRun();
  if (run == nullptr && runs_.size() == 1) run = &runs_.front();
  if (run != nullptr) {
    turn.caller = {run->thread, run->options.waits};
    turn.graph_id = run->options.graph_id;
    if (std::ranges::count(run->sessions, turn.stream_session) == 0) {
      run->sessions.push_back(turn.stream_session);
    }
  } else if (std::ranges::any_of(
                 runs_, [](const Run& any) { return !any.options.graph_id; })) {
    turn.graph_id.reset();
  }
  // Where ONNX Runtime gives no stream, it will not wait for one either.
  turn.finishes = run == nullptr || handle == nullptr;
  const bool may_overtake =
      pool_.size() > 1 && FindPooled(*turn.stream_session);
  lock.unlock();
  if (may_overtake)
    GL_RETURN_IF_ERROR(AwaitAsynchronousRuns(*turn.stream_session));
  return turn;
}

// The caller does not choose among the pool's streams, so a run must follow all
// that returned before it began, as it would on one stream.
absl::Status StreamPool::AwaitAsynchronousRuns(
    const StreamSession& stream_session) {
  std::unique_lock lock(mutex_);
  // NOLINTNEXTLINE(modernize-loop-convert): the pool may grow during a wait.
  for (size_t i = 0; i < pool_.size(); ++i) {
    Timeline& timeline = *pool_[i].stream->timeline();
    if (&timeline == &stream_session.timeline() ||
        timeline.Reached(pool_[i].asynchronous_position)) {
      continue;
    }
    lock.unlock();
    GL_RETURN_IF_ERROR(timeline.Wait());
    lock.lock();
  }
  return absl::OkStatus();
}

absl::Status StreamPool::EndRun() {
  std::unique_lock lock(mutex_);
  Run* own = OwnRun();
  if (own == nullptr) return absl::OkStatus();
  std::swap(*own, runs_.back());
  const Run run = std::move(runs_.back());
  runs_.pop_back();
  absl::Status status;
  if (run.options.waits) {
    lock.unlock();
    for (const auto& stream_session : run.sessions)
      status.Update(stream_session->Finish(run.thread));
    return status;
  }
  for (const auto& stream_session : run.sessions) {
    if (Pooled* pooled = FindPooled(*stream_session)) {
      pooled->asynchronous_position = stream_session->timeline().position();
    }
  }
  return status;
}

absl::Status StreamPool::FinishAll() {
  std::unique_lock lock(mutex_);
  const absl::InlinedVector<std::shared_ptr<StreamSession>, kMaxPooledStreams>
      sessions(sessions_.begin(), sessions_.end());
  absl::Status status =
      std::exchange(error_of_ended_sessions_, absl::OkStatus());
  lock.unlock();
  for (const auto& stream_session : sessions)
    status.Update(stream_session->FinishAsynchronous());
  return status;
}

SessionStats StreamPool::stats() {
  const std::lock_guard lock(mutex_);
  SessionStats total = stats_of_ended_sessions_;
  for (const auto& stream_session : sessions_)
    Accumulate(stream_session->runner().stats(), total);
  return total;
}

StreamPool::Run* StreamPool::OwnRun() {
  const auto run =
      std::ranges::find(runs_, std::this_thread::get_id(), &Run::thread);
  return run == runs_.end() ? nullptr : &*run;
}

StreamPool::Pooled* StreamPool::FindPooled(
    const StreamSession& stream_session) {
  for (Pooled& pooled : pool_) {
    if (pooled.stream->timeline().get() == &stream_session.timeline())
      return &pooled;
  }
  return nullptr;
}

absl::Status StreamPool::AddToPool(
    const std::shared_ptr<LeasedStream>& stream) {
  GL_RETURN_IF_ERROR(AddSession(stream).status());
  pool_.push_back(
      {stream, std::make_shared<std::shared_ptr<LeasedStream>>(stream)});
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<StreamSession>> StreamPool::SessionOf(
    void* handle) {
  if (handle == nullptr) return sessions_.front();
  for (const auto& stream_session : sessions_) {
    if (stream_session->handle() == handle && !stream_session->ended())
      return stream_session;
  }
  const std::shared_ptr<LeasedStream> stream = device_->streams().Find(handle);
  if (stream == nullptr) {
    return absl::InvalidArgumentError(
        "the run's stream was made by another provider: pass it as "
        "'user_compute_stream', or make it with CreateSyncStreamForEpDevice() "
        "for this provider's device");
  }
  std::erase_if(
      sessions_, [&](const std::shared_ptr<StreamSession>& stream_session) {
        if (!stream_session->ended()) return false;
        error_of_ended_sessions_.Update(stream_session->FinishAsynchronous());
        Accumulate(stream_session->runner().stats(), stats_of_ended_sessions_);
        return true;
      });
  return AddSession(stream);
}

absl::StatusOr<std::shared_ptr<StreamSession>> StreamPool::AddSession(
    const std::shared_ptr<LeasedStream>& stream) {
  GL_ASSIGN_OR_RETURN(const auto heap, device_->heap());
  GL_ASSIGN_OR_RETURN(Arena arena,
                      stream->OpenArena({.name = "ONNX Runtime scratch"}));
  GL_ASSIGN_OR_RETURN(
      std::shared_ptr<Session> session,
      stream->OpenSession({.name = "ONNX Runtime model",
                           .max_cached_graphs = options_.max_cached_graphs,
                           .validate = options_.validate,
                           .arena = &arena}));
  GL_ASSIGN_OR_RETURN(
      auto runner,
      executor::PlanRunner::Create(session, std::move(arena), *heap, budget_));
  return sessions_.emplace_back(std::make_shared<StreamSession>(
      stream, std::move(runner), &device_->uses()));
}

}  // namespace graphlease::plugin
