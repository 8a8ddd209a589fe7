#include "plugin/reports/plan_request.h"

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <vector>

#include "plugin/reports/json.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"

namespace graphlease::plugin {

absl::Status AnswerPlanRequest(
    std::span<const std::unique_ptr<Subgraph>> subgraphs,
    const std::string& path) {
  // What is malformed throws, and the caller's Guard() reports it.
  const Json request = Json::parse(std::ifstream(path));
  const size_t index = request.at("subgraph");
  const Json& given = request.at("inputs");
  if (index >= subgraphs.size() ||
      given.size() != subgraphs[index]->inputs().size()) {
    return absl::InvalidArgumentError("the request fits no subgraph");
  }
  std::vector<std::vector<uint8_t>> values(given.size());
  std::vector<model::PlanInput> inputs(given.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const int64_t extent : given[i].at("shape")) {
      inputs[i].dims.push_back(extent);
    }
    given[i].at("bytes").get_to(values[i]);
    inputs[i].value = std::as_bytes(std::span(values[i]));
  }
  if (const absl::Status status = subgraphs[index]->Prepare(inputs);
      !status.ok()) {
    const char* const field = absl::IsAborted(status) ? "stepwise" : "error";
    return WriteJson({{field, std::string(status.message())}}, path);
  }
  const auto output_json = [](const model::TensorType& output) {
    return Json({{"type", NameOf(output.type)}, {"shape", output.dims}});
  };
  const auto loaded = subgraphs[index]->Report().plan;
  Json outputs = ArrayOf(loaded->plan.outputs, output_json);
  outputs.erase(outputs.begin() + subgraphs[index]->output_count(),
                outputs.end());
  for (const int i : subgraphs[index]->sized_outputs()) outputs[i] = nullptr;
  return WriteJson({{"outputs", outputs}}, path);
}

}  // namespace graphlease::plugin
