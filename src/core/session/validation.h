// The checks of validation mode. All need the stream's lock, with its context
// current.

#ifndef GRAPHLEASE_SRC_CORE_SESSION_VALIDATION_H_
#define GRAPHLEASE_SRC_CORE_SESSION_VALIDATION_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/session.h"
#include "src/core/graph/recording.h"
#include "src/core/lease/watch.h"
#include "src/core/session/graph_snapshot.h"

namespace graphlease::internal {

// By the option or by GRAPHLEASE_VALIDATE.
absl::StatusOr<bool> WantsValidation(const SessionOptions& options);

// Null, after saying once which checks that turns off, if CUPTI cannot be had.
std::unique_ptr<Watch> StartWatchOrWarn();

// Lives around a recording, and finds a kernel that was launched outside it.
class EscapeDetector final : public LaunchObserver {
 public:
  void OnLaunch(cudaStream_t stream, const char* symbol) override;
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

// Fills the stack that a body is about to use, so that the padding of the
// structs that it passes to kernels holds `filler` rather than leftovers.
void FillStack(unsigned char filler);

// What a cached graph is checked against before each replay.
class Baseline {
 public:
  // Records the body once more, after FillStack(filler).
  using Rerecord =
      absl::FunctionRef<absl::StatusOr<Recording>(unsigned char filler)>;

  static constexpr unsigned char kFiller = 0;

  // `recording` was made after FillStack(kFiller).
  static absl::StatusOr<std::unique_ptr<Baseline>> Of(
      const Recording& recording);

  // Fails if memory whose address the graph holds is no longer that allocation.
  absl::Status CheckBuffers() const;
  // Fails if the body would now record something else.
  absl::Status CheckBody(Rerecord record) const;

 private:
  struct Buffer {
    uint64_t address;
    uint64_t id;
    size_t node;
  };

  GraphSnapshot snapshot_;
  std::vector<Buffer> buffers_;
  std::vector<size_t> alignments_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_VALIDATION_H_
