#ifndef GRAPHLEASE_SRC_CORE_SESSION_BODY_INVOKER_H_
#define GRAPHLEASE_SRC_CORE_SESSION_BODY_INVOKER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/internal/call.h"
#include "graphlease/session.h"
#include "src/core/cuda/stream_factory.h"
#include "src/core/graph/recording.h"
#include "src/core/graph/recording_writer.h"
#include "src/core/lease/stream_record.h"
#include "src/core/memory/scratch_arena.h"
#include "src/core/recorder/branch_resources.h"
#include "src/core/recorder/fault_trail.h"
#include "src/core/runtime/recording_gate.h"
#include "src/core/session/recording_hooks.h"

namespace graphlease::internal {

// How an attempt to record ended.
struct RecordResult {
  enum class Outcome : uint8_t {
    // These have a recording, and none of its work has run.
    kRecorded,
    kEmpty,
    kOnlyOnce,
    // The body went on eagerly, and `status` is its result.
    kRanEagerly,
    // None of the body's work has run, because of `status`.
    kBroken,
    kBodyFailed,
    // Running the body again would not help, or would repeat work.
    kFailed,
  };

  Outcome outcome;
  absl::Status status = {};
  // What the body does that no replay can, if that is known.
  std::string reason = {};
  Recording recording = {};
  // Another thread waited in vain, and would again.
  bool was_overtaken = false;
  // Holds other threads off until the work is queued.
  std::unique_ptr<RecordingPass> pass = nullptr;
};

// The three ways in which a session calls a body. Needs the stream's lock, with
// its context current.
class BodyInvoker {
 public:
  struct EagerResult {
    absl::Status status;
    bool leaves_an_event = false;
  };

  // `fault_trail` is null unless the session validates.
  BodyInvoker(const StreamRecord& record, const SessionOptions& options,
              ScratchArena& arena, FaultTrail* fault_trail);

  EagerResult InvokeEagerly(const Call& call, Bindings bindings);
  // Into the capture that the caller has open on the stream.
  absl::Status InvokeAsGuest(const Call& call, Bindings bindings);
  // Unless `may_run`, the outcome is never kRanEagerly. `earlier` is null, or a
  // recording of the same call, whose memory the hooks may then hand out again.
  RecordResult Record(const Call& call, Bindings bindings, bool may_run,
                      const Recording* earlier, unsigned char stack_filler = 0);

  bool validates() const { return fault_trail_ != nullptr; }
  bool trusts() const { return trusts_; }
  HookCaller& hooks() { return hooks_; }

 private:
  absl::StatusOr<cudaStream_t> StreamToRecordOn();
  absl::StatusOr<std::vector<Target>> TargetsOf(cudaStream_t stream) const;
  RecordResult RecordOn(cudaStream_t stream, const Call& call,
                        Bindings bindings, RecordingPass& pass, bool may_run,
                        unsigned char stack_filler);
  RecordResult Judge(Recording recording, const RecordingPass& pass) const;

  const StreamRecord& record_;
  const bool record_privately_;
  const bool in_green_context_;
  const bool trusts_;
  ScratchArena& arena_;
  FaultTrail* const fault_trail_;
  cuda::StreamFactory streams_;
  BranchResources resources_;
  HookCaller hooks_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_BODY_INVOKER_H_
