#include "plugin/report.h"

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/model/plan.h"

namespace graphlease::plugin {
namespace {

// Fields may be added under one version, but none removed or changed.
constexpr int kFormatVersion = 1;

// Each function gives JSON text.

std::string Text(const std::string& text) {
  std::string json = "\"";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      absl::StrAppend(&json, "\\u", absl::Hex(c, absl::kZeroPad4));
      continue;
    }
    if (c == '"' || c == '\\') json += '\\';
    json += c;
  }
  return json + '"';
}

std::string Number(uint64_t number) { return absl::StrCat(number); }

using Members = std::vector<std::pair<std::string, std::string>>;

std::string Object(const Members& members) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : members) {
    parts.push_back(absl::StrCat(Text(name), ": ", value));
  }
  return absl::StrCat("{", absl::StrJoin(parts, ", "), "}");
}

std::string Array(const std::vector<std::string>& items) {
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

std::string LeaseJson(std::optional<LeaseKind> kind) {
  if (!kind) return Text("none");
  if (kind == LeaseKind::kApplication) return Text("application");
  return Text(kind == LeaseKind::kBorrowed ? "borrowed" : "owned");
}

std::string CountersJson(const Report& report) {
  const SessionStats& stats = report.counters;
  return Object({{"captures", Number(stats.captures)},
                 {"replays", Number(stats.replays)},
                 {"updates", Number(stats.updates)},
                 {"eager_runs", Number(stats.eager_runs)},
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
  const std::string json = ReportJson(report) + '\n';
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file != nullptr) {
    const bool written = std::fputs(json.c_str(), file) != EOF;
    if (std::fclose(file) == 0 && written) return absl::OkStatus();
  }
  const std::string reason = std::generic_category().message(errno);
  return absl::InvalidArgumentError(
      absl::StrCat("cannot write the report to '", path, "': ", reason));
}

}  // namespace graphlease::plugin
