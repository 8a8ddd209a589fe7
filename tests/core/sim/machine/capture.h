// The rules of stream capture. A broken rule fails the current call, and
// invalidates the captures that it conflicts with.

#ifndef GRAPHLEASE_TESTS_CORE_SIM_MACHINE_CAPTURE_H_
#define GRAPHLEASE_TESTS_CORE_SIM_MACHINE_CAPTURE_H_

#include <memory>

#include <span>

#include "tests/core/sim/machine/machine.h"

namespace graphlease::sim {

void BeginCapture(Stream& stream, cudaStreamCaptureMode mode,
                  cudaGraph_t into = nullptr);
// Ends the capture even when it fails, unless it is called on the wrong stream.
cudaGraph_t EndCapture(Stream& stream);
// For a stream that is being destroyed.
void AbandonCapture(Stream& stream);

cudaStreamCaptureStatus CaptureStatusOf(const Stream& stream);

cudaGraphNode_t AppendNode(cudaGraph_t graph,
                           std::span<const cudaGraphNode_t> dependencies,
                           Action action);
void AddNode(Stream& stream, Action action);

// Makes `stream` wait for `event` when either is part of a capture.
void JoinCapture(Stream& stream, const Event& event);

// For a call that puts work on the stream.
void RequireUsable(const Stream& stream);
// For a call that cannot be captured.
void RequireNotCapturing(const Stream& stream);
// For a call that waits for, or polls, the event.
void RequireNotCaptured(const Event& event);
// For a call that waits for the whole context.
void RequireNoCaptureIn(const Context& context);
// For a call that CUDA counts as unsafe, which the capture modes decide about.
void RequireUnsafeCallAllowed();

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_MACHINE_CAPTURE_H_
