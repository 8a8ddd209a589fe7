// What an operator's lowering function sees of its node.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_LOWERING_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_LOWERING_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/model/host/emitter.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"

namespace graphlease::model {

// Null if the node lacks it, or has it as another kind.
template <typename T>
const T* FindAttribute(const Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr
                                        : std::get_if<T>(&found->second);
}

template <typename T>
T AttributeOr(const Node& node, std::string_view name, T fallback) {
  const T* value = FindAttribute<T>(node, name);
  return value == nullptr ? fallback : *value;
}

// Counts a negative axis from the end, and refuses one out of range.
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank);
// Also refuses an axis that is named twice.
absl::StatusOr<Dims> ResolveAxes(const Dims& axes, int rank);

// first, first + 1, ... rank - 1.
Dims AxesFrom(int first, int rank);

// Its own inverse.
View SwapWithLast(const View& view, int axis);

class Lowering : public Emitter {
 public:
  // `values` has a view for each ValueId defined so far.
  Lowering(Draft& draft, const Node& node, std::vector<View>& values,
           bool host_only)
      : Emitter(draft, draft.steps, node.name, host_only),
        node_(node),
        values_(values) {}

  const Node& node() const { return node_; }
  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  bool HasInput(int index) const {
    return index < input_count() && node_.inputs[index] != kNoValue;
  }
  bool HasOutput(int index) const {
    return index < std::ssize(node_.outputs) &&
           node_.outputs[index] != kNoValue;
  }
  const View& Input(int index) const { return values_[node_.inputs[index]]; }

  int64_t Int(std::string_view attribute, int64_t fallback) const {
    return AttributeOr(node_, attribute, fallback);
  }
  std::string_view Text(std::string_view attribute,
                        std::string_view fallback = "") const {
    const auto* text = FindAttribute<std::string>(node_, attribute);
    return text == nullptr ? fallback : *text;
  }

  // The values of an integer input among the operator's `host_inputs`.
  absl::StatusOr<Dims> Ints(int input) const;
  // For a list that older opsets give as an attribute. Empty if it is absent.
  absl::StatusOr<Dims> Ints(int input, std::string_view attribute) const;

  // The only element of an integer input among them.
  absl::StatusOr<int64_t> IntInput(int input) const;
  // An input in these dims. The error names it.
  absl::StatusOr<View> InputAs(int input, const Dims& dims);

  // Passes an error on, so that a lowering function can end with this call.
  absl::Status SetOutput(absl::StatusOr<View> view, int index = 0);

 private:
  const Node& node_;
  std::vector<View>& values_;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_LOWERING_H_
