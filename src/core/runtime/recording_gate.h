// Keeps recordings apart from the calls of other threads that would break them,
// or fail because of them. Whichever comes first goes first, and nobody waits
// without a timeout. Thread-safe, and allocates nothing on a call's way.

#ifndef GRAPHLEASE_SRC_CORE_RUNTIME_RECORDING_GATE_H_
#define GRAPHLEASE_SRC_CORE_RUNTIME_RECORDING_GATE_H_

#include <cuda_runtime_api.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/internal/export.h"
#include "src/core/cuda/context.h"

namespace graphlease::internal {

// What a call touches: a stream, an event or a whole device.
enum class Target : uintptr_t { kNone = 0 };

inline Target TargetOf(const void* stream_or_event) {
  return Target{reinterpret_cast<uintptr_t>(stream_or_event)};
}
// No handle lies at the top of the address space.
constexpr Target WholeDevice(int ordinal) {
  return Target{~static_cast<uintptr_t>(ordinal + 1)};
}
// For a thread that has no device yet.
inline constexpr Target kAnyDevice = WholeDevice(-1);

// A call that goes ahead after this fails, and breaks the recording.
inline constexpr std::chrono::seconds kPatience{10};

// Lives around a call. A thread's own recording never holds it.
class CallPass {
 public:
  // Waits, for at most `patience`, until no recording covers `target`.
  CallPass(Target target, std::chrono::nanoseconds patience);
  CallPass(const CallPass&) = delete;
  CallPass& operator=(const CallPass&) = delete;
  ~CallPass();

  bool timed_out() const { return timed_out_; }

 private:
  friend class RecordingPass;

  // These need the gate's mutex.
  bool IsHeld(std::chrono::nanoseconds patience) const;
  void NoteTimeout(std::chrono::nanoseconds patience);

  const Target target_;
  // Where it is announced while no recording is about. Otherwise it is listed.
  std::atomic<Target>* slot_ = nullptr;
  CallPass* next_ = nullptr;
  uint64_t ticket_ = 0;
  bool timed_out_ = false;
  // This thread's pass around this one, if any.
  const CallPass* outer_ = nullptr;
};

// Lives from before a capture begins until its work is queued.
class RecordingPass {
 public:
  // Waits briefly for calls on `targets` that are under way.
  explicit RecordingPass(std::vector<Target> targets);
  RecordingPass(const RecordingPass&) = delete;
  RecordingPass& operator=(const RecordingPass&) = delete;
  ~RecordingPass() { Leave(); }

  // False if another thread is still waiting for the whole device.
  bool admitted() const { return admitted_; }
  // Whether a call grew tired of waiting, and went ahead.
  bool was_overtaken() const;

  void Cover(Target target);
  // For when a blocking stream joins. Waits briefly for calls under way.
  void CoverLegacyStream();
  // Lets calls on the device and the default stream go ahead. A step may make
  // one, and must not wait for another session's step that does the same.
  void NoteCaptureEnded();
  // Idempotent.
  void Leave();

 private:
  friend class CallPass;

  // These need the gate's mutex.
  bool Covers(Target target) const;
  bool Holds(Target target) const {
    return thread_ != std::this_thread::get_id() && Covers(target);
  }
  Target EarlierCall(uint64_t ticket, Target only = Target::kNone) const;

  const std::thread::id thread_ = std::this_thread::get_id();
  std::vector<Target> targets_;
  RecordingPass* next_ = nullptr;
  uint64_t ticket_ = 0;
  bool admitted_ = false;
  // The longest wait that was in vain. The body may be waiting for that thread,
  // so no call waits as long again.
  std::chrono::nanoseconds outwaited_ = {};
};

// Waits for all work on the context's device, and never meets a recording of
// any session: kDeadlineExceeded if one stays open for 10 s. Not for a body.
GRAPHLEASE_EXPORT absl::Status SynchronizeDevice(const cuda::Context& context);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RUNTIME_RECORDING_GATE_H_
