#include "graphlease/session.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/lease/end_of_handle.h"
#include "src/core/session/dispatcher.h"
#include "src/core/session/session_state.h"

namespace graphlease {
namespace {

using internal::Call;
using internal::Dispatcher;
using internal::Executable;
using internal::SessionState;

const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The API's boundary: nothing is thrown, and a failure names the session.
template <typename Use>
auto WithState(const std::shared_ptr<SessionState>& handle, const Use& use) {
  using Result = decltype(use(*handle));
  return internal::NoThrow([&]() -> Result {
    // Our own reference, because a body may end the handle.
    const std::shared_ptr<SessionState> state = handle;
    if (state == nullptr) {
      return absl::FailedPreconditionError(
          "the Session is empty: it was moved from or never made");
    }
    Result result = internal::NoThrow([&] { return use(*state); });
    if (result.ok()) return result;
    return state->Explain(StatusOf(result));
  });
}

template <typename Use>
auto WithRunner(const std::shared_ptr<SessionState>& handle, const Use& use) {
  return WithState(handle,
                   [&](SessionState& state) { return state.WithRunner(use); });
}

absl::Status CloseInDestructor(SessionState& state) {
  return state.DrainAndClose({});
}

}  // namespace

absl::StatusOr<Session> Session::Create(const LeaseToken& token,
                                        SessionOptions options,
                                        std::source_location where) {
  return internal::NoThrow([&]() -> absl::StatusOr<Session> {
    Session session;
    GL_ASSIGN_OR_RETURN(session.state_,
                        SessionState::Open(token, options, where));
    return session;
  });
}

Session& Session::operator=(Session&& other) noexcept {
  Session taken(std::move(other));
  state_.swap(taken.state_);
  return *this;
}

Session::~Session() { internal::EndHandle(state_, CloseInDestructor); }

absl::Status Session::RunCall(const GraphKey& key, const Call& call) {
  return WithRunner(state_, [&](Dispatcher& r) { return r.Run(key, call); });
}

absl::Status Session::RunCallEagerly(const Call& call) {
  return WithRunner(state_, [&](Dispatcher& r) { return r.RunEagerly(call); });
}

absl::Status Session::CaptureCall(const GraphKey& key, const Call& call) {
  return WithRunner(state_,
                    [&](Dispatcher& r) { return r.Capture(key, call); });
}

absl::Status Session::Replay(const GraphKey& key) {
  return WithRunner(state_, [&](Dispatcher& r) { return r.Replay(key); });
}

absl::Status Session::Evict(const GraphKey& key) {
  return WithRunner(state_, [&](Dispatcher& r) { return r.Evict(key); });
}

absl::Status Session::Synchronize() {
  return WithState(state_, [](SessionState& s) { return s.Synchronize(); });
}

absl::Status Session::Close(std::source_location where) {
  return WithState(state_, [&](SessionState& state) {
    return state.DrainAndClose(
        absl::StrCat("closed at ", internal::Where(where)));
  });
}

SessionStats Session::stats() const {
  return state_ == nullptr ? SessionStats() : state_->stats();
}

absl::StatusOr<GraphInfo> Session::Inspect(const GraphKey& key) const {
  return WithRunner(state_,
                    [&](Dispatcher& dispatcher) -> absl::StatusOr<GraphInfo> {
                      GL_ASSIGN_OR_RETURN(const Executable* const graph,
                                          dispatcher.Latest(key));
                      return graph->Inspect();
                    });
}

absl::StatusOr<std::string> Session::DumpGraphviz(const GraphKey& key) const {
  return WithRunner(state_,
                    [&](Dispatcher& dispatcher) -> absl::StatusOr<std::string> {
                      GL_ASSIGN_OR_RETURN(const Executable* const graph,
                                          dispatcher.Latest(key));
                      return graph->ToGraphviz();
                    });
}

}  // namespace graphlease
