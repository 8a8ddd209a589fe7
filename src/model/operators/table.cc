#include "src/model/operators/table.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/model/ir/graph.h"
#include "src/model/operators/lowering.h"

namespace graphlease::model {
namespace {

using Name = std::pair<std::string_view, std::string_view>;

Name FullName(const Operator& entry) { return {entry.domain, entry.name}; }

std::vector<Operator> BuildTable() {
  std::vector<Operator> table;
  for (const auto family : {ActivationOperators,
                            AttentionOperators,
                            BranchOperators,
                            ChannelNormalizationOperators,
                            CompactionOperators,
                            ConvolutionOperators,
                            EinsumOperators,
                            ElementwiseOperators,
                            FourierOperators,
                            GatherScatterOperators,

                            GroupQueryAttentionOperators,
                            IndexingOperators,
                            IntegerProductOperators,
                            LayoutOperators,
                            MaskOperators,
                            MicrosoftOperators,
                            MicrosoftAttentionOperators,
                            NormalizationOperators,
                            OrderingOperators,
                            PackedWeightOperators,
                            PaddingOperators,
                            PoolingOperators,
                            ProductOperators,
                            QLinearOperators,
                            QuantizationOperators,
                            RandomOperators,
                            RecurrentOperators,
                            ReductionOperators,
                            ResizeOperators,
                            RotaryOperators,
                            SamplingOperators,
                            SourceOperators}) {
    for (Operator& entry : family()) table.push_back(std::move(entry));
  }
  std::ranges::sort(table, {}, FullName);
  return table;
}

}  // namespace

std::span<const Operator> AllOperators() {
  // Destroyed, not leaked, because the plugin that holds it can be unloaded.
  static const std::vector<Operator> table = BuildTable();
  return table;
}

const Operator* FindOperator(const Node& node) {
  Name name(node.domain, node.op_type);
  if (name.first == "ai.onnx") name.first = "";
  const std::span<const Operator> table = AllOperators();
  const auto found = std::ranges::lower_bound(table, name, {}, FullName);
  return found != table.end() && FullName(*found) == name ? &*found : nullptr;
}

absl::Status CheckSameTypes(const Graph& graph, const Node& node) {
  for (const ValueId id : node.inputs) {
    if (id != kNoValue &&
        graph.values[id].type != graph.values[node.inputs[0]].type) {
      return absl::UnimplementedError("its inputs differ in type");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNorm(const Graph& graph, const Node& node) {
  if (AttributeOr<int64_t>(node, "stash_type", 1) != 1)
    return absl::UnimplementedError("its stash_type is not float32");
  return CheckSameTypes(graph, node);
}

absl::Status CheckNumber(const Node& node, std::string_view attribute,
                         std::initializer_list<int64_t> choices) {
  const auto* choice = FindAttribute<int64_t>(node, attribute);
  if (choice == nullptr || std::ranges::count(choices, *choice) > 0)
    return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat(
      "its ", std::string(attribute), " of ", *choice, " is not supported"));
}

absl::Status CheckChoice(const Node& node, std::string_view attribute,
                         std::initializer_list<std::string_view> choices) {
  const auto* choice = FindAttribute<std::string>(node, attribute);
  if (choice == nullptr || std::ranges::count(choices, *choice) > 0)
    return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat(
      "its ", std::string(attribute), " '", *choice, "' is not supported"));
}

}  // namespace graphlease::model
