// The library's process-wide state, which it makes on first use.

#ifndef GRAPHLEASE_RUNTIME_H_
#define GRAPHLEASE_RUNTIME_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include "absl/status/status.h"
#include "graphlease/internal/export.h"

namespace graphlease {

// Frees all process-wide state. Every lease must be released first; otherwise
// this names the live ones and changes nothing. The library may be used again
// afterwards.
//
// Optional: at exit the library drains live leases and leaves the rest to the
// operating system. Thread-safe, but it destroys pooled cuBLAS handles, which
// breaks any capture that another thread has open.
GRAPHLEASE_SAME_ABSEIL GRAPHLEASE_EXPORT absl::Status Shutdown();

}  // namespace graphlease

#endif  // GRAPHLEASE_RUNTIME_H_
