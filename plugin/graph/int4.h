// Constants of ONNX's types int4 and uint4, which plans do not have. They come
// in as bytes that mean the same to their node.

#ifndef GRAPHLEASE_PLUGIN_GRAPH_INT4_H_
#define GRAPHLEASE_PLUGIN_GRAPH_INT4_H_

#include <span>

#include "absl/status/status.h"
#include "plugin/ort_api.h"
#include "src/model/ir/graph.h"

namespace graphlease::plugin {

bool TakesInt4(const model::Node& node);

// Points `node` at new constants of `graph`, if its data is such a constant.
// `infos` are of its inputs. Without `with_bytes`, they only have their shapes.
absl::Status ConvertInt4Constants(std::span<const OrtValueInfo* const> infos,
                                  bool with_bytes, model::Node& node,
                                  model::Graph& graph);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_GRAPH_INT4_H_
