#ifndef GRAPHLEASE_SRC_CORE_GRAPH_EAGER_STEP_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_EAGER_STEP_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/internal/call.h"
#include "graphlease/internal/control_flow.h"
#include "src/core/graph/patch_site.h"

namespace graphlease::internal {

// A part of a body that is called at every replay, between two graphs.
struct EagerStep {
  absl::Status Run(cudaStream_t stream, Bindings bindings);

  StepFunction function;
  LastError last_error;
  // By argument. Those named in `bound` follow their binding.
  std::vector<Binding::Value> values = {};
  BoundParameters bound = {};
  // The arguments that are numbers or pointers, and zero for the others.
  std::vector<uint64_t> plain = {};
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_EAGER_STEP_H_
