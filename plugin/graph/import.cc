#include "plugin/graph/import.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "plugin/graph/int4.h"
#include "plugin/graph/tensor.h"
#include "src/base/status_macros.h"
#include "src/model/nesting.h"
#include "src/model/split/surgery.h"
#include "src/model/support.h"

namespace graphlease::plugin {
namespace {

using model::ValueId;

// Calls a pair of functions of which one counts and the other fills.
template <typename Owner, typename Item>
absl::StatusOr<std::vector<const Item*>> List(
    const Owner* owner, OrtStatus* (*count)(const Owner*, size_t*) noexcept,
    OrtStatus* (*fill)(const Owner*, const Item**, size_t) noexcept) {
  size_t size = 0;
  GL_RETURN_IF_ERROR(FromOrt(count(owner, &size)));
  std::vector<const Item*> items(size);
  if (size > 0) GL_RETURN_IF_ERROR(FromOrt(fill(owner, items.data(), size)));
  return items;
}

template <typename Owner>
absl::StatusOr<std::string> Text(const Owner* owner,
                                 OrtStatus* (*get)(const Owner*,
                                                   const char**) noexcept) {
  const char* text = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(get(owner, &text)));
  return std::string(text == nullptr ? "" : text);
}

template <typename Number>
absl::StatusOr<model::Attribute> ReadNumber(const OrtOpAttr* attribute,
                                            OrtOpAttrType type) {
  Number number = 0;
  size_t bytes = 0;
  GL_RETURN_IF_ERROR(FromOrt(
      Api().ReadOpAttr(attribute, type, &number, sizeof(number), &bytes)));
  return number;
}

template <typename Sequence>
absl::StatusOr<model::Attribute> ReadSequence(const OrtOpAttr* attribute,
                                              OrtOpAttrType type) {
  size_t bytes = 0;
  // Fails for lack of room, and says how much is needed.
  FromOrt(Api().ReadOpAttr(attribute, type, nullptr, 0, &bytes)).IgnoreError();
  Sequence items(bytes / sizeof(typename Sequence::value_type), 0);
  if (bytes > 0) {
    GL_RETURN_IF_ERROR(FromOrt(
        Api().ReadOpAttr(attribute, type, items.data(), bytes, &bytes)));
  }
  return items;
}

absl::StatusOr<model::Attribute> ReadAttribute(const OrtOpAttr* attribute) {
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  GL_RETURN_IF_ERROR(FromOrt(Api().OpAttr_GetType(attribute, &type)));
  switch (type) {
    case ORT_OP_ATTR_INT:
      return ReadNumber<int64_t>(attribute, type);
    case ORT_OP_ATTR_FLOAT:
      return ReadNumber<float>(attribute, type);
    case ORT_OP_ATTR_INTS:
      return ReadSequence<std::vector<int64_t>>(attribute, type);
    case ORT_OP_ATTR_FLOATS:
      return ReadSequence<std::vector<float>>(attribute, type);
    case ORT_OP_ATTR_STRING:
      return ReadSequence<std::string>(attribute, type);
    case ORT_OP_ATTR_STRINGS: {
      GL_ASSIGN_OR_RETURN(model::Attribute list,
                          ReadSequence<std::string>(attribute, type));
      // Each comes with a zero byte after it.
      auto& text = std::get<std::string>(list);
      if (!text.empty()) text.pop_back();
      std::ranges::replace(text, '\0', ' ');
      return list;
    }
    case ORT_OP_ATTR_TENSOR: {
      OrtValue* tensor = nullptr;
      GL_RETURN_IF_ERROR(FromOrt(
          Api().OpAttr_GetTensorAttributeAsOrtValue(attribute, &tensor)));
      const OrtPtr<OrtValue> owned(tensor, Api().ReleaseValue);
      return ImportTensor(tensor);
    }
    default:
      return std::monostate();
  }
}

// Null unless the value is known to be a tensor.
absl::StatusOr<const OrtTensorTypeAndShapeInfo*> TensorInfoOf(
    const OrtValueInfo* info) {
  const OrtTypeInfo* type_info = nullptr;
  const OrtTensorTypeAndShapeInfo* tensor_info = nullptr;
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  // A value whose type was never inferred is an error to ONNX Runtime.
  if (FromOrt(Api().GetValueInfoTypeInfo(info, &type_info)).ok() &&
      type_info != nullptr) {
    GL_RETURN_IF_ERROR(
        FromOrt(Api().GetOnnxTypeFromTypeInfo(type_info, &kind)));
  }
  if (kind == ONNX_TYPE_TENSOR) {
    GL_RETURN_IF_ERROR(
        FromOrt(Api().CastTypeInfoToTensorInfo(type_info, &tensor_info)));
  }
  return tensor_info;
}

// Fills in what is known of the value's type, rank and extents.
absl::Status ReadType(const OrtValueInfo* info, model::Value& value,
                      Dims& dims) {
  GL_ASSIGN_OR_RETURN(const auto* tensor_info, TensorInfoOf(info));
  if (tensor_info == nullptr) return absl::OkStatus();
  ONNXTensorElementDataType type = {};
  GL_RETURN_IF_ERROR(FromOrt(Api().GetTensorElementType(tensor_info, &type)));
  value.type = model::DataTypeFromOnnx(type);
  if (!Api().TensorTypeAndShape_HasShape(tensor_info)) return absl::OkStatus();
  size_t rank = 0;
  GL_RETURN_IF_ERROR(FromOrt(Api().GetDimensionsCount(tensor_info, &rank)));
  value.rank = static_cast<int>(rank);
  dims.resize(rank);
  return FromOrt(Api().GetDimensions(tensor_info, dims.data(), rank));
}

absl::StatusOr<std::vector<const OrtNode*>> NodesOf(const OrtGraph* graph) {
  return List(graph, Api().Graph_GetNumNodes, Api().Graph_GetNodes);
}

absl::StatusOr<std::unordered_set<std::string>> InitializerNames(
    const OrtGraph* graph) {
  GL_ASSIGN_OR_RETURN(
      const auto infos,
      List(graph, Api().Graph_GetNumInitializers, Api().Graph_GetInitializers));
  std::unordered_set<std::string> names;
  for (const OrtValueInfo* info : infos) {
    GL_ASSIGN_OR_RETURN(std::string name, Text(info, Api().GetValueInfoName));
    names.insert(std::move(name));
  }
  return names;
}

absl::StatusOr<bool> HasProvider(const OrtNode* node) {
  GL_ASSIGN_OR_RETURN(const std::string name, Text(node, Api().Node_GetEpName));
  return !name.empty();
}

bool MayBeNested(const std::string& op_type) {
  return op_type == "If" || op_type == "Loop";
}

absl::StatusOr<std::vector<std::optional<Dims>>> ShapesOf(
    const std::vector<const OrtValueInfo*>& infos) {
  std::vector<std::optional<Dims>> shapes;
  for (const OrtValueInfo* info : infos) {
    model::Value value;
    Dims dims;
    if (info != nullptr) GL_RETURN_IF_ERROR(ReadType(info, value, dims));
    shapes.push_back(value.rank ? std::optional(dims) : std::nullopt);
  }
  return shapes;
}

enum class Constants : uint8_t { kIgnore, kDescribe, kCopy };

class GraphBuilder {
 public:
  // `constants` applies to the values that have not been seen before.
  absl::StatusOr<std::vector<ValueId>> AddValues(
      const absl::StatusOr<std::vector<const OrtValueInfo*>>& infos,
      Constants constants) {
    GL_RETURN_IF_ERROR(infos.status());
    std::vector<ValueId> ids;
    for (const OrtValueInfo* info : *infos) {
      GL_ASSIGN_OR_RETURN(const ValueId id, AddValue(info, constants));
      ids.push_back(id);
    }
    return ids;
  }

  absl::Status AddNode(const OrtNode* source, Constants constants) {
    model::Node node;
    GL_ASSIGN_OR_RETURN(node.name, Text(source, Api().Node_GetName));
    GL_ASSIGN_OR_RETURN(node.op_type, Text(source, Api().Node_GetOperatorType));
    GL_ASSIGN_OR_RETURN(node.domain, Text(source, Api().Node_GetDomain));
    if (node.domain == "ai.onnx") node.domain.clear();
    GL_RETURN_IF_ERROR(
        FromOrt(Api().Node_GetSinceVersion(source, &node.opset)));
    GL_ASSIGN_OR_RETURN(node.inputs, AddValues(InputsOf(source), constants));
    GL_ASSIGN_OR_RETURN(node.outputs,
                        AddValues(OutputsOf(source), Constants::kIgnore));
    // Names are optional, and messages need one.
    for (const ValueId id : node.outputs) {
      if (node.name.empty() && id != model::kNoValue) {
        node.name = graph_.values[id].name;
      }
    }
    GL_ASSIGN_OR_RETURN(
        const auto attributes,
        List(source, Api().Node_GetNumAttributes, Api().Node_GetAttributes));
    for (const OrtOpAttr* attribute : attributes) {
      GL_ASSIGN_OR_RETURN(std::string name,
                          Text(attribute, Api().OpAttr_GetName));
      // One that cannot be read is left to the operator's support check.
      node.attributes[std::move(name)] =
          ReadAttribute(attribute).value_or(std::monostate());
    }
    if (node.domain.empty() && MayBeNested(node.op_type))
      GL_RETURN_IF_ERROR(AddBodies(source, constants, node));
    if (TakesInt4(node)) {
      GL_ASSIGN_OR_RETURN(const auto infos, InputsOf(source));
      GL_RETURN_IF_ERROR(ConvertInt4Constants(
          infos, constants == Constants::kCopy, node, graph_));
    }
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  // Along with an initializer that the caller supplies, ONNX Runtime passes a
  // node all of its constants. Those inputs are left unread, so that the nodes
  // still see constants.
  absl::Status DetachConstantInputs(const OrtNode* fused_node,
                                    const SuppliedInitializers& supplied) {
    const auto is_supplied = [&](ValueId id) {
      return supplied.IsRunInput(graph_.values[id].name);
    };
    if (std::ranges::none_of(graph_.inputs, is_supplied))
      return absl::OkStatus();
    GL_ASSIGN_OR_RETURN(const auto infos, InputsOf(fused_node));
    for (size_t i = 0; i < infos.size(); ++i) {
      bool is_constant = false;
      GL_RETURN_IF_ERROR(FromOrt(
          Api().ValueInfo_IsConstantInitializer(infos[i], &is_constant)));
      if (is_constant && !is_supplied(graph_.inputs[i]))
        ids_.erase(graph_.values[graph_.inputs[i]].name);
    }
    return absl::OkStatus();
  }

  static absl::StatusOr<std::vector<const OrtValueInfo*>> InputsOf(
      const OrtNode* node) {
    return List(node, Api().Node_GetNumInputs, Api().Node_GetInputs);
  }
  static absl::StatusOr<std::vector<const OrtValueInfo*>> OutputsOf(
      const OrtNode* node) {
    return List(node, Api().Node_GetNumOutputs, Api().Node_GetOutputs);
  }

  model::Graph& graph() { return graph_; }

 private:
  // Leaves the node as it is, unless its bodies can be part of our plan.
  absl::Status AddBodies(const OrtNode* source, Constants constants,
                         model::Node& node) {
    size_t count = 0;
    GL_RETURN_IF_ERROR(FromOrt(Api().Node_GetNumSubgraphs(source, &count)));
    std::vector<const OrtGraph*> graphs(count);
    std::vector<const char*> names(count);
    GL_RETURN_IF_ERROR(FromOrt(
        Api().Node_GetSubgraphs(source, graphs.data(), count, names.data())));
    std::vector<model::BranchBody> bodies;
    GL_ASSIGN_OR_RETURN(bool is_taken, HasProvider(source));
    for (size_t i = 0; i < count; ++i) {
      GraphBuilder body;
      GL_ASSIGN_OR_RETURN(
          body.graph_.inputs,
          body.AddValues(
              List(graphs[i], Api().Graph_GetNumInputs, Api().Graph_GetInputs),
              Constants::kIgnore));
      GL_ASSIGN_OR_RETURN(const auto nodes, NodesOf(graphs[i]));
      for (const OrtNode* inner : nodes) {
        GL_ASSIGN_OR_RETURN(const bool has_provider, HasProvider(inner));
        is_taken |= has_provider;
        GL_RETURN_IF_ERROR(body.AddNode(inner, constants));
      }
      GL_ASSIGN_OR_RETURN(
          const auto outputs,
          List(graphs[i], Api().Graph_GetNumOutputs, Api().Graph_GetOutputs));
      GL_ASSIGN_OR_RETURN(body.graph_.outputs,
                          body.AddValues(outputs, constants));
      GL_ASSIGN_OR_RETURN(const auto own, InitializerNames(graphs[i]));
      bodies.push_back(Hoist(names[i], std::move(body), own));
      GL_ASSIGN_OR_RETURN(bodies.back().declared_shapes, ShapesOf(outputs));
    }
    if (!is_taken || constants == Constants::kCopy)
      model::NestBodies(std::move(bodies), node, graph_.values);
    return absl::OkStatus();
  }

  // Makes inputs of all that `body` reads and does not compute, and adds them
  // to this graph. Another body may have other constants of the names in `own`.
  model::BranchBody Hoist(const char* attribute, GraphBuilder body,
                          const std::unordered_set<std::string>& own) {
    model::BranchBody result = {attribute, std::move(body.graph_)};
    model::Graph& inner = result.graph;
    std::vector<bool> is_known(inner.values.size());
    model::Mark(inner.inputs, is_known);
    std::vector<ValueId>& sources = result.sources;
    const auto read = [&](ValueId id) {
      if (id == model::kNoValue || is_known[id]) return;
      is_known[id] = true;
      inner.inputs.push_back(id);
      const model::Value& value = inner.values[id];
      const auto named = body.ids_.find(value.name);
      const bool is_outer = named != body.ids_.end() && named->second == id &&
                            !own.contains(value.name);
      const auto next = static_cast<ValueId>(graph_.values.size());
      sources.push_back(is_outer ? ids_.emplace(value.name, next).first->second
                                 : next);
      result.is_own.push_back(!is_outer);
      if (sources.back() == next) graph_.values.push_back(value);
    };
    for (const model::Node& node : inner.nodes) {
      std::ranges::for_each(node.inputs, read);
      model::Mark(node.outputs, is_known);
    }
    std::ranges::for_each(inner.outputs, read);
    return result;
  }

  absl::StatusOr<ValueId> AddValue(const OrtValueInfo* info,
                                   Constants constants) {
    if (info == nullptr) return model::kNoValue;
    model::Value value;
    GL_ASSIGN_OR_RETURN(value.name, Text(info, Api().GetValueInfoName));
    if (value.name.empty()) return model::kNoValue;
    const auto [entry, is_new] = ids_.emplace(value.name, graph_.values.size());
    if (!is_new) return entry->second;

    Dims dims;
    GL_RETURN_IF_ERROR(ReadType(info, value, dims));
    bool is_constant = false;
    if (value.type && constants != Constants::kIgnore) {
      GL_RETURN_IF_ERROR(
          FromOrt(Api().ValueInfo_IsConstantInitializer(info, &is_constant)));
    }
    if (is_constant && constants == Constants::kCopy) {
      const OrtValue* tensor = nullptr;
      GL_RETURN_IF_ERROR(
          FromOrt(Api().ValueInfo_GetInitializerValue(info, &tensor)));
      if (tensor == nullptr) {
        return absl::NotFoundError("ONNX Runtime has no data for constant '" +
                                   value.name + "'");
      }
      GL_ASSIGN_OR_RETURN(value.constant, ImportTensor(tensor));
    } else if (is_constant) {
      value.constant = model::HostTensor{*value.type, dims, nullptr};
    }
    graph_.values.push_back(std::move(value));
    return entry->second;
  }

  model::Graph graph_;
  std::unordered_map<std::string, ValueId> ids_;
};

absl::StatusOr<std::vector<DeclaredInput>> Declare(
    const absl::StatusOr<std::vector<const OrtValueInfo*>>& infos) {
  GL_RETURN_IF_ERROR(infos.status());
  std::vector<DeclaredInput> inputs;
  for (const OrtValueInfo* info : *infos) {
    DeclaredInput& input = inputs.emplace_back();
    GL_ASSIGN_OR_RETURN(input.name, Text(info, Api().GetValueInfoName));
    model::Value value;
    GL_RETURN_IF_ERROR(ReadType(info, value, input.dims));
    input.has_rank = value.rank.has_value();
    if (input.dims.empty()) continue;
    GL_ASSIGN_OR_RETURN(const auto* tensor_info, TensorInfoOf(info));
    std::vector<const char*> symbols(input.dims.size(), "");
    GL_RETURN_IF_ERROR(FromOrt(Api().GetSymbolicDimensions(
        tensor_info, symbols.data(), symbols.size())));
    input.symbols.assign(symbols.begin(), symbols.end());
  }
  return inputs;
}

}  // namespace

absl::StatusOr<std::vector<DeclaredInput>> DeclaredInputs(
    const OrtGraph* graph) {
  return Declare(List(graph, Api().Graph_GetNumInputs, Api().Graph_GetInputs));
}

absl::StatusOr<std::vector<DeclaredInput>> DeclaredInputs(const OrtNode* node) {
  return Declare(GraphBuilder::InputsOf(node));
}

absl::StatusOr<OfferedGraph> ImportOfferedGraph(const OrtGraph* graph) {
  OfferedGraph offered;
  GL_ASSIGN_OR_RETURN(offered.name, Text(graph, Api().Graph_GetName));
  GL_ASSIGN_OR_RETURN(offered.nodes, NodesOf(graph));
  GraphBuilder builder;
  for (const OrtNode* node : offered.nodes) {
    GL_RETURN_IF_ERROR(builder.AddNode(node, Constants::kDescribe));
    GL_ASSIGN_OR_RETURN(
        offered.implicit_inputs.emplace_back(),
        builder.AddValues(List(node, Api().Node_GetNumImplicitInputs,
                               Api().Node_GetImplicitInputs),
                          Constants::kDescribe));
    GL_ASSIGN_OR_RETURN(offered.providers.emplace_back(),
                        Text(node, Api().Node_GetEpName));
  }
  offered.graph = std::move(builder.graph());
  return offered;
}

absl::StatusOr<bool> TakesItsBodies(const OrtNode* node) {
  GL_ASSIGN_OR_RETURN(const auto op_type,
                      Text(node, Api().Node_GetOperatorType));
  if (!MayBeNested(op_type)) return false;
  GraphBuilder builder;
  GL_RETURN_IF_ERROR(builder.AddNode(node, Constants::kDescribe));
  return model::CheckSupport(builder.graph()).front().ok();
}

absl::StatusOr<model::Graph> ImportFusedGraph(
    const OrtGraph* graph, const OrtNode* fused_node,
    const SuppliedInitializers& supplied,
    const std::set<std::string>& device_conditions) {
  GraphBuilder builder;
  GL_ASSIGN_OR_RETURN(builder.graph().inputs,
                      builder.AddValues(GraphBuilder::InputsOf(fused_node),
                                        Constants::kIgnore));
  GL_RETURN_IF_ERROR(builder.DetachConstantInputs(fused_node, supplied));
  GL_ASSIGN_OR_RETURN(const auto nodes, NodesOf(graph));
  for (const OrtNode* node : nodes) {
    GL_RETURN_IF_ERROR(builder.AddNode(node, Constants::kCopy));
  }
  GL_ASSIGN_OR_RETURN(builder.graph().outputs,
                      builder.AddValues(GraphBuilder::OutputsOf(fused_node),
                                        Constants::kIgnore));
  GL_RETURN_IF_ERROR(supplied.Substitute(builder.graph()));
  std::vector<bool> conditions;
  for (const model::Value& value : builder.graph().values)
    conditions.push_back(device_conditions.contains(value.name));
  model::LeaveToDevice(conditions, builder.graph());
  return std::move(builder.graph());
}

}  // namespace graphlease::plugin
