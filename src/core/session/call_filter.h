// What a session does about the CUDA calls that the guard sees a body make.

#ifndef GRAPHLEASE_SRC_CORE_SESSION_CALL_FILTER_H_
#define GRAPHLEASE_SRC_CORE_SESSION_CALL_FILTER_H_

#include <cuda_runtime_api.h>

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graphlease/internal/call.h"
#include "src/core/graph/recording_writer.h"
#include "src/core/graph/surroundings.h"
#include "src/core/recorder/body_run.h"
#include "src/core/runtime/guarded_call.h"
#include "src/core/runtime/recording_gate.h"

namespace graphlease::internal {

inline constexpr char kLeavesAnEvent[] =
    "the body calls cudaEventRecord() for an event that it does not wait for, "
    "and a graph would not record it. Use Recorder::RecordEvent()";

// Watches an eager call, for what a recording would show too late.
class EagerCallFilter final : public CallObserver {
 public:
  cudaError_t OnCall(const GuardedCall& call, RealCall real) override;
  bool leaves_an_event() const { return events_.LeavesAnEvent(); }

 private:
  Surroundings events_;
};

// Keeps out of a recording each call that would break it, escape it, or mean
// something else in it. The body sees none of them fail.
class RecordingCallFilter final : public CallObserver {
 public:
  // At such a call, the body goes on eagerly if `may_run`. Otherwise the call
  // is dropped and the recording is broken.
  RecordingCallFilter(BodyRun& run, RecordingWriter& writer,
                      RecordingPass& pass, LastError last_error, bool may_run)
      : run_(run),
        writer_(writer),
        pass_(pass),
        last_error_(last_error),
        may_run_(may_run) {}

  cudaError_t OnCall(const GuardedCall& call, RealCall real) override;

  // About the first such call, or empty.
  std::string TakeReason() { return std::move(reason_); }

 private:
  // Notes a call that may be captured, or says what is wrong with it.
  std::optional<std::string> Admit(const GuardedCall& call);
  std::optional<std::string> AdmitOnStream(const GuardedCall& call);
  cudaError_t Capture(const GuardedCall& call, RealCall real);
  bool IsGraphMemory(const void* address) const;
  bool FillsNewMemory(const GuardedCall& call) const;
  cudaError_t Drop(const GuardedCall& call, RealCall real);
  cudaError_t RunEagerly(const GuardedCall& call, RealCall real);

  BodyRun& run_;
  RecordingWriter& writer_;
  RecordingPass& pass_;
  const LastError last_error_;
  const bool may_run_;
  // What cudaMallocAsync() has given the body.
  std::vector<std::span<const std::byte>> allocations_;
  // What it has allocated outside the graph, while its calls were dropped.
  std::vector<const void*> dropped_allocations_;
  std::string reason_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_CALL_FILTER_H_
