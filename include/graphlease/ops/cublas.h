// Any cuBLAS routine inside a body. Link graphlease::ops.

#ifndef GRAPHLEASE_OPS_CUBLAS_H_
#define GRAPHLEASE_OPS_CUBLAS_H_

#include <cublas_v2.h>

#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"
#include "graphlease/recorder.h"

namespace graphlease::ops {

// A handle that is set to the recorder's stream and to a workspace in the
// session's arena, so that a recording gains no allocation nodes. Each call
// puts its pointer, math and atomics modes back to cuBLAS's defaults.
//
// The library owns it, and it is valid only on the body's thread until the body
// returns. Do not destroy it or set its stream.
// Routines that return a result to the host cannot be recorded, and scalars in
// host memory keep the value that they had while recording.
GRAPHLEASE_EXPORT absl::StatusOr<cublasHandle_t> CublasHandle(
    Recorder& recorder);

}  // namespace graphlease::ops

#endif  // GRAPHLEASE_OPS_CUBLAS_H_
