#ifndef GRAPHLEASE_SRC_CORE_GRAPH_RECORDING_WRITER_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_RECORDING_WRITER_H_

#include <cuda_runtime_api.h>

#include "absl/status/status.h"
#include "src/core/cuda/handles.h"
#include "src/core/graph/recording.h"
#include "src/core/graph/surroundings.h"
#include "src/core/lease/stream_record.h"
#include "src/core/runtime/recording_gate.h"

namespace graphlease::internal {

// Captures a stream into the segments of a Recording. The stream is never left
// capturing.
class RecordingWriter {
 public:
  RecordingWriter(const StreamRecord& record, cudaStream_t stream,
                  RecordingPass& pass)
      : record_(record), pass_(pass), stream_(stream) {}
  RecordingWriter(const RecordingWriter&) = delete;
  RecordingWriter& operator=(const RecordingWriter&) = delete;
  ~RecordingWriter() { EndSegment(); }

  absl::Status BeginSegment();
  void EndSegment();
  // Ends this segment with `step`, and begins the next.
  absl::Status AddStep(EagerStep step);
  // Notes that the node just captured on `stream` holds a binding.
  absl::Status AddSite(cudaStream_t stream, PatchSite::Use use);

  // Ends the capture in the middle of the body and launches what it holds, so
  // that the body can go on eagerly. If that cannot be done, nothing has run,
  // the recording is broken, and the stream is still capturing.
  void FinishEagerly(Bindings bindings);
  bool is_recording() const { return is_recording_; }
  // Of the launches that FinishEagerly() made.
  const absl::Status& eager_status() const { return eager_status_; }
  // After FinishEagerly() on a private stream, these make the one stream's
  // later work follow the other's earlier work.
  void OrderLeasedAfterPrivate();
  void OrderPrivateAfterLeased();

  // The first sign that the capture, rather than the body, failed.
  const absl::Status& broken() const { return broken_; }
  absl::Status NoteBroken(absl::Status status);

  cudaStream_t stream() const { return stream_; }
  Recording& recording() { return recording_; }
  Segment& segment() { return recording_.segments.back(); }
  // The forks of Parallel(), which matter only to FinishEagerly().
  Surroundings& branches() { return branches_; }

 private:
  absl::Status JoinBranches();
  void Order(cudaStream_t stream, cudaStream_t waiter);

  const StreamRecord& record_;
  RecordingPass& pass_;
  cudaStream_t stream_;
  // The stream's, which may be a green one. Null until a site needs it.
  CUcontext context_ = nullptr;
  bool capturing_ = false;
  bool is_recording_ = true;
  absl::Status broken_;
  absl::Status eager_status_;
  Recording recording_;
  Surroundings branches_;
  cuda::Event link_;
};

inline RecordingWriter* IfRecording(RecordingWriter* writer) {
  return writer != nullptr && writer->is_recording() ? writer : nullptr;
}

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_RECORDING_WRITER_H_
