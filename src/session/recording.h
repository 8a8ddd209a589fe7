// What recording a body yields.

#ifndef GRAPHLEASE_SRC_SESSION_RECORDING_H_
#define GRAPHLEASE_SRC_SESSION_RECORDING_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/internal/binding.h"
#include "src/cuda/context.h"
#include "src/cuda/handles.h"
#include "src/session/patch_site.h"

namespace graphlease::internal {

struct Segment {
  cuda::Graph graph;
  std::vector<PatchSite> sites;
};

// What a recording takes for granted about a binding, besides its size.
struct BindingUse {
  // Null unless it is staged.
  std::byte* staged = nullptr;
  size_t alignment = 1;
  // A kernel was given its own address.
  bool direct = false;
};

struct Recording {
  bool updatable() const { return segments.size() == 1; }

  // Launched in order.
  std::vector<Segment> segments;
  // The values that the nodes hold.
  std::vector<Binding> bindings;
  std::vector<BindingUse> binding_uses;
  size_t scratch_bytes = 0;
};

// Captures a stream into the segments of a Recording. The stream is never left
// capturing.
class RecordingWriter {
 public:
  RecordingWriter(const cuda::Context& context, cudaStream_t stream)
      : context_(context), stream_(stream) {}
  RecordingWriter(const RecordingWriter&) = delete;
  RecordingWriter& operator=(const RecordingWriter&) = delete;
  ~RecordingWriter() { EndSegment(); }

  absl::Status BeginSegment();
  void EndSegment();

  // Notes that the node just captured on `stream` holds a binding.
  absl::Status AddSite(cudaStream_t stream, PatchSite::Use use);

  // The first sign that the capture, rather than the body, failed.
  const absl::Status& broken() const { return broken_; }
  absl::Status NoteBroken(absl::Status status);

  Recording& recording() { return recording_; }

 private:
  const cuda::Context& context_;
  cudaStream_t stream_;
  bool capturing_ = false;
  absl::Status broken_;
  Recording recording_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_SESSION_RECORDING_H_
