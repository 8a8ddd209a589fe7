#include "plugin/graph/supplied_initializers.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "plugin/graph/tensor.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

// A stand-in is one float, with more axes than any tensor that we take.
constexpr size_t kStandInRank = 16;

absl::StatusOr<OrtPtr<OrtSessionOptions>> Clone(
    const OrtSessionOptions* options) {
  OrtSessionOptions* clone = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().CloneSessionOptions(options, &clone)));
  return OrtPtr<OrtSessionOptions>(clone, Api().ReleaseSessionOptions);
}

// A tensor that does not own its memory, as AddInitializer() demands.
absl::StatusOr<OrtPtr<OrtValue>> StandIn(float& element) {
  OrtMemoryInfo* host = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(
      Api().CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host)));
  const OrtPtr<OrtMemoryInfo> owned_host(host, Api().ReleaseMemoryInfo);
  OrtValue* value = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().CreateTensorWithDataAsOrtValue(
      host, &element, sizeof(element), nullptr, 0,
      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value)));
  return OrtPtr<OrtValue>(value, Api().ReleaseValue);
}

absl::StatusOr<std::vector<std::string>> SuppliedAmong(
    const OrtSessionOptions* options, std::vector<std::string> names) {
  float element = 0;
  GL_ASSIGN_OR_RETURN(const auto stand_in, StandIn(element));
  GL_ASSIGN_OR_RETURN(const auto trial, Clone(options));
  std::erase_if(names, [&](const std::string& name) {
    return FromOrt(
               Api().AddInitializer(trial.get(), name.c_str(), stand_in.get()))
        .ok();
  });
  return names;
}

// Protobuf's encoding of a field.
std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}
std::string Field(int number, uint64_t value) {
  return Varint(number << 3) + Varint(value);
}
std::string Field(int number, const std::string& bytes) {
  return Varint(number << 3 | 2) + Varint(bytes.size()) + bytes;
}

// An ONNX model without nodes, whose outputs are initializers of these names.
std::string ModelOfStandIns(std::span<const std::string> names) {
  const std::string float_type = Field(1, Field(1, 1));
  std::string tensor = Field(2, 1) + Field(9, std::string(sizeof(float), 0));
  for (size_t axis = 0; axis < kStandInRank; ++axis) tensor += Field(1, 1);
  std::string graph = Field(2, "supplied initializers");
  for (const std::string& name : names) {
    graph += Field(5, tensor + Field(8, name));
    graph += Field(12, Field(1, name) + Field(2, float_type));
  }
  // The IR version and the opset.
  return Field(1, 8) + Field(8, Field(2, 17)) + Field(7, graph);
}

// The session's options, less all that would write a file or start a thread.
absl::StatusOr<OrtPtr<OrtSessionOptions>> QuietClone(
    const OrtSessionOptions* options) {
  GL_ASSIGN_OR_RETURN(auto clone, Clone(options));
  OrtSessionOptions* const quiet = clone.get();
  GL_RETURN_IF_ERROR(FromOrt(Api().SetOptimizedModelFilePath(quiet, "")));
  GL_RETURN_IF_ERROR(FromOrt(Api().DisableProfiling(quiet)));
  GL_RETURN_IF_ERROR(FromOrt(Api().SetIntraOpNumThreads(quiet, 1)));
  GL_RETURN_IF_ERROR(
      FromOrt(Api().SetSessionExecutionMode(quiet, ORT_SEQUENTIAL)));
  GL_RETURN_IF_ERROR(FromOrt(
      Api().SetSessionLogSeverityLevel(quiet, ORT_LOGGING_LEVEL_FATAL)));
  return clone;
}

// ONNX Runtime puts only those in host memory in place of the stand-ins.
absl::StatusOr<std::map<std::string, model::HostTensor>> ReadHostValues(
    const OrtSessionOptions* options, std::span<const std::string> names) {
  // The process has one environment, which this only shares.
  OrtEnv* env = nullptr;
  GL_RETURN_IF_ERROR(
      FromOrt(Api().CreateEnv(ORT_LOGGING_LEVEL_WARNING, "graphlease", &env)));
  const OrtPtr<OrtEnv> owned_env(env, Api().ReleaseEnv);
  GL_ASSIGN_OR_RETURN(const auto quiet, QuietClone(options));
  const std::string model = ModelOfStandIns(names);
  OrtSession* session = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().CreateSessionFromArray(
      env, model.data(), model.size(), quiet.get(), &session)));
  const OrtPtr<OrtSession> owned_session(session, Api().ReleaseSession);
  std::map<std::string, model::HostTensor> values;
  for (const std::string& name : names) {
    const char* const output_name = name.c_str();
    OrtValue* output = nullptr;
    GL_RETURN_IF_ERROR(FromOrt(Api().Run(session, nullptr, nullptr, nullptr, 0,
                                         &output_name, 1, &output)));
    const OrtPtr<OrtValue> owned_output(output, Api().ReleaseValue);
    GL_ASSIGN_OR_RETURN(model::HostTensor value, ImportTensor(output));
    if (value.dims.size() != kStandInRank) values[name] = std::move(value);
  }
  return values;
}

std::string Describe(const model::HostTensor& tensor) {
  return absl::StrCat(NameOf(tensor.type), " ", model::FormatDims(tensor.dims));
}

}  // namespace

absl::StatusOr<SuppliedInitializers> SuppliedInitializers::Of(
    const OrtSessionOptions* session_options) {
  GL_ASSIGN_OR_RETURN(auto clone, Clone(session_options));
  return SuppliedInitializers(std::move(clone));
}

absl::Status SuppliedInitializers::Examine(model::Graph& graph) {
  std::vector<std::string> names;
  for (const model::Value& value : graph.values) {
    if (value.constant && !values_.contains(value.name))
      names.push_back(value.name);
  }
  // The branches of an If may each have a constant of one name.
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  GL_ASSIGN_OR_RETURN(names, SuppliedAmong(options_.get(), std::move(names)));
  if (!names.empty()) {
    for (const std::string& name : names) values_[name];
    // Options that name other parts of the model, as AddExternalInitializers()
    // does, fit no other model. ONNX Runtime then passes what it can to runs,
    // and warns of the rest.
    if (auto read = ReadHostValues(options_.get(), names); read.ok()) {
      for (auto& [name, value] : *read) values_[name] = std::move(value);
    }
  }
  for (model::Value& value : graph.values) {
    if (IsRunInput(value.name)) value.constant.reset();
  }
  return absl::OkStatus();
}

bool SuppliedInitializers::IsRunInput(const std::string& name) const {
  const auto found = values_.find(name);
  return found != values_.end() && !found->second.has_value();
}

absl::Status SuppliedInitializers::Substitute(model::Graph& graph) const {
  for (model::Value& value : graph.values) {
    const auto found = values_.find(value.name);
    if (!value.constant || found == values_.end() || !found->second) continue;
    const model::HostTensor& supplied = *found->second;
    if (supplied.type != value.constant->type ||
        supplied.dims != value.constant->dims) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the value added to the session's options for initializer '",
          value.name, "' is ", Describe(supplied), ", and the model's is ",
          Describe(*value.constant)));
    }
    value.constant = supplied;
  }
  return absl::OkStatus();
}

}  // namespace graphlease::plugin
