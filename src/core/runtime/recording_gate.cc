#include "src/core/runtime/recording_gate.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <mutex>
#include <thread>
#include <utility>

#include "src/base/deadline.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {
namespace {

// A call that has been under way for this long is waiting for the GPU.
constexpr std::chrono::milliseconds kRecordingsPatience{100};
constexpr int kMaxDevices = 1024;

struct alignas(64) Slot {
  std::atomic<Target> target = Target::kNone;
};

// A call writes its slot and then reads `recording_count`. A recording does the
// opposite, so at least one of them sees the other.
constinit std::array<Slot, 64> slots;
constinit std::atomic<int> recording_count = 0;
constinit std::atomic<size_t> thread_count = 0;

constinit std::mutex gate_mutex;
constinit CallPass* listed_calls = nullptr;
constinit RecordingPass* recordings = nullptr;
constinit uint64_t last_ticket = 0;
constinit thread_local const CallPass* innermost_call = nullptr;

bool IsWholeDevice(Target target) { return target >= WholeDevice(kMaxDevices); }

std::atomic<Target>* ClaimSlot(Target target) {
  constinit thread_local size_t place = 0;
  if (place == 0) place = ++thread_count;
  for (size_t tries = 0; tries < slots.size(); ++tries, ++place) {
    std::atomic<Target>& slot = slots[place % slots.size()].target;
    Target none = Target::kNone;
    if (slot.compare_exchange_strong(none, target)) return &slot;
  }
  return nullptr;
}

// False if `is_held` still says so after `patience`.
template <typename IsHeld>
bool WaitWhile(std::unique_lock<std::mutex>& lock,
               std::chrono::nanoseconds patience, const IsHeld& is_held) {
  if (!is_held()) return true;
  const Deadline deadline = DeadlineAfter(patience);
  do {
    if (HasPassed(deadline)) return false;
    lock.unlock();
    std::this_thread::sleep_for(kPollInterval / 4);
    lock.lock();
  } while (is_held());
  return true;
}

}  // namespace

CallPass::CallPass(Target target, std::chrono::nanoseconds patience)
    : target_(target) {
  if (target == Target::kNone) return;
  outer_ = std::exchange(innermost_call, this);
  slot_ = ClaimSlot(target);
  if (slot_ != nullptr && recording_count == 0) return;
  std::unique_lock lock(gate_mutex);
  ticket_ = ++last_ticket;
  next_ = std::exchange(listed_calls, this);
  if (slot_ != nullptr) *std::exchange(slot_, nullptr) = Target::kNone;
  WaitWhile(lock, patience, [&] { return IsHeld(patience); });
  NoteTimeout(patience);
}

CallPass::~CallPass() {
  if (target_ == Target::kNone) return;
  innermost_call = outer_;
  if (slot_ != nullptr) slot_->store(Target::kNone, std::memory_order_release);
  if (ticket_ == 0) return;
  const std::lock_guard lock(gate_mutex);
  CallPass** link = &listed_calls;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

bool CallPass::IsHeld(std::chrono::nanoseconds patience) const {
  for (const RecordingPass* r = recordings; r != nullptr; r = r->next_) {
    // One that is waiting for this thread's outer call must let it finish.
    const bool waits_for_us = outer_ != nullptr && r->Covers(outer_->target_);
    if ((r->admitted_ || (r->ticket_ < ticket_ && !waits_for_us)) &&
        r->outwaited_ < patience && r->Holds(target_)) {
      return true;
    }
  }
  return false;
}

void CallPass::NoteTimeout(std::chrono::nanoseconds patience) {
  for (RecordingPass* r = recordings; r != nullptr; r = r->next_) {
    if (!r->admitted_ || !r->Holds(target_)) continue;
    r->outwaited_ = std::max(r->outwaited_, patience);
    timed_out_ = true;
  }
}

RecordingPass::RecordingPass(std::vector<Target> targets)
    : targets_(std::move(targets)) {
  std::unique_lock lock(gate_mutex);
  ticket_ = ++last_ticket;
  next_ = std::exchange(recordings, this);
  ++recording_count;
  // A wait for a stream that has begun is past CUDA's check for captures.
  admitted_ =
      WaitWhile(lock, kRecordingsPatience,
                [&] { return EarlierCall(ticket_) != Target::kNone; }) ||
      !IsWholeDevice(EarlierCall(ticket_));
}

bool RecordingPass::was_overtaken() const {
  const std::lock_guard lock(gate_mutex);
  return outwaited_.count() > 0;
}

void RecordingPass::Cover(Target target) {
  const std::lock_guard lock(gate_mutex);
  if (!Covers(target)) targets_.push_back(target);
}

void RecordingPass::CoverLegacyStream() {
  std::unique_lock lock(gate_mutex);
  const Target legacy = TargetOf(cudaStreamLegacy);
  if (Covers(legacy)) return;
  targets_.push_back(legacy);
  // The calls on its other targets are waiting for this recording.
  const uint64_t now = ++last_ticket;
  WaitWhile(lock, kRecordingsPatience,
            [&] { return EarlierCall(now, legacy) == legacy; });
}

void RecordingPass::NoteCaptureEnded() {
  const std::lock_guard lock(gate_mutex);
  std::erase_if(targets_, [](Target target) {
    return IsWholeDevice(target) || target == TargetOf(cudaStreamLegacy);
  });
}

void RecordingPass::Leave() {
  if (ticket_ == 0) return;
  const std::lock_guard lock(gate_mutex);
  RecordingPass** link = &recordings;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
  --recording_count;
  ticket_ = 0;
}

bool RecordingPass::Covers(Target target) const {
  return std::ranges::any_of(targets_, [target](Target covered) {
    return covered == target ||
           (target == kAnyDevice && IsWholeDevice(covered));
  });
}

// Of other threads' calls before `ticket`. A whole device, if any is on one.
Target RecordingPass::EarlierCall(uint64_t ticket, Target only) const {
  const auto is_own = [](const void* call_or_slot) {
    for (const CallPass* c = innermost_call; c != nullptr; c = c->outer_) {
      if (c == call_or_slot || c->slot_ == call_or_slot) return true;
    }
    return false;
  };
  Target found = Target::kNone;
  const auto consider = [&](const void* call_or_slot, Target target) {
    if (target > found && Covers(target) && !is_own(call_or_slot) &&
        (only == Target::kNone || target == only))
      found = target;
  };
  for (const Slot& slot : slots) consider(&slot.target, slot.target);
  for (const CallPass* c = listed_calls; c != nullptr; c = c->next_) {
    if (c->ticket_ < ticket) consider(c, c->target_);
  }
  return found;
}

absl::Status SynchronizeDevice(const cuda::Context& context) {
  GL_RETURN_IF_ERROR(CheckProcess());
  GL_RETURN_IF_ERROR(context.CheckAlive());
  const cuda::ContextScope scope(context);
  GL_RETURN_IF_ERROR(scope.status());
  int ordinal = 0;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuCtxGetDevice, &ordinal));
  const CallPass pass(WholeDevice(ordinal), kPatience);
  if (pass.timed_out()) {
    return absl::DeadlineExceededError(
        "cannot wait for the device, because a session has been recording for "
        "10 s. Its body may be waiting for this thread");
  }
  const cuda::CaptureModeScope relaxed;
  return cuda::Check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
}

}  // namespace graphlease::internal
