// The attributes that convolutions and pools have in common.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_WINDOW_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_WINDOW_H_

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/operators/table.h"
#include "src/tensor/sliding_window.h"
#include "src/tensor/view.h"

namespace graphlease::model {

enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

std::vector<AttributeSpec> WindowAttributes(
    std::initializer_list<AttributeSpec> more);

// An Operator::check. The two below need a node that has passed it.
absl::Status CheckWindow(const Graph& graph, const Node& node);
// The same for inputs of any types.
absl::Status CheckWindowAxes(const Graph& graph, const Node& node,
                             int most_axes);

// That a filter fits an input, both with their channels first.
absl::Status CheckChannels(const View& x, const View& w,
                           const ConvolutionForm& form);

AutoPad AutoPadOf(const Node& node);

// With the pads that the node lists, which count only without auto_pad.
absl::StatusOr<Window> WindowOf(const Node& node, const Dims& taps);

// Shares out `total`, if it is positive. kSameUpper puts the odd one after.
void SplitPadding(int64_t total, AutoPad mode, WindowAxis& axis);

// The dims of an image with a pixel for each window over the image `in`. Also
// gives `window` the pads that the node's auto_pad asks for.
absl::StatusOr<Dims> SlideWindow(const Node& node, const Dims& in,
                                 Window& window);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_WINDOW_H_
