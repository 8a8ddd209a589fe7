// Which graphs a session keeps, and when recording another is worth it. Makes
// no CUDA call of its own. Needs the stream's lock.
//
// Invariants: a key is in `keys_without_graphs_` exactly when it has no
// variant, and a variant is in `unpinned_` exactly when it is not pinned. Both
// lists are bounded, and run from the least to the most recently used.

#ifndef GRAPHLEASE_SRC_CORE_SESSION_GRAPH_CACHE_H_
#define GRAPHLEASE_SRC_CORE_SESSION_GRAPH_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/graph_key.h"
#include "graphlease/internal/call.h"
#include "graphlease/session.h"
#include "src/core/graph/executable.h"
#include "src/core/graph/patch_site.h"
#include "src/core/session/eager_reason.h"
#include "src/core/session/evidence.h"

namespace graphlease::internal {

class GraphCache {
 public:
  struct Entry;

  // A body with the arguments that it was recorded for.
  struct Signature {
    bool Matches(const Call& call) const {
      return HasArgumentsOf(call) && call.HasSameCallable(arguments);
    }
    bool HasArgumentsOf(const Call& call) const {
      return body == call.body() &&
             call.FirstChange(arguments) == Call::kNoChange;
    }

    BodyId body;
    SavedArguments arguments;
  };

  // One graph of a key.
  struct Variant {
    Signature signature;
    std::unique_ptr<Executable> executable;
    Entry* entry = nullptr;
    Evidence evidence = {};
    int64_t replays = 0;
    // Since its latest update.
    bool was_replayed = false;
    // It may then only be updated or destroyed.
    bool is_outdated = false;
    // The cause of that, unless something was freed.
    absl::Status patch_error = {};
    bool pinned = false;
    // An attempt to confirm it came to nothing, so the next waits its turn.
    bool is_doubted = false;
    std::list<Variant*>::iterator position = {};
  };

  // How a body has fared under a key.
  struct History {
    BodyId body;
    // Successful eager calls since it last had a graph evicted.
    int64_t eager_calls = 0;
    int setbacks = 0;
    // Calls to run eagerly before the next attempt to record.
    int64_t pause = 0;
    // Recordings that did not equal the graph that they were to confirm.
    int mismatches = 0;
    // In a row.
    int unreplayed_updates = 0;
    // As seen in its latest eager call.
    bool leaves_an_event = false;
    bool was_overtaken = false;
  };

  struct Entry {
    const GraphKey* key = nullptr;
    // Latest first.
    std::list<Variant> variants;
    // Arguments whose graph was updated away. If they return, they get a graph
    // of their own.
    std::vector<Signature> displaced;
    std::vector<History> histories;
    std::list<Entry*>::iterator position = {};
    // Keeps that list node while the key has graphs, so that losing the last
    // allocates nothing.
    std::list<Entry*> parked_position;
  };

  // The graph that a call's arguments select, if any.
  struct Match {
    Variant* exact() const { return is_exact ? variant : nullptr; }

    Variant* variant = nullptr;
    // If not, it was recorded from another callable of the same type.
    bool is_exact = false;
  };

  explicit GraphCache(const SessionOptions& options);

  Entry* Find(const GraphKey& key);
  Entry& FindOrAdd(const GraphKey& key);
  static Match Select(Entry& entry, const Call& call, Bindings bindings);
  // Makes `variant` its key's latest graph and the last to be evicted.
  void Touch(Variant& variant);

  // For a call that matched no variant. Empty if it should be recorded.
  std::optional<EagerReason> WhyNotRecord(Entry& entry, const BodyId& body);
  History& HistoryOf(Entry& entry, const BodyId& body) const;
  // Backs off after a recording that came to nothing.
  void NoteSetback(Entry& entry, const BodyId& body);
  // Another thread waited for a recording in vain. The second time, the body is
  // taken to wait for that thread, and the next pause is the longest.
  void NoteOvertaken(Entry& entry, const BodyId& body);

  // The variant whose executable a new recording should update, if any.
  Variant* ChooseForUpdate(Entry& entry, const Call& call) const;
  // Notes that `variant` now holds the recording with `signature`.
  void NoteUpdate(Variant& variant, Signature signature, bool pin);
  void NoteDisplaced(Entry& entry, Signature signature) const;
  // Evicts others as the budgets demand.
  Variant& Add(Entry& entry, Signature signature,
               std::unique_ptr<Executable> executable, bool pin);

  // Drops a variant that can no longer be launched.
  void Discard(Variant& variant);
  void Evict(Entry& entry);

  size_t graph_count() const { return graph_count_; }
  int64_t evictions() const { return evictions_; }

 private:
  struct KeyHash {
    size_t operator()(const GraphKey& key) const;
  };

  void EvictForBudget();
  void EvictSurplusVariant(Entry& entry, bool pinned);

  const int64_t eager_calls_;
  const size_t max_graphs_;
  const size_t max_variants_;

  std::unordered_map<GraphKey, Entry, KeyHash> entries_;
  std::list<Variant*> unpinned_;
  std::list<Entry*> keys_without_graphs_;
  // Eager calls asked of a key on top of `eager_calls_` while the cache is
  // full. It grows while graphs are evicted before they have paid back.
  int64_t admission_toll_ = 0;
  size_t graph_count_ = 0;
  int64_t evictions_ = 0;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_GRAPH_CACHE_H_
