// What a session has done, as JSON. docs/onnxruntime.md describes the format.

#ifndef GRAPHLEASE_PLUGIN_REPORTS_REPORT_H_
#define GRAPHLEASE_PLUGIN_REPORTS_REPORT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/session.h"
#include "plugin/device/leased_stream.h"
#include "plugin/graph/partitioner.h"
#include "plugin/options/options.h"
#include "plugin/subgraph.h"

namespace graphlease::plugin {

struct Report {
  std::string device;
  std::optional<LeaseKind> lease;
  OptionTexts options;
  SessionStats counters;
  int64_t device_allocations = 0;
  size_t device_bytes = 0;
  size_t streams = 0;
  std::vector<LeftOutNode> left_out;
  std::vector<SubgraphReport> subgraphs;
};

absl::Status WriteReport(const Report& report, const std::string& path);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_REPORTS_REPORT_H_
