// The rotary embedding of a prompt, with its cache writes.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_ROTARY_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_ROTARY_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/rotary.h"

namespace graphlease::kernels {

// A position that is out of range raises the frame's index error, and its token
// is not written to a cache.
absl::StatusOr<Choice> Choose(const Target& target,
                              const RotaryEmbedding& rotary);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_ROTARY_H_
