// The whole core API. Names in graphlease::internal are not part of it.
//
// Streams and buffers stay the caller's. A lease must be released before its
// stream is destroyed, and a buffer must outlive the work queued on it. All
// else may end in any order, on any thread.
//
// Every failure is an absl::Status, and no call throws:
//   kFailedPrecondition  a lifetime was misused
//   kInvalidArgument     a bad argument
//   kResourceExhausted   out of memory, or past a limit
//   kDeadlineExceeded    a timed call ran out of time
//   kUnavailable         no driver or no GPU
//   kAborted             the CUDA context is dead

#ifndef GRAPHLEASE_GRAPHLEASE_H_
#define GRAPHLEASE_GRAPHLEASE_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include "graphlease/arena.h"
#include "graphlease/bindings.h"
#include "graphlease/buckets.h"
#include "graphlease/frozen.h"
#include "graphlease/graph_key.h"
#include "graphlease/parameter_struct.h"
#include "graphlease/recorder.h"
#include "graphlease/runtime.h"
#include "graphlease/session.h"
#include "graphlease/stream_lease.h"
#include "graphlease/version.h"
#include "graphlease/violation.h"

#endif  // GRAPHLEASE_GRAPHLEASE_H_
