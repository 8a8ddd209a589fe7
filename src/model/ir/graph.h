// A model as an engine hands it over: ONNX operators, with no shapes fixed.

#ifndef GRAPHLEASE_SRC_MODEL_IR_GRAPH_H_
#define GRAPHLEASE_SRC_MODEL_IR_GRAPH_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "src/model/ir/tensor.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {

// An index into Graph::values.
using ValueId = int;

// Stands for an optional input or output that is left out.
inline constexpr ValueId kNoValue = -1;

struct Value {
  std::string name;
  // Empty for what is not a tensor of a DataType: strings, sequences, float8.
  std::optional<DataType> type;
  // Where the engine knows it.
  std::optional<int> rank;
  // Support checks read no constant's bytes, so a graph that will not be
  // planned may leave this out or leave its `data` null.
  std::optional<HostTensor> constant;
};

struct Branch;

// std::monostate stands for every other kind, such as a Loop's body. A list of
// strings is joined by spaces.
using Attribute = std::variant<std::monostate, int64_t, float, std::string,
                               std::vector<int64_t>, std::vector<float>,
                               HostTensor, std::shared_ptr<const Branch>>;

struct Node {
  std::string name;
  std::string op_type;
  std::string domain;  // Empty for ONNX's own.
  // The model's opset for `domain`, or the operator's "since version".
  int opset = 0;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;      // Each after those that it reads from.
  std::vector<ValueId> inputs;  // Constants are not among them.
  std::vector<ValueId> outputs;
};

// Checks that every id is in range and every value is defined once, before it
// is used.
absl::Status ValidateGraph(const Graph& graph);

// As "MatMul node 'query'", for messages.
std::string DescribeNode(const Node& node);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_GRAPH_H_
