#ifndef GRAPHLEASE_SRC_SESSION_LANE_H_
#define GRAPHLEASE_SRC_SESSION_LANE_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/recorder.h"
#include "src/session/body_run.h"

namespace graphlease::internal {

// The state behind a Recorder: one stream's share of a body's run.
class Lane {
 public:
  Lane(BodyRun& run, size_t index, cudaStream_t stream)
      : run_(run), index_(index), stream_(stream), recorder_(this) {}

  static Lane& Of(const Recorder& recorder) { return *recorder.lane_; }

  BodyRun& run() const { return run_; }
  LaneEquipment& equipment() const { return run_.equipment(index_); }
  cudaStream_t stream() const { return stream_; }
  Recorder& recorder() { return recorder_; }

  absl::Status Launch(cudaKernel_t kernel, const LaunchShape& shape,
                      std::span<const KernelArgument> arguments);
  absl::StatusOr<void*> Workspace(size_t bytes);

 private:
  BodyRun& run_;
  const size_t index_;
  cudaStream_t stream_;
  Recorder recorder_;
  std::span<std::byte> workspace_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_SESSION_LANE_H_
