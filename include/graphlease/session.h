#ifndef GRAPHLEASE_SESSION_H_
#define GRAPHLEASE_SESSION_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <source_location>
#include <string>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/arena.h"
#include "graphlease/graph_info.h"
#include "graphlease/graph_key.h"
#include "graphlease/internal/call.h"
#include "graphlease/internal/export.h"
#include "graphlease/recorder.h"
#include "graphlease/stream_lease.h"

namespace graphlease {
namespace internal {
class SessionState;
struct SessionAccess;
}  // namespace internal

// Lets an allocator that makes no CUDA call keep a graph's temporaries apart:
// docs/libraries.md. Each is optional, is called under the session's lock, and
// may not call this library. `recording` names a graph, and comes again when
// that graph's body is recorded once more, which must get the same addresses.
struct RecordingHooks {
  // Before the body is recorded on `stream`.
  std::function<void(uint64_t recording, cudaStream_t stream)> on_begin = {};
  // After it, however it ended.
  std::function<void(uint64_t recording)> on_end = {};
  // Once for each `recording`, when nothing of that recording runs or can run,
  // and at the latest when the session closes.
  std::function<void(uint64_t recording)> on_graph_end = {};
};

struct SessionOptions {
  // Shown in messages.
  std::string name = {};
  // How often a key's body runs eagerly before it is recorded. With zero, a
  // body may do no lazy set-up.
  int eager_calls = 1;
  // The most graphs kept, those pinned by Capture() aside. With zero, Run()
  // never records.
  size_t max_cached_graphs = 256;
  // The most graphs kept under one key, for arguments that come back.
  size_t max_variants_per_key = 8;
  // Records on a private stream, so that calls which the guard does not see may
  // use the leased one meanwhile.
  bool record_privately = false;
  // Makes a broken recording an error instead of an eager run.
  bool require_capture = false;
  // Checks for silent faults at every call, slowly: docs/validation.md. The
  // environment variable GRAPHLEASE_VALIDATE=1 does the same.
  bool validate = false;
  // An arena on the same lease to share. Only Create() reads the pointer.
  const Arena* arena = nullptr;
  // The limit of the arena that the session makes when it shares none.
  size_t scratch_limit_bytes = std::numeric_limits<size_t>::max();
  // Records privately, in a green context, where no other thread's call can
  // fail or break the recording. A wait or a stray launch in another library
  // does not break it either, so the bodies must have none. Where the driver
  // makes no green context, calls run eagerly.
  bool record_in_green_context = false;
  // Vouches that a body's recording depends on its arguments alone, and that
  // the memory that it uses outlives its graph. Any recording that CUDA accepts
  // is then replayed, with no second one to confirm it.
  bool trust_bodies = false;
  RecordingHooks hooks = {};
};

// Eager runs by their reason. With SessionStats::fallbacks, they add up to
// SessionStats::eager_runs.
struct EagerReasons {
  // Among a key's first `eager_calls`.
  int64_t warming_up = 0;
  // RunEagerly(), or a session that keeps no graphs.
  int64_t requested = 0;
  // The key has not yet come often enough to take another's place.
  int64_t cache_full = 0;
  // A pause after recordings that broke or were never replayed.
  int64_t backing_off = 0;
  // The work went into a graph that the caller was capturing.
  int64_t caller_capturing = 0;
  // The body queued nothing, as for an empty batch.
  int64_t no_work = 0;
};

struct SessionStats {
  // Recordings that became a new executable graph.
  int64_t captures = 0;
  // Launches of a cached graph, those that a recording confirmed included.
  int64_t replays = 0;
  // Recordings that updated an executable graph in place.
  int64_t updates = 0;
  // Calls that ran their body without a graph of this session.
  int64_t eager_runs = 0;
  // Graphs dropped, by the budget or by Evict().
  int64_t evictions = 0;
  // Graph nodes patched because a binding changed.
  int64_t patches = 0;
  // Calls that left no graph, because a replay could have differed from them.
  int64_t fallbacks = 0;
  // The latest cause of that, or of a key that is recorded at every call.
  std::string last_fallback_reason;
  size_t cached_graphs = 0;
  // Device memory that the session's arena holds.
  size_t scratch_bytes = 0;
  EagerReasons eager_reasons;
  // Recordings that replaced a graph before its first replay, because a plain
  // argument had changed. Passed as a Scalar or a binding, it would replay.
  int64_t unreplayed_updates = 0;
};

// Runs bodies on a leased stream, and replays them as CUDA graphs.
//
// A body is a function, a lambda without captures, or a member function with
// its object as the first argument. It takes a Recorder& and the arguments,
// puts its work on the recorder's stream, and returns absl::Status or nothing.
// That work runs exactly once for each Run(); the body's effects on the host
// may repeat or be skipped. A body may not run, close or release anything of
// this library.
//
// A session may end before or after its lease and arena. Move-only. All calls
// but moving and destroying the handle are thread-safe.
class GRAPHLEASE_EXPORT Session {
 public:
  GRAPHLEASE_SAME_ABSEIL static absl::StatusOr<Session> Create(
      const LeaseToken& token, SessionOptions options = {},
      std::source_location where = std::source_location::current());

  Session() = default;
  Session(Session&& other) noexcept = default;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  // Queues the work of body(recorder, args...) without waiting for it. A key's
  // first call is eager, its second is recorded, its third confirms that
  // recording, and later ones replay. When the body or an argument differs from
  // the recording, so does the graph. Pointers compare by address, and
  // one to pageable host memory makes the call eager unless the body is Frozen.
  template <typename Body, typename... Args>
  absl::Status Run(const GraphKey& key, Body&& body, Args&&... args) {
    return RunCall(
        key, internal::TrackedCall<std::decay_t<Body>, std::decay_t<Args>...>(
                 body, args...));
  }

  // Queues the body's work under the lease's protection and never records it,
  // so the body may have captures.
  template <typename Body, typename... Args>
  absl::Status RunEagerly(Body&& body, Args&&... args) {
    return RunCallEagerly(
        internal::BodyCall<std::decay_t<Body>, std::decay_t<Args>...>(body,
                                                                      args...));
  }

  // Records and uploads a graph and runs nothing, so the body's lazy set-up
  // must be done. The graph is kept until Evict(key).
  template <typename Body, typename... Args>
  absl::Status Capture(const GraphKey& key, Body&& body, Args&&... args) {
    return CaptureCall(
        key, internal::TrackedCall<std::decay_t<Body>, std::decay_t<Args>...>(
                 body, args...));
  }

  // Launches the key's latest graph with the arguments that it last had.
  absl::Status Replay(const GraphKey& key);

  // Forgets the key and its graphs. Launches in flight finish.
  absl::Status Evict(const GraphKey& key);

  // Waits for the work that this session has queued. It never touches the
  // stream.
  absl::Status Synchronize();

  // Waits, then frees all that the session holds. Later calls fail. Idempotent;
  // the destructor calls it.
  absl::Status Close(
      std::source_location where = std::source_location::current());

  // Still answers after the session has closed.
  SessionStats stats() const;

  // The key's latest graph, counted or as Graphviz text.
  absl::StatusOr<GraphInfo> Inspect(const GraphKey& key) const;
  absl::StatusOr<std::string> DumpGraphviz(const GraphKey& key) const;

 private:
  friend struct internal::SessionAccess;

  absl::Status RunCall(const GraphKey& key, const internal::Call& call);
  absl::Status RunCallEagerly(const internal::Call& call);
  absl::Status CaptureCall(const GraphKey& key, const internal::Call& call);

  std::shared_ptr<internal::SessionState> state_;
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SESSION_H_
