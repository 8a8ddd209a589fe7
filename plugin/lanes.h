// The streams on which one ONNX Runtime session runs: its own, and any that a
// run's options name.

#ifndef GRAPHLEASE_PLUGIN_LANES_H_
#define GRAPHLEASE_PLUGIN_LANES_H_

#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/session.h"
#include "plugin/device/device.h"
#include "plugin/device/leased_stream.h"
#include "plugin/options.h"
#include "src/executor/runner.h"

namespace graphlease::plugin {

// A session's work on one stream. Its subgraphs share graph budget and scratch.
struct Lane {
  // Waits for the stream's work, and fails if that met an index out of range.
  absl::Status Finish() const;

  void* handle = nullptr;
  // A run's own stream ends when its owner says so.
  std::weak_ptr<LeasedStream> stream;
  std::shared_ptr<Timeline> timeline;
  std::unique_ptr<executor::Runner> runner;
};

// Thread-safe, but for one run at a time.
class Lanes {
 public:
  // Leases the session's own stream. `device` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Lanes>> Create(Device* device,
                                                       const Options& options);

  const std::shared_ptr<LeasedStream>& own_stream() const {
    return own_stream_;
  }

  absl::Status BeginRun(bool may_use_graphs);
  bool run_uses_graphs() const { return run_uses_graphs_; }
  // The lane of the stream with this handle; null stands for the session's own.
  absl::StatusOr<std::shared_ptr<Lane>> Select(void* handle);
  // Finishes the lane that the run selected.
  absl::Status FinishRun();

  absl::Status FinishAll();

  // Summed over all lanes.
  SessionStats stats();

 private:
  Lanes(Device* device, const Options& options,
        std::shared_ptr<LeasedStream> own_stream);

  absl::StatusOr<std::shared_ptr<Lane>> AddLane(
      const std::shared_ptr<LeasedStream>& stream);

  Device* const device_;
  const Options options_;
  const std::shared_ptr<LeasedStream> own_stream_;
  bool run_uses_graphs_ = false;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Lane>> lanes_;  // The own stream's comes first.
  std::shared_ptr<Lane> selected_;
  SessionStats stats_of_ended_lanes_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_LANES_H_
