// ONNX Runtime with the plugin, a caller's stream, and two tensors.

#ifndef GRAPHLEASE_TESTS_PLUGIN_PLUGIN_FIXTURE_H_
#define GRAPHLEASE_TESTS_PLUGIN_PLUGIN_FIXTURE_H_

#include <cuda_runtime_api.h>

#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "graphlease/graphlease.h"
#include "gtest/gtest.h"
#include "tests/core/contract/backend/backend.h"
#include "tests/plugin/scaling_session.h"

// What code that does not link the destroy guard calls.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name.
extern "C" cudaError_t __real_cudaStreamDestroy(cudaStream_t stream);

namespace graphlease::test {

inline constexpr Values kInput = {1, 1, 2, 2, 3, 3};
inline constexpr Values kOutput = {1, 2, 6, 8, 15, 18};
inline constexpr int kReplays = 20;

class PluginTest : public testing::Test {
 protected:
  void SetUp() override {
    PrepareBackend();
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking),
              cudaSuccess);
    SetViolationHandler(
        [this](const Violation& found) { violations_.push_back(found); });
    Write(x_, kInput);
  }

  void TearDown() override {
    SetViolationHandler({});
    FinishBackendWork();
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  }

  void OpenSession(OptionTexts options = {}) {
    options.merge(OnStream(stream_));
    session_.emplace(host_, options);
  }

  // The legacy stream orders nothing on ours, so these show what has run.
  static void Write(Ort::Value& tensor, const Values& values) {
    ASSERT_EQ(cudaMemcpy(tensor.GetTensorMutableRawData(), values.data(),
                         sizeof(values), cudaMemcpyDefault),
              cudaSuccess);
    ASSERT_EQ(cudaStreamSynchronize(cudaStreamLegacy), cudaSuccess);
  }
  static Values Read(const Ort::Value& tensor) {
    Values values = {};
    EXPECT_EQ(cudaMemcpy(values.data(), tensor.GetTensorRawData(),
                         sizeof(values), cudaMemcpyDefault),
              cudaSuccess);
    return values;
  }

  void HoldReplaysInFlight() {
    for (int run = 0; run < 2; ++run) session_->Run(x_, y_);
    Write(y_, {});
    gate_.emplace(stream_);
    for (int run = 0; run < kReplays; ++run) {
      session_->Run(x_, y_, Asynchronous());
    }
    EXPECT_THAT(
        session_->Report(),
        ::testing::HasSubstr("\"replays\":" + std::to_string(kReplays) + ","));
    EXPECT_EQ(Read(y_), Values{});
  }

  // Opens the gate only once the stream's lease has begun to drain.
  std::jthread OpenGateWhenDraining() {
    return std::jthread([this, token = *LeaseToken::Find(stream_)](
                            const std::stop_token& stop) {
      while (token.valid() && !stop.stop_requested()) std::this_thread::yield();
      gate_->Open();
    });
  }

  PluginHost host_;
  Ort::Value x_ = host_.NewTensor();
  Ort::Value y_ = host_.NewTensor();
  cudaStream_t stream_ = nullptr;
  std::vector<Violation> violations_;
  std::optional<ScalingSession> session_;
  std::optional<Gate> gate_;
};

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_PLUGIN_PLUGIN_FIXTURE_H_
