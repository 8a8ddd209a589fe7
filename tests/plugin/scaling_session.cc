#include "tests/plugin/scaling_session.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <new>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace graphlease::test {
namespace {

namespace fs = std::filesystem;

constexpr char kRegistration[] = "graphlease";
constexpr std::array<int64_t, 2> kShape = {3, 2};

void LoadOnnxRuntime() {
  const char* path = std::getenv("GRAPHLEASE_ORT_LIBRARY");
  void* library = path == nullptr ? nullptr : dlopen(path, RTLD_NOW);
  if (library == nullptr) {
    throw std::runtime_error(
        "set GRAPHLEASE_ORT_LIBRARY to the path of libonnxruntime");
  }
  const auto get_base = reinterpret_cast<decltype(&OrtGetApiBase)>(
      dlsym(library, "OrtGetApiBase"));
  const OrtApi* api = get_base()->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    throw std::runtime_error("ONNX Runtime is older than its headers");
  }
  Ort::InitApi(api);
}

std::vector<Ort::ValueInfo> Declare(const char* name) {
  const Ort::TensorTypeAndShapeInfo tensor(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                           {kShape.begin(), kShape.end()});
  std::vector<Ort::ValueInfo> values;
  values.emplace_back(
      name, Ort::TypeInfo::CreateTensorInfo(tensor.GetConst()).GetConst());
  return values;
}

void AddLookUp(Ort::Graph& graph) {
  const int64_t one = 1;
  const int64_t zero = 0;
  std::vector<Ort::OpAttr> attributes;
  attributes.emplace_back("axis", &one, 1, ORT_OP_ATTR_INT);
  attributes.emplace_back("keepdims", &zero, 1, ORT_OP_ATTR_INT);
  Ort::Node choose("ArgMax", "", "choose", {"scaled"}, {"rows"}, attributes);
  Ort::Node pick("Gather", "", "pick", {"scaled", "rows"}, {"y"});
  graph.AddNode(choose);
  graph.AddNode(pick);
}

Ort::Model ScalingModel(Network network) {
  Ort::Graph graph;
  std::vector<Ort::ValueInfo> inputs = Declare("x");
  std::vector<Ort::ValueInfo> outputs = Declare("y");
  graph.SetInputs(inputs);
  graph.SetOutputs(outputs);
  Ort::Value factors = NewHostTensor();
  std::ranges::copy(kFactors, factors.GetTensorMutableData<float>());
  graph.AddInitializer("factors", factors, /*data_is_external=*/false);
  Ort::Node node("Mul", "", "scale", {"x", "factors"},
                 {network == Network::kLookUp ? "scaled" : "y"});
  graph.AddNode(node);
  if (network == Network::kLookUp) AddLookUp(graph);
  Ort::Model model({{"", 17}});
  model.AddGraph(graph);
  return model;
}

}  // namespace

OptionTexts OnStream(const void* stream) {
  return {{"user_compute_stream",
           std::to_string(reinterpret_cast<uintptr_t>(stream))}};
}

Ort::RunOptions Asynchronous() {
  Ort::RunOptions options;
  options.AddConfigEntry("disable_synchronize_execution_providers", "1");
  return options;
}

Ort::Value NewHostTensor() {
  LoadOnnxRuntime();
  return Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(),
                                         kShape.data(), kShape.size());
}

PluginHost::PluginHost(const char* library, OrtLoggingLevel log_level) {
  LoadOnnxRuntime();
  env_ = Ort::Env(log_level);
  const fs::path build =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  env_.RegisterExecutionProviderLibrary(kRegistration, build / "lib" / library);
}

PluginHost::~PluginHost() {
  env_.UnregisterExecutionProviderLibrary(kRegistration);
}

Ort::ConstEpDevice PluginHost::device(int ordinal) const {
  for (const Ort::ConstEpDevice& device : env_.GetEpDevices()) {
    if (std::string_view(device.EpName()) == "GraphLeaseExecutionProvider" &&
        device.EpMetadata().GetValue("device_id") == std::to_string(ordinal)) {
      return device;
    }
  }
  throw std::runtime_error("the plugin offers no device");
}

Ort::Value PluginHost::NewTensor(int ordinal) {
  Ort::Value tensor = Ort::Value::CreateTensor<float>(
      env_.GetSharedAllocator(
          device(ordinal).GetMemoryInfo(OrtDeviceMemoryType_DEFAULT)),
      kShape.data(), kShape.size());
  // ONNX Runtime does not check.
  if (tensor.GetTensorRawData() == nullptr) throw std::bad_alloc();
  return tensor;
}

Ort::Value PluginHost::Wrap(void* memory, int ordinal) const {
  return Ort::Value::CreateTensor<float>(
      device(ordinal).GetMemoryInfo(OrtDeviceMemoryType_DEFAULT),
      static_cast<float*>(memory), kFactors.size(), kShape.data(),
      kShape.size());
}

ScalingSession::ScalingSession(PluginHost& host, const OptionTexts& options,
                               int ordinal, Network network) {
  Ort::SessionOptions settings;
  settings.SetIntraOpNumThreads(1);
  settings.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  settings.AppendExecutionProvider_V2(host.env(), {host.device(ordinal)},
                                      options);
  session_ = Ort::Session(host.env(), ScalingModel(network), settings);
}

void ScalingSession::Run(const Ort::Value& x, const Ort::Value& y,
                         const Ort::RunOptions& options) {
  Ort::IoBinding binding(session_);
  binding.BindInput("x", x);
  binding.BindOutput("y", y);
  session_.Run(options, binding);
}

std::string ScalingSession::Report() {
  const fs::path path = fs::temp_directory_path() /
                        ("graphlease_report_" + std::to_string(getpid()));
  const char* key = "ep.graphlease.write_report";
  const char* value = path.c_str();
  session_.SetEpDynamicOptions(&key, &value, 1);
  std::ifstream file(path);
  fs::remove(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace graphlease::test
