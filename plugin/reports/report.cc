#include "plugin/reports/report.h"

#include "plugin/reports/json.h"
#include "src/model/ir/plan.h"

namespace graphlease::plugin {
namespace {

using json::Array;
using json::Members;
using json::Number;
using json::Object;
using json::Text;

// Fields may be added under one version, but none removed or changed.
constexpr int kFormatVersion = 1;

std::string LeaseJson(std::optional<LeaseKind> kind) {
  if (!kind) return Text("none");
  if (kind == LeaseKind::kApplication) return Text("application");
  return Text(kind == LeaseKind::kBorrowed ? "borrowed" : "owned");
}

std::string ReasonsJson(const EagerReasons& reasons) {
  return Object({{"warming_up", Number(reasons.warming_up)},
                 {"requested", Number(reasons.requested)},
                 {"cache_full", Number(reasons.cache_full)},
                 {"backing_off", Number(reasons.backing_off)},
                 {"caller_capturing", Number(reasons.caller_capturing)}});
}

std::string CountersJson(const Report& report) {
  const SessionStats& stats = report.counters;
  return Object({{"captures", Number(stats.captures)},
                 {"replays", Number(stats.replays)},
                 {"updates", Number(stats.updates)},
                 {"eager_runs", Number(stats.eager_runs)},
                 {"eager_reasons", ReasonsJson(stats.eager_reasons)},
                 {"evictions", Number(stats.evictions)},
                 {"patches", Number(stats.patches)},
                 {"fallbacks", Number(stats.fallbacks)},
                 {"last_fallback_reason", Text(stats.last_fallback_reason)},
                 {"cached_graphs", Number(stats.cached_graphs)},
                 {"scratch_bytes", Number(stats.scratch_bytes)},
                 {"device_allocations", Number(report.device_allocations)},
                 {"device_bytes", Number(report.device_bytes)},
                 {"streams", Number(report.streams)}});
}

std::string PlanJson(const model::Plan& plan) {
  return Object({{"steps", Number(plan.steps.size())},
                 {"scratch_bytes", Number(plan.scratch_bytes)},
                 {"text", Text(model::DescribePlan(plan))}});
}

std::string GraphJson(const GraphInfo& graph) {
  return Object({{"launches", Number(graph.graph_launches)},
                 {"nodes", Number(graph.nodes)},
                 {"kernels", Number(graph.kernel_nodes)},
                 {"copies", Number(graph.copy_nodes)}});
}

std::string SubgraphJson(const SubgraphReport& subgraph) {
  return Object(
      {{"name", Text(subgraph.name)},
       {"nodes", Number(subgraph.nodes)},
       {"weight_bytes", Number(subgraph.plans.weight_bytes)},
       {"plans_made", Number(subgraph.plans.plans_made)},
       {"cached_plans", Number(subgraph.plans.cached_plans)},
       {"plan", subgraph.plan ? PlanJson(subgraph.plan->plan) : "null"},
       {"graph", subgraph.graph ? GraphJson(*subgraph.graph) : "null"}});
}

std::string ReportJson(const Report& report) {
  Members options;
  for (const auto& [name, text] : report.options) {
    options.emplace_back(name, Text(text));
  }
  std::vector<std::string> left_out;
  for (const LeftOutNode& node : report.left_out) {
    left_out.push_back(Object({{"node", Text(node.name)},
                               {"op_type", Text(node.op_type)},
                               {"reason", Text(node.reason)}}));
  }
  std::vector<std::string> subgraphs;
  for (const SubgraphReport& subgraph : report.subgraphs) {
    subgraphs.push_back(SubgraphJson(subgraph));
  }
  return Object({{"version", Number(kFormatVersion)},
                 {"device", Text(report.device)},
                 {"lease", LeaseJson(report.lease)},
                 {"options", Object(options)},
                 {"counters", CountersJson(report)},
                 {"left_out", Array(left_out)},
                 {"subgraphs", Array(subgraphs)}});
}

}  // namespace

absl::Status WriteReport(const Report& report, const std::string& path) {
  return json::WriteFile(ReportJson(report), path);
}

}  // namespace graphlease::plugin
