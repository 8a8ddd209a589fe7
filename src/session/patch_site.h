// The places in a recorded graph that hold a binding's address or value.

#ifndef GRAPHLEASE_SRC_SESSION_PATCH_SITE_H_
#define GRAPHLEASE_SRC_SESSION_PATCH_SITE_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/internal/binding.h"
#include "src/session/kernel_launch.h"

namespace graphlease::internal {

using Bindings = std::span<const Binding>;

// A binding, or a slice of one, as a parameter of a kernel.
struct BoundParameter {
  size_t index;
  int slot;
  size_t offset;
};

struct BoundKernel {
  KernelLaunch launch;
  std::vector<BoundParameter> parameters;
};

// The copy between a bound buffer and its staged twin.
struct BoundCopy {
  enum class Direction : bool { kToStaged, kFromStaged };

  int slot;
  std::byte* staged;
  Direction direction;

  absl::Status Enqueue(const Binding& buffer, cudaStream_t stream) const;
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
  using Use = std::variant<BoundKernel, BoundCopy, BoundWord>;

  // Whether the node differs between the two sets of bindings.
  bool Changes(Bindings from, Bindings to) const;
  absl::Status Patch(cudaGraphExec_t executable, Bindings bindings);

  cudaGraphNode_t node;
  Use use;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_SESSION_PATCH_SITE_H_
