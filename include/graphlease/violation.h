// A violation is a leased stream destroyed before its lease was released. The
// library drains and closes what was on the stream, reports, and lets the
// destroy go on. All functions here are thread-safe.

#ifndef GRAPHLEASE_VIOLATION_H_
#define GRAPHLEASE_VIOLATION_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "graphlease/internal/export.h"

namespace graphlease {

struct Violation {
  // For identification only: the stream is being destroyed.
  cudaStream_t stream = nullptr;
  // Each lease, session and arena on the stream, with where it was made.
  std::vector<std::string> holders;
  // The whole report, with its remedy.
  std::string message;
};

using ViolationHandler = std::function<void(const Violation&)>;

// Replaces the handler and returns the one before. An empty handler stands for
// the default, which writes the message to standard error. A handler runs on
// the thread that destroys the stream; replace it before what it uses ends.
GRAPHLEASE_EXPORT ViolationHandler
SetViolationHandler(ViolationHandler handler);

// The number of violations seen in this process.
GRAPHLEASE_EXPORT int64_t ViolationCount();

}  // namespace graphlease

#endif  // GRAPHLEASE_VIOLATION_H_
