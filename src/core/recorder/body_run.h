#ifndef GRAPHLEASE_SRC_CORE_RECORDER_BODY_RUN_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_BODY_RUN_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/internal/call.h"
#include "src/core/graph/patch_site.h"
#include "src/core/graph/recording_writer.h"
#include "src/core/lease/stream_record.h"
#include "src/core/memory/scratch_source.h"
#include "src/core/recorder/binding_table.h"
#include "src/core/recorder/branch_resources.h"
#include "src/core/recorder/fault_trail.h"
#include "src/core/recorder/kernel_launcher.h"
#include "src/core/recorder/scratch_cursor.h"

namespace graphlease::internal {

// One call of a body, and what all its branches share. Needs the stream's lock,
// with its context current.
class BodyRun {
 public:
  struct Setting {
    const StreamRecord& record;
    ScratchSource& scratch;
    Bindings bindings;
    // Null unless validating.
    FaultTrail* fault_trail = nullptr;
    // Null unless the session is recording.
    RecordingWriter* writer = nullptr;
    // The work goes into a capture of the caller's.
    bool is_guest = false;
  };

  // Of the outermost If() or While() that is being captured.
  enum class Rehearsal { kNotBegun, kRunning, kRefused, kPassed };
  // What a rehearsal has asked of CUDA outside its graph, and not been given.
  struct Skipped {
    size_t work = 0;
    // Of new memory. These were made after all.
    size_t fills = 0;
    int calls = 0;
    std::vector<const void*> frees;
  };

  explicit BodyRun(const Setting& setting)
      : setting_(setting),
        scratch_(setting.scratch),
        launcher_(setting.record.device, setting.writer),
        bindings_(setting.bindings, scratch_, launcher_, setting.writer,
                  setting.is_guest) {}

  // Calls the body, then copies staged bindings back. Throws nothing.
  absl::Status Invoke(const Call& call, BranchResources& resources,
                      cudaStream_t stream);

  // Fails the run with `status`, even if the body drops it.
  absl::Status NoteFailure(absl::Status status);
  // The same for a failure of the capture, which running eagerly would avoid.
  absl::Status NoteBroken(absl::Status status);

  const absl::Status& failure() const { return failure_; }
  const StreamRecord& record() const { return setting_.record; }
  FaultTrail* fault_trail() const { return setting_.fault_trail; }
  // Null also once the body has gone on eagerly.
  RecordingWriter* writer() const { return IfRecording(setting_.writer); }
  bool is_guest() const { return setting_.is_guest; }
  bool is_captured() const { return is_guest() || writer() != nullptr; }
  ScratchCursor& scratch() { return scratch_; }
  KernelLauncher& launcher() { return launcher_; }
  BindingTable& bindings() { return bindings_; }
  Rehearsal& rehearsal() { return rehearsal_; }
  Skipped& skipped() { return skipped_; }

 private:
  const Setting setting_;
  ScratchCursor scratch_;
  KernelLauncher launcher_;
  BindingTable bindings_;
  absl::Status failure_;
  Rehearsal rehearsal_ = Rehearsal::kNotBegun;
  Skipped skipped_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_BODY_RUN_H_
