// One kernel for any elementwise expression; also copies, casts and fills.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_ELEMENTWISE_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_ELEMENTWISE_H_

#include <cstddef>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/elementwise.h"

namespace graphlease::kernels {

absl::StatusOr<Choice> Choose(const Target& target,
                              const Elementwise& elementwise);

// Copies between views of equal dims, converting the type if it differs.
absl::Status Copy(Frame& frame, const View& from, const View& to);

// Copies all of a buffer into another that is no smaller.
absl::Status CopyBytes(Recorder& recorder, const In<std::byte>& from,
                       const Out<std::byte>& to);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_ELEMENTWISE_H_
