#include "src/model/operators/window.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/tensor/sliding_window.h"

namespace graphlease::model {
namespace {

using List = std::vector<int64_t>;

// In the order of AutoPad.
constexpr auto kAutoPadNames = std::to_array<std::string_view>(
    {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});

std::optional<AutoPad> FindAutoPad(const Node& node) {
  const auto name = AttributeOr<std::string>(node, "auto_pad", "");
  if (name.empty()) return AutoPad::kNotSet;
  const auto* found = std::ranges::find(kAutoPadNames, name);
  if (found == kAutoPadNames.end()) return std::nullopt;
  return static_cast<AutoPad>(found - kAutoPadNames.begin());
}

std::optional<int64_t> SpatialAxesOf(const Graph& graph, const Node& node) {
  if (const auto* shape = FindAttribute<List>(node, "kernel_shape"))
    return std::ssize(*shape);
  for (size_t i = 0; i < std::min<size_t>(node.inputs.size(), 2); ++i) {
    const Value& value = graph.values[node.inputs[i]];
    if (value.rank.has_value()) return *value.rank - 2;
    if (value.constant.has_value()) return std::ssize(value.constant->dims) - 2;
  }
  return std::nullopt;
}

absl::Status CheckList(const Node& node, const char* name, int64_t length,
                       int64_t least) {
  const auto* list = FindAttribute<List>(node, name);
  if (list == nullptr || list->empty()) return absl::OkStatus();
  if (std::ssize(*list) != length || std::ranges::min(*list) < least ||
      std::ranges::max(*list) > kMaxWindowValue) {
    return absl::UnimplementedError(
        absl::StrCat("its attribute '", name, "' is not ", length,
                     " numbers from ", least, " to ", kMaxWindowValue));
  }
  return absl::OkStatus();
}

int64_t CountWindows(int64_t extent, const WindowAxis& axis, bool round_up) {
  const int64_t slack = extent + axis.pad_before + axis.pad_after -
                        axis.span() + (round_up ? axis.stride - 1 : 0);
  if (slack < 0) return 0;
  const int64_t last = slack / axis.stride;
  // Rounding up adds no window that starts behind the image.
  return round_up && last * axis.stride >= extent + axis.pad_before ? last
                                                                    : last + 1;
}

}  // namespace

std::vector<AttributeSpec> WindowAttributes(
    std::initializer_list<AttributeSpec> more) {
  std::vector<AttributeSpec> attributes = more;
  attributes.push_back({"auto_pad", AttributeKind::kString});
  for (const char* name : {"dilations", "kernel_shape", "pads", "strides"})
    attributes.push_back({name, AttributeKind::kInts});
  return attributes;
}

absl::Status CheckWindow(const Graph& graph, const Node& node) {
  GL_RETURN_IF_ERROR(CheckSameTypes(graph, node));
  return CheckWindowAxes(graph, node, kMaxSpatialAxes);
}

absl::Status CheckWindowAxes(const Graph& graph, const Node& node,
                             int most_axes) {
  const int64_t axes = SpatialAxesOf(graph, node).value_or(0);
  if (axes < 1 || axes > most_axes) {
    return absl::UnimplementedError(absl::StrCat(
        "it is not known to have 1 to ", most_axes, " spatial axes"));
  }
  if (!FindAutoPad(node).has_value())
    return absl::UnimplementedError("its auto_pad is not supported");
  for (const char* name : {"dilations", "kernel_shape", "strides"})
    GL_RETURN_IF_ERROR(CheckList(node, name, axes, 1));
  GL_RETURN_IF_ERROR(CheckList(node, "output_padding", axes, 0));
  return CheckList(node, "pads", 2 * axes, 0);
}

absl::Status CheckChannels(const View& x, const View& w,
                           const ConvolutionForm& form) {
  const int64_t groups = form.groups;
  if (x.rank() < 3 || x.rank() != w.rank() || groups < 1 || w.count() == 0 ||
      w.dims[0] % groups != 0 ||
      x.dims[1] != (form.transposed ? w.dims[0] : w.dims[1] * groups)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a filter of shape ", FormatDims(w.dims), " in ", groups,
        " groups does not fit an input of shape ", FormatDims(x.dims)));
  }
  return absl::OkStatus();
}

AutoPad AutoPadOf(const Node& node) {
  return FindAutoPad(node).value_or(AutoPad::kNotSet);
}

absl::StatusOr<Window> WindowOf(const Node& node, const Dims& taps) {
  const auto shape =
      AttributeOr(node, "kernel_shape", List(taps.begin(), taps.end()));
  if (!std::ranges::equal(shape, taps) || taps.empty() ||
      taps.size() > kMaxSpatialAxes || std::ranges::min(taps) < 1 ||
      std::ranges::max(taps) > kMaxWindowValue) {
    return absl::InvalidArgumentError(
        absl::StrCat("a window of ", FormatDims(taps),
                     " is empty, too large, or not the node's kernel_shape"));
  }
  const auto entry = [&node](const char* name, size_t index, int64_t absent) {
    const auto* list = FindAttribute<List>(node, name);
    return list != nullptr && index < list->size() ? (*list)[index] : absent;
  };
  Window window;
  for (size_t i = 0; i < taps.size(); ++i) {
    window.push_back(
        {taps[i], entry("strides", i, 1), entry("dilations", i, 1)});
    if (AutoPadOf(node) != AutoPad::kNotSet) continue;
    window[i].pad_before = entry("pads", i, 0);
    window[i].pad_after = entry("pads", taps.size() + i, 0);
  }
  return window;
}

void SplitPadding(int64_t total, AutoPad mode, WindowAxis& axis) {
  total = std::max<int64_t>(total, 0);
  axis.pad_before = (mode == AutoPad::kSameUpper ? total : total + 1) / 2;
  axis.pad_after = total - axis.pad_before;
}

absl::StatusOr<Dims> SlideWindow(const Node& node, const Dims& in,
                                 Window& window) {
  const AutoPad mode = AutoPadOf(node);
  Dims out = in;
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const int64_t extent = in[i + 1];
    int64_t& count = out[i + 1];
    if (mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower) {
      count = (extent + axis.stride - 1) / axis.stride;
      SplitPadding((count - 1) * axis.stride + axis.span() - extent, mode,
                   axis);
    } else {
      count = CountWindows(extent, axis,
                           AttributeOr<int64_t>(node, "ceil_mode", 0) != 0);
    }
    if (count == 0 || extent == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("axis ", i + 2, " of its input has extent ", extent,
                       ", too small for a window that spans ", axis.span()));
    }
  }
  return out;
}

}  // namespace graphlease::model
