// The part of testing::Gate that needs no GoogleTest. Not public.

#ifndef GRAPHLEASE_TESTING_INTERNAL_STREAM_HOLD_H_
#define GRAPHLEASE_TESTING_INTERNAL_STREAM_HOLD_H_

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdint>

#include "absl/status/status.h"
#include "graphlease/internal/export.h"

namespace graphlease::internal {

struct HoldSlot;

class GRAPHLEASE_EXPORT StreamHold {
 public:
  StreamHold() = default;
  StreamHold(const StreamHold&) = delete;
  StreamHold& operator=(const StreamHold&) = delete;

  absl::Status Begin(cudaStream_t stream, std::chrono::nanoseconds timeout);
  void Open();
  // Opens, and fails if the hold had given way. Call it once.
  absl::Status End();

 private:
  HoldSlot* slot_ = nullptr;
  uint64_t ticket_ = 0;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_TESTING_INTERNAL_STREAM_HOLD_H_
