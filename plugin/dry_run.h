// Lets a run on the plan-only device go on past a subgraph, so that those
// behind a CPU node are planned too. The outputs that it cannot compute come
// from files.

#ifndef GRAPHLEASE_PLUGIN_DRY_RUN_H_
#define GRAPHLEASE_PLUGIN_DRY_RUN_H_

#include <cstddef>
#include <span>
#include <string>

namespace graphlease::plugin {

// Fills output i, which is in host memory, from the file `prefix` + i. What the
// file lacks is zero.
void ReadStandInOutputs(const std::string& prefix,
                        std::span<const std::span<std::byte>> outputs);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_DRY_RUN_H_
