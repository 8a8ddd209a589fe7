#ifndef GRAPHLEASE_SRC_CORE_SESSION_DISPATCHER_H_
#define GRAPHLEASE_SRC_CORE_SESSION_DISPATCHER_H_

#include <cuda_runtime_api.h>

#include <string>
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

  using Match = GraphCache::Match;
  // Whether a new graph may take the place of one for other arguments.
  enum class Placement : bool { kInPlace, kBeside };

  static absl::Status CouldNotRecord(const absl::Status& cause);

  absl::Status CollectBindings(const Call& call);
  absl::Status CheckBindingDevices() const;
  absl::StatusOr<bool> CallerIsCapturing() const;
  absl::Status RefuseInCallersCapture(const char* call) const;
  // `entry` is null for RunEagerly().
  absl::Status InvokeEagerly(Entry* entry, const Call& call,
                             EagerReason reason);
  absl::Status InvokeAsGuest(const Call& call);
  // Leaves the variant outdated if it fails.
  bool Rebind(Variant& variant);
  // These discard a variant that fails. `call` is null for Replay().
  absl::Status Validate(Variant& variant, const Call* call);
  absl::Status ReplayVariant(Variant& variant, const Call* call);
  absl::Status Launch(Variant& variant, const Call* call,
                      bool is_replay = false);
  // Puts the drain marker behind work that was just queued, in whole or part.
  absl::Status Covered(absl::Status queued);

  // In dispatcher_recording.cc. `held` is a graph that cannot be replayed as it
  // is, and `old` is one to update.
  absl::Status CallBody(Entry& entry, const Call& call, const Match& held);
  absl::Status Confirm(const Call& call, const Match& held,
                       RecordResult& result);
  // So that Run() need not record a graph from Capture(). It runs nothing.
  void ConfirmAhead(Variant& variant, const Call& call);
  absl::Status FinishWithoutGraph(Entry& entry, const Call& call,
                                  RecordResult& result);
  absl::Status CacheAndLaunch(Entry& entry, const Call& call,
                              RecordResult& result, Variant* old,
                              Placement placement = Placement::kInPlace);
  absl::Status LaunchOnce(Entry& entry, const Call& call, RecordResult& result);
  absl::Status FallBack(Entry& entry, const Call& call,
                        const absl::Status& cause);
  absl::StatusOr<Variant*> Cache(Entry& entry, const Call& call,
                                 Recording& recording, Variant* old, bool pin);
  absl::StatusOr<Variant*> Store(Entry& entry, const Call& call,
                                 Recording& recording, Variant* old, bool pin);
  void NoteSetback(Entry& entry, const Call& call, std::string reason);
  void NoteChangedArgument(const Variant& old, const Call& call);
  void Distrust(Variant& variant);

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
