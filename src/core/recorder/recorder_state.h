#ifndef GRAPHLEASE_SRC_CORE_RECORDER_RECORDER_STATE_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_RECORDER_STATE_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/internal/call.h"
#include "graphlease/internal/control_flow.h"
#include "graphlease/recorder.h"
#include "src/core/recorder/body_run.h"
#include "src/core/recorder/branch_resources.h"

namespace graphlease::internal {

// The state behind a Recorder: the stream on which a body, or the branch of it
// that is running now, puts its work.
class RecorderState {
 public:
  RecorderState(BodyRun& run, BranchResources& resources, cudaStream_t stream)
      : run_(run), resources_(resources), stream_(stream) {}

  static RecorderState& Of(const Recorder& recorder) {
    return *recorder.state_;
  }

  absl::Status InvokeBody(const Call& call);
  // The body's one Recorder follows into the branch, so a branch that uses the
  // outer one through a lambda's capture is still right.
  absl::Status InvokeBranch(const Branch& branch, BranchResources& resources,
                            cudaStream_t stream);

  absl::Status Launch(std::string_view name, const KernelHandle& kernel,
                      const LaunchShape& shape,
                      std::span<const KernelArgument> arguments);
  absl::Status InvokeInScope(const Branch& part);
  absl::Status RecordEvent(cudaEvent_t event);
  absl::Status WaitEvent(cudaEvent_t event);
  absl::StatusOr<void*> Stage(const Binding& handle);
  absl::Status Eager(StepFunction function, const LastError& last_error,
                     std::span<const KernelArgument> arguments);

  BodyRun& run() const { return run_; }
  BranchResources& resources() const { return resources_; }
  cudaStream_t stream() const { return stream_; }

 private:
  // Puts each binding's address or value in its place, and launches.
  absl::Status LaunchBound(const KernelHandle& kernel, const LaunchShape& shape,
                           std::span<const KernelArgument> arguments);

  void NoteNodeOf(cudaEvent_t event);

  BodyRun& run_;
  BranchResources& resources_;
  cudaStream_t stream_;
  Recorder* recorder_ = nullptr;
  bool is_branch_ = false;
  int scopes_ = 0;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_RECORDER_STATE_H_
