// The text of option `prepare_shapes`.

#ifndef GRAPHLEASE_PLUGIN_OPTIONS_SHAPE_LIST_H_
#define GRAPHLEASE_PLUGIN_OPTIONS_SHAPE_LIST_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/ir/tensor.h"

namespace graphlease::plugin {

// The shapes of one run. A name is that of an input, or of an axis and then has
// one extent. The empty name stands for all other inputs that are not fixed.
using ShapeRequest = std::map<std::string, Dims>;

// Takes "ids:1x128,mask:1x128; ids:8x128,mask:8x128", "batch=1,length=128",
// "1x128, 8x128", and the same with brackets, as Python prints lists and
// dictionaries: all that the command line's --shape takes. Fails with what it
// expected, worded to follow "give".
absl::StatusOr<std::vector<ShapeRequest>> ParseShapeList(
    const std::string& text);

// In a form that ParseShapeList() takes.
std::string FormatShapeList(const std::vector<ShapeRequest>& list);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_OPTIONS_SHAPE_LIST_H_
