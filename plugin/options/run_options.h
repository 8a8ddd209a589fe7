// The options of one run.

#ifndef GRAPHLEASE_PLUGIN_OPTIONS_RUN_OPTIONS_H_
#define GRAPHLEASE_PLUGIN_OPTIONS_RUN_OPTIONS_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

struct RunOptions {
  // Empty for a run that must be eager.
  std::optional<int64_t> graph_id = 0;
  // Whether Run returns only when the work is over.
  bool waits = true;
};

// `source` may be null. Refuses a bad value by name.
absl::StatusOr<RunOptions> ReadRunOptions(const OrtRunOptions* source);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_OPTIONS_RUN_OPTIONS_H_
