#include "plugin/lanes.h"

#include <optional>
#include <utility>

#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

void Accumulate(const SessionStats& stats, SessionStats& total) {
  total.captures += stats.captures;
  total.replays += stats.replays;
  total.updates += stats.updates;
  total.eager_runs += stats.eager_runs;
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

absl::Status Lane::Finish() const {
  GL_RETURN_IF_ERROR(timeline->Wait());
  return runner->TakeIndexError();
}

absl::StatusOr<std::unique_ptr<Lanes>> Lanes::Create(Device* device,
                                                     const Options& options) {
  GL_ASSIGN_OR_RETURN(std::shared_ptr<LeasedStream> stream,
                      LeaseOwnStream(*device, options));
  std::unique_ptr<Lanes> lanes(new Lanes(device, options, stream));
  GL_ASSIGN_OR_RETURN(lanes->selected_, lanes->AddLane(stream));
  return lanes;
}

Lanes::Lanes(Device* device, const Options& options,
             std::shared_ptr<LeasedStream> own_stream)
    : device_(device), options_(options), own_stream_(std::move(own_stream)) {}

absl::Status Lanes::BeginRun(bool may_use_graphs) {
  run_uses_graphs_ = may_use_graphs && options_.enable_cuda_graph;
  return own_stream_->CheckOpen();
}

absl::StatusOr<std::shared_ptr<Lane>> Lanes::Select(void* handle) {
  const std::lock_guard lock(mutex_);
  if (handle == nullptr) return selected_ = lanes_.front();
  for (const std::shared_ptr<Lane>& lane : lanes_) {
    if (lane->handle == handle && !lane->stream.expired()) {
      return selected_ = lane;
    }
  }
  const std::shared_ptr<LeasedStream> stream = device_->streams().Find(handle);
  if (stream == nullptr) {
    return absl::InvalidArgumentError(
        "the run's stream was made by another provider: pass it as "
        "'user_compute_stream', or make it with CreateSyncStreamForEpDevice() "
        "for this provider's device");
  }
  std::erase_if(lanes_, [&](const std::shared_ptr<Lane>& lane) {
    if (!lane->stream.expired()) return false;
    Accumulate(lane->runner->stats(), stats_of_ended_lanes_);
    return true;
  });
  GL_ASSIGN_OR_RETURN(selected_, AddLane(stream));
  return selected_;
}

absl::Status Lanes::FinishRun() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Lane> lane = selected_;
  lock.unlock();
  return lane->Finish();
}

absl::Status Lanes::FinishAll() {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Lane>> lanes = lanes_;
  lock.unlock();
  absl::Status status;
  for (const std::shared_ptr<Lane>& lane : lanes) status.Update(lane->Finish());
  return status;
}

SessionStats Lanes::stats() {
  const std::lock_guard lock(mutex_);
  SessionStats total = stats_of_ended_lanes_;
  for (const std::shared_ptr<Lane>& lane : lanes_) {
    Accumulate(lane->runner->stats(), total);
  }
  return total;
}

absl::StatusOr<std::shared_ptr<Lane>> Lanes::AddLane(
    const std::shared_ptr<LeasedStream>& stream) {
  GL_ASSIGN_OR_RETURN(const auto heap, device_->heap());
  GL_ASSIGN_OR_RETURN(
      std::shared_ptr<Session> session,
      stream->OpenSession({.name = "ONNX Runtime model",
                           .max_cached_graphs = options_.max_cached_graphs}));
  auto lane = std::make_shared<Lane>(
      Lane{stream->handle(), stream, stream->timeline(), nullptr});
  GL_ASSIGN_OR_RETURN(lane->runner,
                      executor::Runner::Create(std::move(session), *heap));
  lanes_.push_back(lane);
  return lane;
}

}  // namespace graphlease::plugin
