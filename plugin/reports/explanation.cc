#include "plugin/reports/explanation.h"

#include <cstddef>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "plugin/reports/json.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step_title.h"

namespace graphlease::plugin {
namespace {

using model::BufferKind;

constexpr int kFormatVersion = 1;

Json NamesJson(const model::Graph& graph,
               const std::vector<model::ValueId>& ids) {
  return ArrayOf(ids, [&](model::ValueId id) { return graph.values[id].name; });
}

Json ViewJson(const model::Graph& graph, const model::Plan& plan,
              const View& view) {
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
  return {{"kind", kind},
          {"name", name},
          {"type", NameOf(view.type)},
          {"shape", view.dims}};
}

Json PlanJson(const model::Graph& graph, const executor::LoadedPlan& loaded) {
  const model::Plan& plan = loaded.plan;
  const std::vector<kernels::KernelName> kernels = loaded.kernels->Names();
  const auto view_json = [&](const View* view) {
    return ViewJson(graph, plan, *view);
  };
  // Readers count on a result. A conditional's own kernel sets its condition.
  const auto writes_json = [&](const Operation& operation) {
    if (!std::holds_alternative<Conditional>(operation))
      return ArrayOf(Writes(operation), view_json);
    Json condition = view_json(Reads(operation)[0]);
    condition["name"] = "condition";
    return Json::array({condition});
  };
  const auto step_json = [&](const model::Step& step) {
    const kernels::KernelName& kernel = kernels[&step - plan.steps.data()];
    return Json({{"name", model::TitleOf(step.operation)},
                 {"kernel", kernel.Title()},
                 {"slow_reason", kernel.slow_reason},
                 {"node", step.name},
                 {"reads", ArrayOf(Reads(step.operation), view_json)},
                 {"writes", writes_json(step.operation)}});
  };
  size_t weight_bytes = 0;
  for (const model::Weight& weight : plan.weights) {
    weight_bytes += WeightBytes(weight);
  }
  // By name, as the output of one subgraph may be an input of the next.
  Json tensor_bytes = Json::object();
  for (const model::Buffer& buffer : plan.buffers) {
    const bool is_input = buffer.kind == BufferKind::kInput;
    if (!is_input && buffer.kind != BufferKind::kOutput) continue;
    const auto& ids = is_input ? graph.inputs : graph.outputs;
    tensor_bytes[graph.values[ids[buffer.index]].name] = buffer.bytes;
  }
  return {{"kernels", ArrayOf(plan.steps, step_json)},
          {"weight_bytes", weight_bytes},
          {"scratch_bytes", plan.scratch_bytes},
          {"tensor_bytes", tensor_bytes}};
}

Json NodeJson(const model::Node& node) {
  return {{"name", node.name}, {"op_type", node.op_type}};
}

// Each axis is its extent or else its name. Null if even the rank is free.
Json DeclaredShapeJson(const DeclaredInput& input) {
  if (!input.has_rank) return nullptr;
  Json axes = input.symbols;
  for (size_t i = 0; i < input.dims.size(); ++i) {
    if (input.dims[i] >= 0) axes[i] = input.dims[i];
  }
  return axes;
}

Json SubgraphJson(const std::unique_ptr<Subgraph>& subgraph) {
  const model::Graph& graph = subgraph->graph();
  const auto latest = subgraph->Report().plan;
  std::vector<model::ValueId> host_inputs;
  for (const int position : subgraph->host_inputs()) {
    host_inputs.push_back(graph.inputs[position]);
  }
  return {{"nodes", ArrayOf(graph.nodes, NodeJson)},
          {"inputs", NamesJson(graph, graph.inputs)},
          {"outputs", NamesJson(graph, {graph.outputs.begin(),
                                        graph.outputs.begin() +
                                            subgraph->output_count()})},
          {"shape_inputs", NamesJson(graph, host_inputs)},
          {"declared_shapes", ArrayOf(subgraph->inputs(), DeclaredShapeJson)},
          {"plan", latest && latest->plan.why_stepwise.empty()
                       ? PlanJson(graph, *latest)
                       : nullptr}};
}

Json LeftOutJson(const LeftOutNode& node) {
  return {{"name", node.name},
          {"op_type", node.op_type},
          {"reason", node.reason},
          {"inputs", node.inputs},
          {"outputs", node.outputs}};
}

}  // namespace

absl::Status WriteExplanation(
    std::span<const std::unique_ptr<Subgraph>> subgraphs,
    std::span<const LeftOutNode> left_out, const std::string& path) {
  return WriteJson({{"version", kFormatVersion},
                    {"subgraphs", ArrayOf(subgraphs, SubgraphJson)},
                    {"cpu_nodes", ArrayOf(left_out, LeftOutJson)}},
                   path);
}

}  // namespace graphlease::plugin
