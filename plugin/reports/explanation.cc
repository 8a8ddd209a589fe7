#include "plugin/reports/explanation.h"

#include <cstddef>
#include <vector>

#include "absl/strings/str_cat.h"
#include "plugin/reports/json.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step_title.h"

namespace graphlease::plugin {
namespace {

using json::ArrayOf;
using json::Number;
using json::Object;
using json::Text;
using model::BufferKind;

constexpr int kFormatVersion = 1;

std::string NamesJson(const model::Graph& graph,
                      const std::vector<model::ValueId>& ids) {
  return ArrayOf(
      ids, [&](model::ValueId id) { return Text(graph.values[id].name); });
}

std::string ViewJson(const model::Graph& graph, const model::Plan& plan,
                     const model::View& view) {
  const model::Buffer& buffer = plan.buffers[view.buffer];
  const char* kind = buffer.kind == BufferKind::kWeight ? "weight" : "scratch";
  std::string name = absl::StrCat("%", view.buffer);
  if (buffer.kind == BufferKind::kInput) {
    kind = "input";
    name = graph.values[graph.inputs[buffer.index]].name;
  } else if (buffer.kind == BufferKind::kOutput) {
    kind = "output";
    name = graph.values[graph.outputs[buffer.index]].name;
  }
  return Object({{"kind", Text(kind)},
                 {"name", Text(name)},
                 {"type", Text(NameOf(view.type))},
                 {"shape", ArrayOf(view.dims, Number)}});
}

std::string PlanJson(const model::Graph& graph, const model::Plan& plan) {
  const auto view_json = [&](const model::View* view) {
    return ViewJson(graph, plan, *view);
  };
  const auto step_json = [&](const model::Step& step) {
    return Object({{"name", Text(model::TitleOf(step.operation))},
                   {"node", Text(step.name)},
                   {"reads", ArrayOf(Reads(step.operation), view_json)},
                   {"writes", ArrayOf(Writes(step.operation), view_json)}});
  };
  size_t weight_bytes = 0;
  for (const model::Weight& weight : plan.weights) {
    weight_bytes += WeightBytes(weight);
  }
  // By name, as the output of one subgraph may be an input of the next.
  json::Members tensor_bytes;
  for (const model::Buffer& buffer : plan.buffers) {
    const bool is_input = buffer.kind == BufferKind::kInput;
    if (!is_input && buffer.kind != BufferKind::kOutput) continue;
    const auto& ids = is_input ? graph.inputs : graph.outputs;
    tensor_bytes.emplace_back(graph.values[ids[buffer.index]].name,
                              Number(buffer.bytes));
  }
  return Object({{"kernels", ArrayOf(plan.steps, step_json)},
                 {"weight_bytes", Number(weight_bytes)},
                 {"scratch_bytes", Number(plan.scratch_bytes)},
                 {"tensor_bytes", Object(tensor_bytes)}});
}

std::string NodeJson(const model::Node& node) {
  return Object({{"name", Text(node.name)}, {"op_type", Text(node.op_type)}});
}

std::string SubgraphJson(const std::unique_ptr<Subgraph>& subgraph) {
  const model::Graph& graph = subgraph->graph();
  const auto latest = subgraph->Report().plan;
  std::vector<model::ValueId> host_inputs;
  for (const int position : subgraph->host_inputs()) {
    host_inputs.push_back(graph.inputs[position]);
  }
  return Object({{"nodes", ArrayOf(graph.nodes, NodeJson)},
                 {"inputs", NamesJson(graph, graph.inputs)},
                 {"outputs", NamesJson(graph, graph.outputs)},
                 {"shape_inputs", NamesJson(graph, host_inputs)},
                 {"plan", latest ? PlanJson(graph, latest->plan) : "null"}});
}

std::string LeftOutJson(const LeftOutNode& node) {
  return Object({{"name", Text(node.name)},
                 {"op_type", Text(node.op_type)},
                 {"reason", Text(node.reason)},
                 {"inputs", ArrayOf(node.inputs, Text)},
                 {"outputs", ArrayOf(node.outputs, Text)}});
}

}  // namespace

absl::Status WriteExplanation(
    std::span<const std::unique_ptr<Subgraph>> subgraphs,
    std::span<const LeftOutNode> left_out, const std::string& path) {
  return json::WriteFile(
      Object({{"version", Number(kFormatVersion)},
              {"subgraphs", ArrayOf(subgraphs, SubgraphJson)},
              {"cpu_nodes", ArrayOf(left_out, LeftOutJson)}}),
      path);
}

}  // namespace graphlease::plugin
