// What recording a body yields.

#ifndef GRAPHLEASE_SRC_CORE_GRAPH_RECORDING_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_RECORDING_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/internal/binding.h"
#include "src/core/cuda/handles.h"
#include "src/core/cuda/pointers.h"
#include "src/core/graph/copied_buffers.h"
#include "src/core/graph/eager_step.h"
#include "src/core/graph/patch_site.h"
#include "src/core/lease/stream_record.h"

namespace graphlease::internal {

// What Recorder::Launch() knows of a node without asking CUDA, which is slow.
struct KnownLaunch {
  cudaKernel_t kernel;
  std::array<unsigned, 3> cluster;

  friend bool operator==(const KnownLaunch&, const KnownLaunch&) = default;
};

// A graph, and the step that follows it.
struct Segment {
  // The graph, then the bodies of its conditional nodes.
  std::vector<cudaGraph_t> graphs() const;
  // Whether `launches` are all of its nodes.
  bool is_known() const {
    return conditional_bodies.empty() && launches.size() == node_count;
  }

  cuda::Graph graph;
  // Top-level nodes only.
  size_t node_count = 0;
  // Owned by `graph`.
  std::vector<cudaGraph_t> conditional_bodies;
  std::vector<KnownLaunch> launches;
  std::vector<PatchSite> sites;
  // Every segment but the last has one.
  std::optional<EagerStep> step;
};

// What a recording takes for granted about a binding, besides its size.
struct BindingUse {
  // Null unless it is staged.
  std::byte* staged = nullptr;
  size_t alignment = 1;
  // A kernel was given its own address.
  bool direct = false;
  // Where the copy kernel finds it, if that stages it.
  cuda::Reach reach = cuda::Reach::kNowhere;
};

struct Recording {
  bool empty() const {
    return segments.size() == 1 && segments[0].node_count == 0;
  }
  bool updatable() const {
    return segments.size() == 1 && segments[0].conditional_bodies.empty();
  }
  // Call once it is complete.
  absl::Status FindCopiedBuffers();

  // Launched in order.
  std::vector<Segment> segments;
  // The values that the nodes hold.
  std::vector<Binding> bindings;
  std::vector<BindingUse> binding_uses;
  size_t scratch_bytes = 0;
  // Kernels that stage a buffer.
  size_t copy_kernels = 0;
  CopiedBuffers copied_buffers;
};

// Captures a stream into the segments of a Recording. The stream is never left
// capturing.
class RecordingWriter {
 public:
  RecordingWriter(const StreamRecord& record, cudaStream_t stream)
      : record_(record), stream_(stream) {}
  RecordingWriter(const RecordingWriter&) = delete;
  RecordingWriter& operator=(const RecordingWriter&) = delete;
  ~RecordingWriter() { EndSegment(); }

  absl::Status BeginSegment();
  void EndSegment();
  // Ends this segment with `step`, and begins the next.
  absl::Status AddStep(EagerStep step);

  // Notes that the node just captured on `stream` holds a binding.
  absl::Status AddSite(cudaStream_t stream, PatchSite::Use use);

  // The first sign that the capture, rather than the body, failed.
  const absl::Status& broken() const { return broken_; }
  absl::Status NoteBroken(absl::Status status);

  Recording& recording() { return recording_; }
  Segment& segment() { return recording_.segments.back(); }

 private:
  const StreamRecord& record_;
  cudaStream_t stream_;
  bool capturing_ = false;
  absl::Status broken_;
  Recording recording_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_RECORDING_H_
