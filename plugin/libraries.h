// Tells the host which CUDA libraries a session is about to need.

#ifndef GRAPHLEASE_PLUGIN_LIBRARIES_H_
#define GRAPHLEASE_PLUGIN_LIBRARIES_H_

#include "absl/status/status.h"
#include "plugin/options/options.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

// For a session on a GPU, before it makes its streams.
void RequestSessionLibraries(const Options& options);

// For each graph that such a session is offered.
absl::Status RequestGraphLibraries(const OrtGraph* graph,
                                   const Options& options);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_LIBRARIES_H_
