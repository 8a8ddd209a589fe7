#include "src/core/session/call_filter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/handles.h"
#include "src/core/cuda/pointers.h"
#include "src/core/runtime/handle_fate.h"

namespace graphlease::internal {
namespace {

using enum CallKind;

// A body that goes on for longer is polling for work that is only recorded.
constexpr int kMaxDroppedCalls = 1 << 16;

std::string TheBodyCalls(const GuardedCall& call, const char* how) {
  const bool is_chevrons = std::strcmp(call.name, "__cudaLaunchKernel") == 0;
  return is_chevrons
             ? absl::StrCat("the body launches a kernel with <<<>>>", how)
             : absl::StrCat("the body calls ", call.name, "()", how);
}

bool IsDefault(cudaStream_t stream) {
  return stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

bool Allocates(const GuardedCall& call) {
  return call.kind == kAllocate || call.kind == kAllocateAsync;
}

bool IsWork(const GuardedCall& call) {
  return call.kind == kLaunch || call.kind == kCopy ||
         call.kind == kHostFunction || call.kind == kUncapturable;
}

bool IsBlocking(cudaStream_t stream) {
  unsigned flags = cudaStreamNonBlocking;
  return GL_CUDA(cudaStreamGetFlags, stream, &flags).ok() &&
         flags != cudaStreamNonBlocking;
}

// On a stream of its own, which meets no capture.
absl::Status FillNow(const GuardedCall& call, const cuda::Context& context) {
  const cuda::CaptureModeScope relaxed;
  GL_ASSIGN_OR_RETURN(const cuda::Stream stream,
                      cuda::CreateNonBlockingStream(context));
  void* const to = const_cast<void*>(call.memory);
  GL_RETURN_IF_ERROR(
      call.other == nullptr
          ? GL_CUDA(cudaMemsetAsync, to, call.fill, call.bytes, stream.get())
          : GL_CUDA(cudaMemcpyAsync, to, call.other, call.bytes,
                    cudaMemcpyDefault, stream.get()));
  return GL_CUDA(cudaStreamSynchronize, stream.get());
}

}  // namespace

cudaError_t EagerCallFilter::OnCall(const GuardedCall& call, RealCall real) {
  // Without memory, a recording will have to show it.
  NoThrow([&] {
    if (call.kind == kRecordEvent) events_.NoteRecord(call.event, call.stream);
    return absl::OkStatus();
  }).IgnoreError();
  if (call.kind == kStreamWaitEvent) events_.NoteWait(call.event);
  if (call.kind == kDestroyEvent) events_.Forget(call.event);
  return InvokeBesideRecordings(call, real);
}

cudaError_t RecordingCallFilter::OnCall(const GuardedCall& call,
                                        RealCall real) {
  if (!writer_.is_recording()) return RunEagerly(call, real);
  if (FillsNewMemory(call) &&
      NoThrow([&] { return FillNow(call, run_.record().context); }).ok()) {
    ++run_.skipped().fills;
    return cudaSuccess;
  }
  bool admitted = false;
  const absl::Status status = NoThrow([&] {
    std::optional<std::string> objection = Admit(call);
    admitted = !objection.has_value();
    if (admitted) return absl::OkStatus();
    if (reason_.empty()) reason_ = *objection;
    // The body of an If() or While() is a capture inside the capture.
    using enum BodyRun::Rehearsal;
    if (!may_run_ || run_.rehearsal() == kPassed)
      return absl::FailedPreconditionError(*objection);
    if (run_.rehearsal() != kNotBegun) {
      run_.rehearsal() = kRefused;
      return absl::OkStatus();
    }
    writer_.FinishEagerly(run_.bindings().values());
    return absl::OkStatus();
  });
  if (!writer_.is_recording()) return RunEagerly(call, real);
  writer_.NoteBroken(status).IgnoreError();
  return admitted ? Capture(call, real) : Drop(call, real);
}

std::optional<std::string> RecordingCallFilter::Admit(const GuardedCall& call) {
  Surroundings& surroundings = writer_.recording().surroundings;
  switch (call.kind) {
    case kDestroyEvent:
      surroundings.Forget(call.event);
      return std::nullopt;
    case kDestroyStream:
      surroundings.Forget(call.stream);
      return std::nullopt;
    case kAllocate:
    case kFree:
      return TheBodyCalls(call, ", which a graph cannot repeat. Use Scratch()");
    case kUncapturable:
    case kUseStream:
    case kWaitForDevice:
    case kWaitForEvent:
    case kTimeEvents:
      return TheBodyCalls(
          call,
          ", which a graph cannot hold. Make the call in an Eager() step");
    case kStreamWaitEvent:
      if (IsDefault(call.stream)) break;
      if (!surroundings.NoteWait(call.event)) {
        return TheBodyCalls(call,
                            " for an event that it has not recorded. Use "
                            "Recorder::WaitEvent()");
      }
      if (!cuda::IsCapturing(call.stream)) {
        surroundings.NoteFork(call.stream);
        pass_.Cover(TargetOf(call.stream));
        if (IsBlocking(call.stream)) pass_.CoverLegacyStream();
      }
      return std::nullopt;
    default:
      break;
  }
  return AdmitOnStream(call);
}

std::optional<std::string> RecordingCallFilter::AdmitOnStream(
    const GuardedCall& call) {
  if (call.stream != writer_.stream() && !cuda::IsCapturing(call.stream)) {
    return TheBodyCalls(
        call, IsDefault(call.stream)
                  ? " on the default stream. Use recorder.stream()"
                  : " on a stream that is not recorded. Use recorder.stream()");
  }
  if (call.kind == kHostFunction) {
    return TheBodyCalls(call,
                        ", and the function may use up its argument. Queue it "
                        "in an Eager() step");
  }
  if (call.kind == kAllocateAsync) allocations_.emplace_back();
  if (call.kind == kFreeAsync && call.memory != nullptr &&
      std::erase_if(allocations_, [&](auto held) {
        return held.data() == call.memory;
      }) == 0) {
    return TheBodyCalls(call,
                        " for memory that it has not allocated. Free it after "
                        "Run()");
  }
  if (call.kind == kRecordEvent) {
    if (FateOf(call.event)->timed) {
      return TheBodyCalls(call,
                          " for an event that the program times. Use "
                          "Recorder::RecordEvent()");
    }
    writer_.recording().surroundings.NoteRecord(call.event, call.stream);
    pass_.Cover(TargetOf(call.event));
  }
  const auto is_pageable = [&](const void* address) {
    return address != nullptr && !IsGraphMemory(address) &&
           cuda::IsPageable(address).value_or(false);
  };
  if (call.kind == kCopy &&
      (is_pageable(call.memory) || is_pageable(call.other))) {
    return TheBodyCalls(call,
                        " with pageable host memory. Use pinned memory, a "
                        "Scalar, or an Eager() step");
  }
  return std::nullopt;
}

cudaError_t RecordingCallFilter::Capture(const GuardedCall& call,
                                         RealCall real) {
  const cudaError_t error = real();
  if (call.kind == kAllocateAsync && error == cudaSuccess)
    allocations_.back() = {*static_cast<std::byte* const*>(call.memory),
                           call.bytes};
  if (!cuda::IsCaptureError(error) || Allocates(call)) return error;
  // Something unseen broke the capture. The body will be called again.
  writer_.NoteBroken(NoThrow([&] { return cuda::ToStatus(error, call.name); }))
      .IgnoreError();
  if (last_error_.peek() == error) last_error_.take();
  return cudaSuccess;
}

// It is unknown to CUDA until the graph runs.
bool RecordingCallFilter::IsGraphMemory(const void* address) const {
  return std::ranges::any_of(
      allocations_, [&](std::span<const std::byte> held) {
        return reinterpret_cast<uintptr_t>(address) -
                   reinterpret_cast<uintptr_t>(held.data()) <
               held.size();
      });
}

// Lazy set-up is not repeated when its code runs again, and no work that is
// recorded so far can feed it.
bool RecordingCallFilter::FillsNewMemory(const GuardedCall& call) const {
  if (dropped_allocations_.empty() || !IsWork(call) || call.bytes == 0)
    return false;
  const auto id_of = [](const void* address) {
    return cuda::AllocationAt(reinterpret_cast<uint64_t>(address)).id;
  };
  const uint64_t id = id_of(call.memory);
  return id != 0 && id_of(call.other) == 0 && !IsGraphMemory(call.other) &&
         std::ranges::count(dropped_allocations_, id, id_of) > 0;
}

cudaError_t RecordingCallFilter::Drop(const GuardedCall& call, RealCall real) {
  // The body may keep what it allocates, and forget what it frees.
  const bool changes_the_host = Allocates(call) || call.kind == kFree ||
                                call.kind == kDestroyEvent ||
                                call.kind == kDestroyStream;
  if (!changes_the_host) {
    if (run_.skipped().calls == kMaxDroppedCalls)
      return cudaErrorStreamCaptureUnsupported;
    ++run_.skipped().calls;
    if (IsWork(call)) ++run_.skipped().work;
    return cudaSuccess;
  }
  // That code is about to run again, and may read what it frees here.
  if (may_run_ && call.kind == kFree && call.memory != nullptr &&
      std::erase(dropped_allocations_, call.memory) == 0) {
    NoThrow([&] {
      run_.skipped().frees.push_back(call.memory);
      return absl::OkStatus();
    }).IgnoreError();
    return cudaSuccess;
  }
  const cuda::CaptureModeScope relaxed;
  const cudaError_t error = real();
  if (error == cudaSuccess && call.kind == kAllocate &&
      call.memory != nullptr) {
    NoThrow([&] {
      dropped_allocations_.push_back(*static_cast<void* const*>(call.memory));
      return absl::OkStatus();
    }).IgnoreError();
  }
  return error;
}

cudaError_t RecordingCallFilter::RunEagerly(const GuardedCall& call,
                                            RealCall real) {
  // In an eager call, recorder.stream() would have been the leased stream.
  const bool leaves_the_stream = call.stream != writer_.stream();
  if (leaves_the_stream) writer_.OrderLeasedAfterPrivate();
  const cudaError_t error = InvokeBesideRecordings(call, real);
  if (leaves_the_stream) writer_.OrderPrivateAfterLeased();
  return error;
}

}  // namespace graphlease::internal
