// The provider's options.

#ifndef GRAPHLEASE_PLUGIN_OPTIONS_OPTIONS_H_
#define GRAPHLEASE_PLUGIN_OPTIONS_OPTIONS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plugin/options/shape_list.h"
#include "plugin/options/values.h"
#include "src/model/planner.h"

namespace graphlease::plugin {

// The card that kernels are chosen for. Empty for the one that is present.
struct CardName {
  std::string text;
};

struct Options {
  std::optional<int> device_id;
  uintptr_t user_compute_stream = 0;
  bool has_user_compute_stream = false;
  bool use_ep_level_unified_stream = false;
  bool enable_cuda_graph = true;
  size_t max_cached_graphs = 256;
  bool enable_cudnn = true;
  CardName card;
  bool require_lease = false;
  bool validate = false;
  ByteCount gpu_mem_limit = {std::numeric_limits<size_t>::max()};
  std::vector<ShapeRequest> prepare_shapes;
  model::PlannerOptions planner;
  // The CUDA provider's tuning options that were given, and change nothing.
  std::vector<std::string> ignored;

  // The caller's stream, if there is one. Never null.
  std::optional<cudaStream_t> user_stream() const;
};

using OptionTexts = std::map<std::string, std::string>;

// Refuses an unknown name or a bad value, naming it.
absl::StatusOr<Options> ParseOptions(const OptionTexts& texts);

// Every option that has an effect, in a form that ParseOptions() takes.
OptionTexts FormatOptions(const Options& options);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_OPTIONS_OPTIONS_H_
