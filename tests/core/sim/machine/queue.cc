#include "tests/core/sim/machine/queue.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/capture.h"
#include "tests/core/sim/machine/handles.h"

namespace graphlease::sim {
namespace {

constexpr size_t kMaxQueuedLaunches = 1021;
constexpr int kPollsThatCountAsWaiting = 3;

bool Reached(const Position& position) {
  return position.stream == nullptr ||
         position.stream->finished >= position.count;
}

bool AreOrdered(const Stream& a, const Stream& b) {
  return a.context == b.context && a.kind != b.kind &&
         a.kind != Stream::Kind::kNonBlocking &&
         b.kind != Stream::Kind::kNonBlocking;
}

bool Pass(GateState& gate) {
  if (gate.open) return true;
  if (!std::exchange(gate.has_waiter, true)) machine().changed.notify_all();
  gate.timed_out = std::chrono::steady_clock::now() >= gate.deadline;
  gate.open = gate.timed_out;
  return gate.open;
}

// Whether `work` is over. In a dead context the rest of it is skipped.
bool Finish(Work& work, Context& context) {
  if (context.fatal_error != cudaSuccess) return true;
  if (!std::all_of(work.after.begin(), work.after.end(), Advance)) return false;
  if (work.gate != nullptr) return Pass(*work.gate);
  if (work.program == nullptr) return true;
  const std::vector<Action>& actions = work.program->actions;
  for (;
       work.next_action < actions.size() && context.fatal_error == cudaSuccess;
       ++work.next_action) {
    const Action& action = actions[work.next_action];
    if (const auto* host = std::get_if<HostAction>(&action)) {
      if (work.host_function_returned == nullptr) {
        work.host_function_returned = StartCallback(host->function, host->data);
      }
      if (!*work.host_function_returned) return false;
      work.host_function_returned = nullptr;
    } else if (!Execute(action, context.device)) {
      context.fatal_error = cudaErrorIllegalAddress;
    }
  }
  return true;
}

}  // namespace

Position TailOf(const std::shared_ptr<Stream>& stream) {
  return {stream, stream->finished + stream->queue.size()};
}

Position Enqueue(const std::shared_ptr<Stream>& stream, Work work) {
  for (const std::shared_ptr<Stream>& other : machine().all_streams) {
    if (AreOrdered(*stream, *other)) work.after.push_back(TailOf(other));
  }
  std::erase_if(work.after, Reached);
  if (work.program != nullptr || work.gate != nullptr || !work.after.empty()) {
    stream->queue.push_back(std::move(work));
    stream->polls = 0;
  }
  return TailOf(stream);
}

void Submit(const std::shared_ptr<Stream>& stream,
            absl::FunctionRef<Action()> make) {
  RequireUsable(*stream);
  if (stream->capture != nullptr) {
    // Stays set if `make` fails the call.
    stream->capture->invalidated = true;
    AddNode(*stream, make());
    stream->capture->invalidated = false;
    return;
  }
  auto program = std::make_shared<Program>();
  program->actions.push_back(make());
  Enqueue(stream, {.program = std::move(program)});
  WaitForRoom(stream);
}

void WaitForRoom(const std::shared_ptr<Stream>& stream) {
  if (stream->queue.size() > kMaxQueuedLaunches) {
    WaitFor({stream, TailOf(stream).count - kMaxQueuedLaunches});
  }
}

bool Advance(const Position& position) {
  while (!Reached(position)) {
    Stream& stream = *position.stream;
    if (!Finish(stream.queue.front(), *stream.context)) return false;
    stream.queue.pop_front();
    ++stream.finished;
  }
  return true;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): must outlive the wait.
void WaitFor(Position position) {
  while (!Advance(position)) AwaitChange();
  if (position.stream != nullptr) RequireAlive(*position.stream->context);
}

void WaitForContext(const std::shared_ptr<Context>& context) {
  std::vector<Position> tails;
  for (const std::shared_ptr<Stream>& stream : machine().all_streams) {
    if (stream->context == context) tails.push_back(TailOf(stream));
  }
  for (const Position& tail : tails) WaitFor(tail);
}

void Poll(const Position& position, int& polls) {
  if (Reached(position)) return;
  polls = std::min(polls + 1, kPollsThatCountAsWaiting);
  Require(polls == kPollsThatCountAsWaiting && Advance(position),
          cudaErrorNotReady);
  RequireAlive(*position.stream->context);
}

std::optional<std::string> PendingUserOf(uintptr_t begin, uintptr_t end) {
  for (const std::shared_ptr<Stream>& stream : machine().all_streams) {
    if (stream->context->fatal_error != cudaSuccess) continue;
    for (const Work& work : stream->queue) {
      if (work.program == nullptr) continue;
      const std::vector<Action>& actions = work.program->actions;
      for (size_t i = work.next_action; i < actions.size(); ++i) {
        for (const uintptr_t address : AddressesOf(actions[i])) {
          if (address >= begin && address < end) return NameOf(actions[i]);
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace graphlease::sim
