// The places in a recorded graph that hold a binding's address or value.

#ifndef GRAPHLEASE_SRC_CORE_GRAPH_PATCH_SITE_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_PATCH_SITE_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstring>
#include <span>
#include <variant>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "graphlease/internal/binding.h"
#include "src/core/graph/kernel_launch.h"

namespace graphlease::internal {

using Bindings = std::span<const Binding>;

// Of the same address, or the same scalar. A std::array's == would go byte by
// byte.
inline bool SameBytes(const Binding& a, const Binding& b) {
  return std::memcmp(a.value.data(), b.value.data(), sizeof(a.value)) == 0;
}

// A binding, or a slice of one, as a parameter of a kernel.
struct BoundParameter {
  size_t index;
  int slot;
  size_t offset;
  // The field, if the parameter is a struct.
  size_t at = 0;
  size_t size = 0;
};

using BoundParameters = absl::InlinedVector<BoundParameter, 8>;

struct BoundKernel {
  KernelLaunch launch;
  BoundParameters parameters;
};

// Writes four bytes of a scalar to its staged twin.
struct BoundWord {
  int slot;
  std::byte* staged;
  size_t offset;

  absl::Status Enqueue(const Binding& scalar, cudaStream_t stream) const;
};

// What a kernel is given for `binding`, from `offset` on if it is a buffer.
Binding::Value ParameterValue(const Binding& binding, size_t offset);

struct PatchSite {
  using Use = std::variant<BoundKernel, BoundWord>;

  // Whether the node differs between the two sets of bindings.
  bool Changes(Bindings from, Bindings to) const;
  absl::Status Patch(cudaGraphExec_t executable, Bindings bindings);

  // In the graph that was instantiated, and in the recording that has the site.
  cudaGraphNode_t node;
  cudaGraphNode_t recorded_node;
  // That of the stream on which it was recorded.
  CUcontext context;
  Use use;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_PATCH_SITE_H_
