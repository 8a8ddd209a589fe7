// Sessions, for C.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graphlease/session.h"
#include "src/base/status_macros.h"
#include "src/core/c_api/boundary.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct graphlease_session {
  graphlease::Session session;
  graphlease::internal::LastError last_error;
};

namespace graphlease::internal {
namespace {

// Its arguments are its words, and then its bindings.
class CCall final : public Call {
 public:
  CCall(const graphlease_call& call, LastError last_error)
      : Call({&type_tags_[call.frozen ? 1 : 0],
              {reinterpret_cast<const void*>(call.body)}},
             last_error),
        call_(call),
        bytes_(static_cast<const std::byte*>(call.arguments),
               call.argument_bytes),
        bindings_(call.bindings, call.binding_count) {}

  bool is_frozen() const override { return call_.frozen; }

  SavedArguments Save() const override {
    return std::make_shared<const Saved>(Saved{
        {bytes_.begin(), bytes_.end()}, {bindings_.begin(), bindings_.end()}});
  }

  int FirstChange(const SavedArguments& erased) const override {
    const auto& saved = *static_cast<const Saved*>(erased.get());
    if (!std::ranges::equal(bytes_, saved.bytes))
      return IndexAt(std::ranges::mismatch(bytes_, saved.bytes).in1 -
                     bytes_.begin());
    const auto [ours, theirs] = std::ranges::mismatch(
        bindings_, saved.bindings, [](const auto& a, const auto& b) {
          return a.kind == b.kind && a.bytes == b.bytes;
        });
    if (ours == bindings_.end() && theirs == saved.bindings.end())
      return kNoChange;
    return IndexAt(bytes_.size() + kWord - 1) +
           static_cast<int>(ours - bindings_.begin());
  }

  bool HasSameCallable(const SavedArguments& /*saved*/) const override {
    return true;
  }

  void CollectPointers(std::vector<PointerArgument>& pointers) const override {
    for (size_t at = 0; at + kWord <= bytes_.size(); at += kWord) {
      const void* word = nullptr;
      std::memcpy(static_cast<void*>(&word), &bytes_[at], kWord);
      pointers.push_back({word, IndexAt(at)});
    }
  }

  void CollectBindings(std::vector<Binding>& bindings) const override {
    for (size_t slot = 0; slot < bindings_.size(); ++slot)
      bindings.push_back(ToBinding(bindings_[slot], slot));
  }

  absl::Status Invoke(Recorder& recorder) const override {
    graphlease_recorder handle = {recorder, bindings_, last_error()};
    return FromC(call_.body(&handle, call_.arguments));
  }

 private:
  struct Saved {
    std::vector<std::byte> bytes;
    std::vector<graphlease_binding> bindings;
  };
  static constexpr size_t kWord = sizeof(void*);

  static int IndexAt(size_t offset) { return static_cast<int>(offset / kWord); }

  static inline char type_tags_[2] = {};

  const graphlease_call& call_;
  const std::span<const std::byte> bytes_;
  const std::span<const graphlease_binding> bindings_;
};

absl::Status CheckCall(const graphlease_call* call) {
  GL_RETURN_IF_ERROR(CheckStruct(call, "call"));
  GL_RETURN_IF_ERROR(
      NotNull(reinterpret_cast<const void*>(call->body), "body"));
  if (call->argument_bytes > 0)
    GL_RETURN_IF_ERROR(NotNull(call->arguments, "arguments"));
  if (call->binding_count > 0)
    GL_RETURN_IF_ERROR(NotNull(call->bindings, "bindings"));
  for (size_t slot = 0; slot < call->binding_count; ++slot) {
    const graphlease_binding& binding = call->bindings[slot];
    if (binding.kind < GRAPHLEASE_SCALAR ||
        (binding.kind == GRAPHLEASE_SCALAR && binding.data != nullptr &&
         binding.bytes > 0 && binding.bytes <= sizeof(Binding::Value)))
      continue;
    return absl::InvalidArgumentError(
        absl::StrCat("binding ", slot,
                     " is neither a buffer nor a scalar of 1 to 16 bytes"));
  }
  return absl::OkStatus();
}

// Calls `use` with the session and the key.
template <typename Use>
absl::Status WithKey(graphlease_session* session, const graphlease_key& key,
                     const Use& use) {
  GL_RETURN_IF_ERROR(NotNull(session, "session"));
  if (key.extent_count > 0) GL_RETURN_IF_ERROR(NotNull(key.extents, "extents"));
  return std::invoke(
      use, session->session,
      GraphKey(key.id, std::span(key.extents, key.extent_count)));
}

template <typename Use>
graphlease_status* WithCall(graphlease_session* session,
                            const graphlease_call* call, const Use& use) {
  return Answer([&]() -> absl::Status {
    GL_RETURN_IF_ERROR(CheckCall(call));
    return WithKey(session, call->key, [&](Session& open, const GraphKey& key) {
      return std::invoke(use, open, key, CCall(*call, session->last_error));
    });
  });
}

SessionOptions Convert(const graphlease_session_options& given) {
  SessionOptions options = {
      .name = TextOf(given.name),
      .eager_calls = given.eager_calls,
      .max_cached_graphs = given.max_cached_graphs,
      .max_variants_per_key = given.max_variants_per_key,
      .record_privately = given.record_privately,
      .require_capture = given.require_capture,
      .validate = given.validate,
      .arena = given.arena == nullptr ? nullptr : &given.arena->arena,
      .scratch_limit_bytes = given.scratch_limit_bytes,
      .record_in_green_context = given.record_in_green_context,
      .trust_bodies = given.trust_bodies};
  const auto set = [&](auto& hook, auto* function) {
    if (function != nullptr) hook = std::bind_front(function, given.user_data);
  };
  set(options.hooks.on_begin, given.on_begin);
  set(options.hooks.on_end, given.on_end);
  set(options.hooks.on_graph_end, given.on_graph_end);
  return options;
}

}  // namespace

struct SessionAccess {
  static constexpr auto kRun = &Session::RunCall;
  static constexpr auto kRunEagerly = &Session::RunCallEagerly;
  static constexpr auto kCapture = &Session::CaptureCall;
};

#pragma GCC visibility push(default)
extern "C" {

graphlease_status* graphlease_session_create(
    const graphlease_lease* lease, const graphlease_session_options* options,
    graphlease_session** session) {
  return Answer([&]() -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(static_cast<void*>(session), "session"));
    *session = nullptr;
    GL_RETURN_IF_ERROR(NotNull(lease, "lease"));
    SessionOptions converted;
    LastError last_error = {cudaPeekAtLastError, cudaGetLastError};
    if (options != nullptr) {
      GL_RETURN_IF_ERROR(CheckStruct(options, "options"));
      converted = Convert(*options);
      if (options->peek_at_last_error != nullptr &&
          options->get_last_error != nullptr)
        last_error = {options->peek_at_last_error, options->get_last_error};
    }
    GL_ASSIGN_OR_RETURN(
        Session made, Session::Create(lease->token, std::move(converted), {}));
    *session = new graphlease_session{std::move(made), last_error};
    return absl::OkStatus();
  });
}

graphlease_status* graphlease_session_run(graphlease_session* session,
                                          const graphlease_call* call) {
  return WithCall(session, call, SessionAccess::kRun);
}

graphlease_status* graphlease_session_run_eagerly(graphlease_session* session,
                                                  const graphlease_call* call) {
  return WithCall(session, call,
                  [](Session& open, const GraphKey&, const Call& converted) {
                    return (open.*SessionAccess::kRunEagerly)(converted);
                  });
}

graphlease_status* graphlease_session_capture(graphlease_session* session,
                                              const graphlease_call* call) {
  return WithCall(session, call, SessionAccess::kCapture);
}

graphlease_status* graphlease_session_replay(graphlease_session* session,
                                             graphlease_key key) {
  return Answer([&] { return WithKey(session, key, &Session::Replay); });
}

graphlease_status* graphlease_session_evict(graphlease_session* session,
                                            graphlease_key key) {
  return Answer([&] { return WithKey(session, key, &Session::Evict); });
}

graphlease_status* graphlease_session_synchronize(graphlease_session* session) {
  return Answer([&] {
    return session == nullptr ? NotNull(session, "session")
                              : session->session.Synchronize();
  });
}

graphlease_status* graphlease_session_close(graphlease_session* session) {
  return Answer([&] {
    return session == nullptr ? NotNull(session, "session")
                              : session->session.Close({});
  });
}

graphlease_status* graphlease_session_get_stats(
    const graphlease_session* session, graphlease_session_stats* stats,
    size_t size) {
  return Answer([&]() -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(session, "session"));
    GL_RETURN_IF_ERROR(NotNull(stats, "stats"));
    GL_RETURN_IF_ERROR(CheckSize(size, sizeof(*stats), "stats"));
    const SessionStats now = session->session.stats();
    const EagerReasons& reasons = now.eager_reasons;
    *stats = {.captures = now.captures,
              .replays = now.replays,
              .updates = now.updates,
              .unreplayed_updates = now.unreplayed_updates,
              .evictions = now.evictions,
              .patches = now.patches,
              .cached_graphs = now.cached_graphs,
              .scratch_bytes = now.scratch_bytes,
              .eager_runs = now.eager_runs,
              .fallbacks = now.fallbacks,
              .warming_up = reasons.warming_up,
              .requested = reasons.requested,
              .cache_full = reasons.cache_full,
              .backing_off = reasons.backing_off,
              .caller_capturing = reasons.caller_capturing,
              .no_work = reasons.no_work};
    now.last_fallback_reason.copy(stats->last_fallback_reason,
                                  sizeof(stats->last_fallback_reason) - 1);
    return absl::OkStatus();
  });
}

void graphlease_session_free(graphlease_session* session) { delete session; }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace graphlease::internal
