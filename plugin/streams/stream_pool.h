// The streams on which one ONNX Runtime session runs, and its runs in progress.

#ifndef GRAPHLEASE_PLUGIN_STREAMS_STREAM_POOL_H_
#define GRAPHLEASE_PLUGIN_STREAMS_STREAM_POOL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/session.h"
#include "plugin/device/device.h"
#include "plugin/device/leased_stream.h"
#include "plugin/options/options.h"
#include "plugin/options/run_options.h"
#include "plugin/streams/stream_session.h"
#include "src/executor/memory_budget.h"

namespace graphlease::plugin {

// Where and how one Compute queues its work.
struct Turn {
  std::shared_ptr<StreamSession> stream_session;
  Caller caller;
  std::optional<int64_t> graph_id;
  // No end of a run will wait for this work, so Compute must.
  bool finishes = false;
};

// A session has the caller's stream or a pool of its own, and any streams that
// runs bring along. Thread-safe.
class StreamPool {
 public:
  // Each has scratch and graphs of its own, and more would add little overlap.
  static constexpr size_t kMaxPooledStreams = 4;

  // Leases the first stream. `device` must outlive the result.
  static absl::StatusOr<std::unique_ptr<StreamPool>> Create(
      Device* device, const Options& options,
      std::shared_ptr<executor::MemoryBudget> budget);

  LeaseKind lease();
  // That of the first runs.
  std::shared_ptr<StreamSession> first();
  size_t size();

  // The pool's least shared stream. ONNX Runtime asks for one for each thread,
  // or each run at a time, and keeps it for later runs.
  absl::StatusOr<std::shared_ptr<LeasedStream>> LendStream();

  // A run begins and ends on one thread.
  absl::Status BeginRun(const RunOptions& options);
  // `handle` is the stream that Compute was given, or null.
  absl::StatusOr<Turn> Select(void* handle);
  absl::Status EndRun();

  // Waits for all work, and reports the index errors of asynchronous runs.
  absl::Status FinishAll();

  // Summed over all streams.
  SessionStats stats();

 private:
  struct Pooled {
    std::shared_ptr<LeasedStream> stream;
    // Each loan shares this pointer, whose count so tells their number.
    std::shared_ptr<std::shared_ptr<LeasedStream>> loans;
    // Where the work of asynchronous runs that have returned ends.
    uint64_t asynchronous_position = 0;
  };
  struct Run {
    std::thread::id thread;
    RunOptions options;
    absl::InlinedVector<std::shared_ptr<StreamSession>, 2> sessions;
  };

  StreamPool(Device* device, Options options,
             std::shared_ptr<executor::MemoryBudget> budget);

  absl::Status AwaitAsynchronousRuns(const StreamSession& stream_session);

  // The rest need `mutex_`.
  Run* OwnRun();
  Pooled* FindPooled(const StreamSession& stream_session);
  absl::Status AddToPool(const std::shared_ptr<LeasedStream>& stream);
  absl::StatusOr<std::shared_ptr<StreamSession>> SessionOf(void* handle);
  absl::StatusOr<std::shared_ptr<StreamSession>> AddSession(
      const std::shared_ptr<LeasedStream>& stream);

  Device* const device_;
  const Options options_;
  const std::shared_ptr<executor::MemoryBudget> budget_;

  std::mutex mutex_;
  std::vector<Pooled> pool_;
  std::vector<std::shared_ptr<StreamSession>>
      sessions_;  // The pool's first comes first.
  // Not thread_local, which would keep the library from being unloaded.
  std::vector<Run> runs_;
  SessionStats stats_of_ended_sessions_;
  absl::Status error_of_ended_sessions_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_STREAMS_STREAM_POOL_H_
