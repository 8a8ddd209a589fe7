// An ONNX Runtime session on the plugin, for tests from C++.

#ifndef GRAPHLEASE_TESTS_PLUGIN_SCALING_SESSION_H_
#define GRAPHLEASE_TESTS_PLUGIN_SCALING_SESSION_H_

#include <array>
#include <string>
#include <unordered_map>

#define ORT_API_MANUAL_INIT
#include "onnxruntime_cxx_api.h"

namespace graphlease::test {

using Values = std::array<float, 6>;

inline constexpr Values kFactors = {1, 2, 3, 4, 5, 6};

// ONNX Runtime, from the library that GRAPHLEASE_ORT_LIBRARY names, with the
// plugin registered. Failures are exceptions, as in ONNX Runtime's own API.
class PluginHost {
 public:
  PluginHost();
  ~PluginHost();

  Ort::Env& env() { return env_; }
  Ort::ConstEpDevice device() const;

  // A 3x2 tensor in the plugin's shared device memory.
  Ort::Value NewTensor();

 private:
  Ort::Env env_{nullptr};
};

// Computes y = x * kFactors.
class ScalingSession {
 public:
  ScalingSession(PluginHost& host,
                 const std::unordered_map<std::string, std::string>& options);

  void Run(const Ort::Value& x, const Ort::Value& y,
           const Ort::RunOptions& options = Ort::RunOptions());

  std::string Report();

 private:
  Ort::Session session_{nullptr};
};

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_PLUGIN_SCALING_SESSION_H_
