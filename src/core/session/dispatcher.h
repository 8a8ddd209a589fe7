#ifndef GRAPHLEASE_SRC_CORE_SESSION_DISPATCHER_H_
#define GRAPHLEASE_SRC_CORE_SESSION_DISPATCHER_H_

#include <cuda_runtime_api.h>

#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/graph_key.h"
#include "graphlease/internal/call.h"
#include "graphlease/session.h"
#include "src/core/graph/executable.h"
#include "src/core/graph/recording.h"
#include "src/core/lease/stream_record.h"
#include "src/core/memory/scratch_arena.h"
#include "src/core/recorder/fault_trail.h"
#include "src/core/session/body_invoker.h"
#include "src/core/session/drain_marker.h"
#include "src/core/session/graph_cache.h"
#include "src/core/session/session_counters.h"

namespace graphlease::internal {

// The working part of an open session: decides how each call runs, and runs it.
// Needs the stream's lock, with its context current.
class Dispatcher {
 public:
  // `fault_trail` is null unless the session validates.
  Dispatcher(const StreamRecord& record, const SessionOptions& options,
             ScratchArena& arena, DrainMarker& marker,
             SessionCounters& counters, FaultTrail* fault_trail);

  absl::Status Run(const GraphKey& key, const Call& call);
  absl::Status RunEagerly(const Call& call);
  absl::Status Capture(const GraphKey& key, const Call& call);
  absl::Status Replay(const GraphKey& key);
  absl::Status Evict(const GraphKey& key);
  absl::StatusOr<const Executable*> Latest(const GraphKey& key);

 private:
  using Entry = GraphCache::Entry;
  using Variant = GraphCache::Variant;

  // How an attempt to record and cache a graph ended.
  struct Attempt {
    Variant* variant = nullptr;
    absl::Status status = {};
    // The fault is not the body's, and none of its work has run.
    bool broken = false;
    // What an update replaced. Destroying it can wait until the GPU is busy.
    Recording spent = {};
  };

  absl::Status CollectBindings(const Call& call);
  absl::Status CheckBindingDevices() const;
  absl::StatusOr<bool> CallerIsCapturing() const;
  absl::Status RefuseInCallersCapture(const char* call) const;

  absl::Status RunUncached(Entry& entry, const Call& call, bool pin = false);
  absl::Status InvokeEagerly(const Call& call, EagerReason reason);
  absl::Status InvokeAsGuest(const Call& call);
  // `call` is null for Replay(). Discards a variant that fails.
  absl::Status Validate(Variant& variant, const Call* call);
  absl::Status ReplayVariant(Variant& variant);
  absl::Status Launch(Variant& variant);
  // Puts the drain marker behind work that was just queued, in whole or part.
  absl::Status Covered(absl::Status queued);

  Attempt RecordAndCache(Entry& entry, const Call& call, bool pin);

  absl::StatusOr<Variant*> Cache(Entry& entry, const Call& call,
                                 Recording& recording, bool pin);
  absl::StatusOr<Variant*> LatestVariant(const GraphKey& key);
  void Discard(Variant& variant);
  void PublishCacheCounters();

  const StreamRecord& record_;
  const bool require_capture_;
  ScratchArena& arena_;
  DrainMarker& marker_;
  SessionCounters& counters_;

  // Those of the call in progress. A member, so that a replay allocates
  // nothing.
  std::vector<Binding> bindings_;
  // Declared before the cache, so that graphs end before library handles.
  BodyInvoker invoker_;
  GraphCache cache_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_DISPATCHER_H_
