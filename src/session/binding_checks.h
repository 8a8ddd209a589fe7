// What makes the memory that a call uses unfit to run, or to record.

#ifndef GRAPHLEASE_SRC_SESSION_BINDING_CHECKS_H_
#define GRAPHLEASE_SRC_SESSION_BINDING_CHECKS_H_

#include <span>

#include "absl/status/status.h"
#include "graphlease/internal/binding.h"
#include "src/session/patch_site.h"
#include "src/session/recording.h"

namespace graphlease::internal {

// Checks sizes and null addresses, and moves each slice's offset into its
// address.
absl::Status Normalize(std::span<Binding> bindings);

// Refuses memory of another device. Costs nothing on a machine with one GPU.
absl::Status CheckOnDevice(const Binding& binding, int device);

// A graph cannot stage pageable memory: it would read it later than an eager
// run does, and CUDA accepts a copy patched to it and then faults.
absl::Status CheckNotPageable(const Binding& binding);
// The same for the body's own copies, whose host end is often a local variable.
absl::Status CheckNoPageableCopy(const Recording& recording);

// A staged copy would not see, or would undo, writes through another binding.
absl::Status CheckNoOverlap(Bindings bindings, int staged_slot);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_SESSION_BINDING_CHECKS_H_
