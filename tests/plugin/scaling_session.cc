#include "tests/plugin/scaling_session.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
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

Ort::Model ScalingModel() {
  Ort::Graph graph;
  std::vector<Ort::ValueInfo> inputs = Declare("x");
  std::vector<Ort::ValueInfo> outputs = Declare("y");
  graph.SetInputs(inputs);
  graph.SetOutputs(outputs);
  Ort::Value factors = Ort::Value::CreateTensor<float>(
      Ort::AllocatorWithDefaultOptions(), kShape.data(), kShape.size());
  std::ranges::copy(kFactors, factors.GetTensorMutableData<float>());
  graph.AddInitializer("factors", factors, /*data_is_external=*/false);
  Ort::Node node("Mul", "", "scale", {"x", "factors"}, {"y"});
  graph.AddNode(node);
  Ort::Model model({{"", 17}});
  model.AddGraph(graph);
  return model;
}

}  // namespace

PluginHost::PluginHost() {
  LoadOnnxRuntime();
  env_ = Ort::Env(ORT_LOGGING_LEVEL_WARNING);
  const fs::path build =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  env_.RegisterExecutionProviderLibrary(kRegistration,
                                        build / "lib" / "libgraphlease_ort.so");
}

PluginHost::~PluginHost() {
  env_.UnregisterExecutionProviderLibrary(kRegistration);
}

Ort::ConstEpDevice PluginHost::device() const {
  for (const Ort::ConstEpDevice& device : env_.GetEpDevices()) {
    if (std::string_view(device.EpName()) == "GraphLeaseExecutionProvider") {
      return device;
    }
  }
  throw std::runtime_error("the plugin offers no device");
}

Ort::Value PluginHost::NewTensor() {
  return Ort::Value::CreateTensor<float>(
      env_.GetSharedAllocator(
          device().GetMemoryInfo(OrtDeviceMemoryType_DEFAULT)),
      kShape.data(), kShape.size());
}

ScalingSession::ScalingSession(
    PluginHost& host,
    const std::unordered_map<std::string, std::string>& options) {
  Ort::SessionOptions settings;
  settings.SetIntraOpNumThreads(1);
  settings.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  settings.AppendExecutionProvider_V2(host.env(), {host.device()}, options);
  session_ = Ort::Session(host.env(), ScalingModel(), settings);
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
