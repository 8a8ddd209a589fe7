// One ONNX Runtime session's work on one stream.

#ifndef GRAPHLEASE_PLUGIN_STREAMS_STREAM_SESSION_H_
#define GRAPHLEASE_PLUGIN_STREAMS_STREAM_SESSION_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/status/status.h"
#include "plugin/device/leased_stream.h"
#include "plugin/device/timeline.h"
#include "plugin/device/use_tracker.h"
#include "src/executor/plan_runner.h"

namespace graphlease::plugin {

// Who queues work. A thread is in one run at a time, so it stands for that run.
struct Caller {
  std::thread::id thread;
  // Whether the run ends by waiting for its work.
  bool waits = true;
};

// The session's subgraphs share its graph budget and scratch, and its runs
// share the flags by which kernels report an index out of range. So that each
// run gets its own error, the flags are read whenever the stream changes hands.
// Thread-safe.
class StreamSession {
 public:
  // `uses` must outlive this object.
  StreamSession(const std::shared_ptr<LeasedStream>& stream,
                std::shared_ptr<executor::PlanRunner> runner, UseTracker* uses);
  StreamSession(const StreamSession&) = delete;
  StreamSession& operator=(const StreamSession&) = delete;
  ~StreamSession();

  void* handle() const { return handle_; }
  // Null once its owner has ended a stream that a run brought along.
  std::shared_ptr<LeasedStream> stream() const { return stream_.lock(); }
  bool ended() const { return stream_.expired(); }
  Timeline& timeline() const { return *timeline_; }
  executor::PlanRunner& runner() const { return *runner_; }

  // Queues a plan, after the work on other streams that its tensors depend on.
  absl::Status Queue(const Caller& caller,
                     const std::shared_ptr<const executor::LoadedPlan>& plan,
                     const executor::Tensors& tensors,
                     std::optional<int64_t> graph_id);

  // Each waits for the stream's work. The first then reports the index errors
  // of one thread's runs, and the second those of all asynchronous runs.
  absl::Status Finish(std::thread::id thread);
  absl::Status FinishAsynchronous();

 private:
  struct Failure {
    absl::Status status;
    bool is_awaited = false;
  };

  absl::Status KeepWithCallersGraph(
      const std::shared_ptr<const executor::LoadedPlan>& plan,
      Accesses accesses);
  // Waits for the holder's work and files its error.
  absl::Status Settle();

  void* const handle_;
  const std::weak_ptr<LeasedStream> stream_;
  const std::shared_ptr<Timeline> timeline_;
  // A graph of the application that captured a run shares it.
  const std::shared_ptr<executor::PlanRunner> runner_;
  UseTracker* const uses_;

  std::mutex mutex_;
  // Whose work may have raised flags, and where that work ends.
  std::optional<Caller> holder_;
  uint64_t holder_position_ = 0;
  std::map<std::thread::id, Failure> failures_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_STREAMS_STREAM_SESSION_H_
