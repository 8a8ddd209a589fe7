#ifndef GRAPHLEASE_SRC_CORE_SESSION_BODY_INVOKER_H_
#define GRAPHLEASE_SRC_CORE_SESSION_BODY_INVOKER_H_

#include <cuda_runtime_api.h>

#include "absl/status/status.h"
#include "graphlease/internal/call.h"
#include "graphlease/session.h"
#include "src/core/cuda/stream_factory.h"
#include "src/core/graph/patch_site.h"
#include "src/core/graph/recording.h"
#include "src/core/lease/stream_record.h"
#include "src/core/memory/scratch_arena.h"
#include "src/core/recorder/branch_resources.h"
#include "src/core/recorder/fault_trail.h"
#include "src/core/session/validation.h"

namespace graphlease::internal {

// How an attempt to record ended.
struct RecordResult {
  absl::Status status = {};
  // The fault is not the body's, and none of its work has run.
  bool broken = false;
  Recording recording = {};
};

// The three ways in which a session calls a body. Needs the stream's lock, with
// its context current.
class BodyInvoker {
 public:
  // `fault_trail` is null unless the session validates.
  BodyInvoker(const StreamRecord& record, const SessionOptions& options,
              ScratchArena& arena, FaultTrail* fault_trail);

  absl::Status InvokeEagerly(const Call& call, Bindings bindings);
  // Into the capture that the caller has open on the stream.
  absl::Status InvokeAsGuest(const Call& call, Bindings bindings);
  RecordResult Record(const Call& call, Bindings bindings,
                      unsigned char stack_filler = Baseline::kFiller);

  bool validates() const { return fault_trail_ != nullptr; }

 private:
  const StreamRecord& record_;
  const bool record_privately_;
  const bool in_green_context_;
  ScratchArena& arena_;
  FaultTrail* const fault_trail_;
  cuda::StreamFactory streams_;
  BranchResources resources_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_BODY_INVOKER_H_
