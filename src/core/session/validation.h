// The checks of validation mode. All need the stream's lock, with its context
// current.

#ifndef GRAPHLEASE_SRC_CORE_SESSION_VALIDATION_H_
#define GRAPHLEASE_SRC_CORE_SESSION_VALIDATION_H_

#include <cuda_runtime_api.h>

#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/session.h"
#include "src/core/graph/recording.h"
#include "src/core/graph/recording_writer.h"
#include "src/core/lease/watch.h"
#include "src/core/session/footprint.h"

namespace graphlease::internal {

// By the option or by GRAPHLEASE_VALIDATE.
absl::StatusOr<bool> WantsValidation(const SessionOptions& options);

// Null, after saying once which checks that turns off, if CUPTI cannot be had.
std::unique_ptr<Watch> StartWatchOrWarn();

// Lives around a recording, and finds work that left it past the guard.
class EscapeDetector final : public WorkObserver {
 public:
  EscapeDetector(const RecordingWriter& writer, cudaStream_t leased)
      : writer_(writer), leased_(leased) {}

  void OnLaunch(cudaStream_t stream, const char* symbol) override;
  void OnTransfer(cudaStream_t stream, const char* call) override;
  const absl::Status& status() const { return status_; }

 private:
  const RecordingWriter& writer_;
  cudaStream_t leased_;
  absl::Status status_;
};

// Records the body once more on a stack that holds `filler`. Gives nothing if
// the capture broke, which says nothing about the graph.
using Rerecord = absl::FunctionRef<absl::StatusOr<std::optional<Recording>>(
    unsigned char filler)>;

// Fails if a replay of `held` would not be what the body does now.
absl::Status CheckReplay(const Recording& held, Footprint& footprint,
                         cudaStream_t stream, Rerecord record);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_VALIDATION_H_
