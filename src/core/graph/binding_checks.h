// What makes the memory that a call uses unfit to run, or to record.

#ifndef GRAPHLEASE_SRC_CORE_GRAPH_BINDING_CHECKS_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_BINDING_CHECKS_H_

#include <span>

#include "absl/status/status.h"
#include "graphlease/internal/binding.h"
#include "src/core/graph/patch_site.h"

namespace graphlease::internal {

inline bool HasMemory(const Binding& binding) {
  return binding.kind != BindingKind::kScalar && binding.bytes > 0;
}

// Checks sizes and null addresses, and moves each slice's offset into its
// address.
absl::Status Normalize(std::span<Binding> bindings);

// Refuses memory of another device. Costs nothing on a machine with one GPU.
absl::Status CheckOnDevice(const Binding& binding, int device);

// For a buffer that the copy kernel cannot stage.
absl::Status WhyOutOfReach(const Binding& buffer);

// A graph would read pageable memory later than an eager run does.
absl::Status CheckNotPageable(const Binding& binding);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_BINDING_CHECKS_H_
