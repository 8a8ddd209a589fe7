// An ONNX Runtime session on the plugin, for tests from C++.

#ifndef GRAPHLEASE_TESTS_PLUGIN_SCALING_SESSION_H_
#define GRAPHLEASE_TESTS_PLUGIN_SCALING_SESSION_H_

#include <array>
#include <cstdint>
#include <string>
#include <unordered_map>

#define ORT_API_MANUAL_INIT
#include "onnxruntime_cxx_api.h"

namespace graphlease::test {

using Values = std::array<float, 6>;

inline constexpr Values kFactors = {1, 2, 3, 4, 5, 6};

using OptionTexts = std::unordered_map<std::string, std::string>;

OptionTexts OnStream(const void* stream);
Ort::RunOptions Asynchronous();
// 3x2, like all tensors here.
Ort::Value NewHostTensor();

// ONNX Runtime, from the library that GRAPHLEASE_ORT_LIBRARY names, with the
// plugin registered. Failures are exceptions, as in ONNX Runtime's own API.
class PluginHost {
 public:
  // `library` is in the lib/ beside this program's bin/.
  explicit PluginHost(const char* library = "libgraphlease_ort.so",
                      OrtLoggingLevel log_level = ORT_LOGGING_LEVEL_WARNING);
  ~PluginHost();

  Ort::Env& env() { return env_; }
  Ort::ConstEpDevice device(int ordinal = 0) const;

  // In the plugin's shared device memory.
  Ort::Value NewTensor(int ordinal = 0);
  // Declares `memory` to be of that device.
  Ort::Value Wrap(void* memory, int ordinal = 0) const;

 private:
  Ort::Env env_{nullptr};
};

enum class Network : uint8_t {
  kScaling,  // y = x * kFactors
  kLookUp,   // Then picks rows of that, which takes scratch and checks indices.
};

class ScalingSession {
 public:
  ScalingSession(PluginHost& host, const OptionTexts& options, int ordinal = 0,
                 Network network = Network::kScaling);

  void Run(const Ort::Value& x, const Ort::Value& y,
           const Ort::RunOptions& options = Ort::RunOptions());

  std::string Report();

 private:
  Ort::Session session_{nullptr};
};

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_PLUGIN_SCALING_SESSION_H_
