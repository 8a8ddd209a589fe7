#include "plugin/options/run_options.h"

#include "absl/strings/str_cat.h"
#include "plugin/options/values.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

constexpr int64_t kNoGraph = -1;

template <typename Value>
absl::StatusOr<Value> Read(const OrtRunOptions* source, const char* name) {
  Value value = {};
  const char* text =
      source == nullptr ? nullptr : Api().GetRunConfigEntry(source, name);
  if (text == nullptr) return value;
  const absl::Status parsed = Parse(text, value);
  if (parsed.ok()) return value;
  return absl::InvalidArgumentError(absl::StrCat("run option '", name,
                                                 "' cannot be '", text,
                                                 "': give ", parsed.message()));
}

}  // namespace

absl::StatusOr<RunOptions> ReadRunOptions(const OrtRunOptions* source) {
  GL_ASSIGN_OR_RETURN(const int64_t id, Read<int64_t>(source, "gpu_graph_id"));
  // ONNX Runtime itself takes every text but "0" for yes, even "false".
  GL_ASSIGN_OR_RETURN(
      const bool asynchronous,
      Read<bool>(source, "disable_synchronize_execution_providers"));
  return RunOptions{
      .graph_id = id == kNoGraph ? std::nullopt : std::optional(id),
      .waits = !asynchronous};
}

}  // namespace graphlease::plugin
