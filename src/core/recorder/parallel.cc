#include "src/core/recorder/parallel.h"

#include <cuda_runtime_api.h>

#include <cstddef>

#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"

namespace graphlease::internal {
namespace {

struct Fork {
  cudaStream_t stream;
  cudaEvent_t done;
};

// A branch that is not joined would escape every drain, so this insists.
absl::Status Join(const Fork& fork, cudaStream_t stream) {
  return cuda::Insist([&] {
    GL_RETURN_IF_ERROR(GL_CUDA(cudaEventRecord, fork.done, fork.stream));
    return GL_CUDA(cudaStreamWaitEvent, stream, fork.done, 0);
  });
}

absl::Status RunBranch(RecorderState& state, const Branch& branch,
                       BranchResources& resources, cudaEvent_t start) {
  Fork fork = {};
  GL_ASSIGN_OR_RETURN(fork.stream, resources.stream());
  GL_ASSIGN_OR_RETURN(fork.done, resources.event());
  if (RecordingWriter* writer = state.run().writer()) {
    writer->branches().NoteRecord(start, state.stream());
    writer->branches().NoteFork(fork.stream);
  }
  GL_RETURN_IF_ERROR(GL_CUDA(cudaStreamWaitEvent, fork.stream, start, 0));
  ScratchCursor& scratch = state.run().scratch();
  const size_t outer_peak = scratch.BeginBranch();
  absl::Status status = state.InvokeBranch(branch, resources, fork.stream);
  scratch.EndBranch(outer_peak);
  // The next branch starts from `start`, so it does not wait for this join.
  status.Update(Join(fork, state.stream()));
  return status;
}

}  // namespace

absl::Status RunInParallel(RecorderState& state,
                           std::span<const Branch> branches) {
  GL_ASSIGN_OR_RETURN(cudaEvent_t start, state.resources().event());
  GL_RETURN_IF_ERROR(GL_CUDA(cudaEventRecord, start, state.stream()));
  for (size_t i = 0; i < branches.size(); ++i) {
    GL_RETURN_IF_ERROR(
        RunBranch(state, branches[i], state.resources().branch(i), start));
  }
  return absl::OkStatus();
}

}  // namespace graphlease::internal
