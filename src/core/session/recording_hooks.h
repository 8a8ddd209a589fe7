#ifndef GRAPHLEASE_SRC_CORE_SESSION_RECORDING_HOOKS_H_
#define GRAPHLEASE_SRC_CORE_SESSION_RECORDING_HOOKS_H_

#include <cstdint>
#include <list>
#include <memory>

#include "absl/status/statusor.h"
#include "graphlease/session.h"
#include "src/core/cuda/handles.h"
#include "src/core/lease/stream_record.h"

namespace graphlease::internal {

// Calls a session's RecordingHooks. Needs the stream's lock. It must outlive
// the recordings, and end after their work has drained.
class HookCaller {
 public:
  // Lives for as long as a recording can be launched. Null without hooks.
  using Life = std::shared_ptr<const uint64_t>;

  HookCaller(const StreamRecord& record, RecordingHooks hooks);
  HookCaller(const HookCaller&) = delete;
  HookCaller& operator=(const HookCaller&) = delete;
  ~HookCaller();

  // `earlier` is null, or that of a graph which is being recorded again.
  absl::StatusOr<Life> Begin(cudaStream_t stream, Life earlier);
  absl::Status End(const Life& life);
  // Reports the graphs whose last launch has finished. Never waits.
  void ReportEndedGraphs();

 private:
  void Report(std::list<uint64_t>& recordings);

  const StreamRecord& record_;
  const RecordingHooks hooks_;
  // An id moves from each list to the next, so that ending allocates nothing.
  std::list<uint64_t> live_;
  std::list<uint64_t> dropped_;
  std::list<uint64_t> behind_event_;
  cuda::Event event_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_RECORDING_HOOKS_H_
