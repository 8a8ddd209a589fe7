#ifndef GRAPHLEASE_SRC_SESSION_BODY_RUN_H_
#define GRAPHLEASE_SRC_SESSION_BODY_RUN_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/internal/call.h"
#include "src/lease/stream_record.h"
#include "src/memory/scratch_source.h"
#include "src/session/lane_equipment.h"
#include "src/session/patch_site.h"
#include "src/session/recording.h"

namespace graphlease::internal {

// One call of a body: the scratch that it has taken, and how it has used its
// bindings. Needs the stream's lock, with its context current.
class BodyRun {
 public:
  struct Setting {
    const StreamRecord& record;
    ScratchSource& scratch;
    // By lane. A deque, because lanes refer to theirs while it grows.
    std::deque<LaneEquipment>& equipment;
    Bindings bindings;
    // Null unless the session is recording.
    RecordingWriter* writer = nullptr;
  };

  explicit BodyRun(const Setting& setting);

  // Calls the body, then copies staged bindings back. Throws nothing.
  absl::Status Invoke(const Call& call, cudaStream_t stream);

  absl::StatusOr<std::byte*> Scratch(size_t count, size_t element_bytes);

  // Adds `handle` to a launch's parameters, and to `kernel.parameters` too if
  // it must be patched when the binding changes.
  absl::Status AddParameter(const Binding& handle, size_t size,
                            BoundKernel& kernel);
  absl::StatusOr<void*> Stage(const Binding& handle, cudaStream_t stream);
  bool IsAligned(const Binding& handle, size_t bytes);

  // Remembers that the work just queued on `stream` holds a binding.
  absl::Status NoteSite(cudaStream_t stream, PatchSite::Use use);
  // Fails the run with `status`, even if the body drops it.
  absl::Status NoteFailure(absl::Status status);
  const absl::Status& failure() const { return failure_; }

  const StreamRecord& record() const { return setting_.record; }
  LaneEquipment& equipment(size_t lane);

 private:
  absl::Status CheckHandle(const Binding& handle) const;
  absl::Status Fill(const Binding& binding, std::byte* staged,
                    cudaStream_t stream);
  absl::Status Copy(const BoundCopy& copy, cudaStream_t stream);
  absl::Status CopyBack(cudaStream_t stream);
  absl::Status CheckLastError(const LastError& last_error, cudaError_t before);

  const Setting setting_;
  std::vector<BindingUse> uses_;
  size_t scratch_bytes_ = 0;
  absl::Status failure_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_SESSION_BODY_RUN_H_
