#include "plugin/reports/report.h"

#include <vector>

#include "plugin/reports/json.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step_title.h"

namespace graphlease::plugin {
namespace {

// Fields may be added under one version, but none removed or changed.
constexpr int kFormatVersion = 1;

Json LeaseJson(std::optional<LeaseKind> kind) {
  if (!kind) return "none";
  if (kind == LeaseKind::kApplication) return "application";
  return kind == LeaseKind::kBorrowed ? "borrowed" : "owned";
}

Json ReasonsJson(const EagerReasons& reasons) {
  return {{"warming_up", reasons.warming_up},
          {"requested", reasons.requested},
          {"cache_full", reasons.cache_full},
          {"backing_off", reasons.backing_off},
          {"caller_capturing", reasons.caller_capturing}};
}

Json CountersJson(const Report& report) {
  const SessionStats& stats = report.counters;
  return {{"captures", stats.captures},
          {"replays", stats.replays},
          {"updates", stats.updates},
          {"eager_runs", stats.eager_runs},
          {"eager_reasons", ReasonsJson(stats.eager_reasons)},
          {"evictions", stats.evictions},
          {"patches", stats.patches},
          {"fallbacks", stats.fallbacks},
          {"last_fallback_reason", stats.last_fallback_reason},
          {"cached_graphs", stats.cached_graphs},
          {"scratch_bytes", stats.scratch_bytes},
          {"device_allocations", report.device_allocations},
          {"device_bytes", report.device_bytes},
          {"streams", report.streams}};
}

Json PlanJson(const executor::LoadedPlan& loaded) {
  const model::Plan& plan = loaded.plan;
  const std::vector<kernels::KernelName> kernels = loaded.kernels->Names();
  const auto step_json = [&](const model::Step& step) {
    const kernels::KernelName& kernel = kernels[&step - plan.steps.data()];
    return Json({{"name", model::TitleOf(step.operation)},
                 {"kernel", kernel.Title()},
                 {"slow_reason", kernel.slow_reason},
                 {"node", step.name}});
  };
  return {{"steps", plan.steps.size()},
          {"scratch_bytes", plan.scratch_bytes},
          {"kernels", ArrayOf(plan.steps, step_json)},
          {"text", model::DescribePlan(plan)}};
}

Json GraphJson(const GraphInfo& graph) {
  return {{"launches", graph.graph_launches},
          {"nodes", graph.nodes},
          {"kernels", graph.kernel_nodes},
          {"copies", graph.copy_nodes}};
}

Json SubgraphJson(const SubgraphReport& subgraph) {
  return {{"name", subgraph.name},
          {"nodes", subgraph.nodes},
          {"weight_bytes", subgraph.plans.weight_bytes},
          {"plans_made", subgraph.plans.plans_made},
          {"cached_plans", subgraph.plans.cached_plans},
          {"plan", subgraph.plan ? PlanJson(*subgraph.plan) : nullptr},
          {"graph", subgraph.graph ? GraphJson(*subgraph.graph) : nullptr}};
}

Json LeftOutJson(const LeftOutNode& node) {
  return {
      {"node", node.name}, {"op_type", node.op_type}, {"reason", node.reason}};
}

Json ReportJson(const Report& report) {
  Json options = Json::object();
  for (const auto& [name, text] : report.options) options[name] = text;
  return {{"version", kFormatVersion},
          {"device", report.device},
          {"lease", LeaseJson(report.lease)},
          {"options", options},
          {"counters", CountersJson(report)},
          {"left_out", ArrayOf(report.left_out, LeftOutJson)},
          {"subgraphs", ArrayOf(report.subgraphs, SubgraphJson)}};
}

}  // namespace

absl::Status WriteReport(const Report& report, const std::string& path) {
  return WriteJson(ReportJson(report), path);
}

}  // namespace graphlease::plugin
