// The operator table. To add an operator, give its family one more entry.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_TABLE_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_TABLE_H_

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "src/model/ir/graph.h"
#include "src/model/operators/lowering.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {

// The newest ONNX opset that the entries have been checked against.
inline constexpr int kLatestOpset = 28;

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

inline constexpr int kVariadic = std::numeric_limits<int>::max();

enum class TypeClass : uint8_t {
  kAny,
  kBool,
  kInteger,
  kNumber,
  kFloat,
  kComputeFloat
};

// In the order of Attribute's alternatives.
enum class AttributeKind : uint8_t {
  kInt = 1,
  kFloat,
  kString,
  kInts,
  kFloats,
  kTensor,
  kBranch
};

struct AttributeSpec {
  std::string_view name;
  AttributeKind kind = AttributeKind::kInt;
};

enum class Result : uint8_t {
  kDetermined,
  kRandom,
  // Only a run tells its shape. `lower` gives a flat buffer that starts with
  // the result, and as a second output, if there is one, the shape as int64.
  kSizedByData,
};

struct Operator {
  std::string_view domain;
  std::string_view name;
  int first_opset = 1;
  int last_opset = kLatestOpset;
  int min_inputs = 1;
  int max_inputs = 1;
  int max_outputs = 1;
  // Of the first input.
  TypeClass types = TypeClass::kAny;
  // A node with any other attribute is declined.
  std::vector<AttributeSpec> attributes;
  // The inputs whose values `lower` reads.
  std::vector<int> host_inputs;
  // An input of which only the shape and type matter.
  std::optional<int> shape_only_input;
  // Whether it lowers to steps that the host can evaluate.
  bool runs_on_host = true;
  Result result = Result::kDetermined;
  // Inputs that follow from a tensor which grows at each token. They are best
  // computed by a plan of their own, so that this node's stays the same.
  std::vector<int> prologue_inputs;
  // Any further reason to decline a node that meets all of the above.
  absl::Status (*check)(const Graph&, const Node&) = nullptr;
  // Checks the input shapes, emits steps and sets every output.
  absl::Status (*lower)(Lowering&) = nullptr;
  // What `check` declines among valid nodes, for docs/operators.md.
  std::string_view declines;
};

std::vector<Operator> ActivationOperators();
std::vector<Operator> AttentionOperators();
std::vector<Operator> BranchOperators();
std::vector<Operator> ChannelNormalizationOperators();
std::vector<Operator> CompactionOperators();
std::vector<Operator> ConvolutionOperators();
std::vector<Operator> EinsumOperators();
std::vector<Operator> ElementwiseOperators();
std::vector<Operator> FourierOperators();
std::vector<Operator> GatherScatterOperators();
std::vector<Operator> GroupQueryAttentionOperators();
std::vector<Operator> IndexingOperators();
std::vector<Operator> IntegerProductOperators();
std::vector<Operator> LayoutOperators();
std::vector<Operator> MaskOperators();
std::vector<Operator> MicrosoftOperators();
std::vector<Operator> MicrosoftAttentionOperators();
std::vector<Operator> NormalizationOperators();
std::vector<Operator> OrderingOperators();
std::vector<Operator> PackedWeightOperators();
std::vector<Operator> PaddingOperators();
std::vector<Operator> PoolingOperators();
std::vector<Operator> ProductOperators();
std::vector<Operator> QLinearOperators();
std::vector<Operator> QuantizationOperators();
std::vector<Operator> RandomOperators();
std::vector<Operator> RecurrentOperators();
std::vector<Operator> ReductionOperators();
std::vector<Operator> ResizeOperators();
std::vector<Operator> RotaryOperators();
std::vector<Operator> SamplingOperators();
std::vector<Operator> SourceOperators();

// Ordered by domain and name.
std::span<const Operator> AllOperators();

// By domain and name alone. Null if there is none.
const Operator* FindOperator(const Node& node);

inline bool HasInput(const Node& node, size_t index) {
  return index < node.inputs.size() && node.inputs[index] != kNoValue;
}

// An Operator::check that all inputs have one type.
absl::Status CheckSameTypes(const Graph& graph, const Node& node);

// The same, and that the statistics are to be taken in float32.
absl::Status CheckNorm(const Graph& graph, const Node& node);

// Declines an integer attribute that is present and none of `choices`.
absl::Status CheckNumber(const Node& node, std::string_view attribute,
                         std::initializer_list<int64_t> choices);
// Declines a string attribute that is present and none of `choices`.
absl::Status CheckChoice(const Node& node, std::string_view attribute,
                         std::initializer_list<std::string_view> choices);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_TABLE_H_
