// A caller's stream under ONNX Runtime, and every order in which it can end.

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graphlease/graphlease.h"
#include "gtest/gtest.h"
#include "tests/contract/backend/backend.h"
#include "tests/plugin/scaling_session.h"
#include "tests/support/status_matchers.h"

// What code that does not link the destroy guard calls.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name.
extern "C" cudaError_t __real_cudaStreamDestroy(cudaStream_t stream);

namespace graphlease::test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr Values kInput = {1, 1, 2, 2, 3, 3};
constexpr Values kOutput = {1, 2, 6, 8, 15, 18};
constexpr int kReplays = 20;

Ort::RunOptions Asynchronous() {
  Ort::RunOptions options;
  options.AddConfigEntry("disable_synchronize_execution_providers", "1");
  return options;
}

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

  void OpenSession(std::unordered_map<std::string, std::string> options = {}) {
    options["user_compute_stream"] =
        std::to_string(reinterpret_cast<uintptr_t>(stream_));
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
    EXPECT_THAT(session_->Report(),
                HasSubstr("\"replays\": " + std::to_string(kReplays) + ","));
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

TEST_F(PluginTest, RunsAreOrderedWithTheCallersWork) {
  OpenSession();
  for (float scale = 1; scale <= 6; ++scale) {
    Values values;
    values.fill(scale);
    Ort::RunOptions options = Asynchronous();
    options.AddConfigEntry("gpu_graph_id", scale < 4 ? "1" : "2");
    cudaMemcpyAsync(x_.GetTensorMutableRawData(), values.data(), sizeof(values),
                    cudaMemcpyDefault, stream_);
    session_->Run(x_, y_, options);
    cudaMemcpyAsync(values.data(), y_.GetTensorRawData(), sizeof(values),
                    cudaMemcpyDefault, stream_);
    ASSERT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
    for (size_t i = 0; i < values.size(); ++i) {
      EXPECT_EQ(values[i], scale * kFactors[i]);
    }
  }
  session_.reset();
  EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
  EXPECT_TRUE(violations_.empty());
}

TEST_F(PluginTest, AStreamDestroyedUnseenLeavesTheSessionSafeToEnd) {
  OpenSession();
  HoldReplaysInFlight();
  ASSERT_EQ(__real_cudaStreamDestroy(stream_), cudaSuccess);
  {
    const std::jthread opener([this] {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      gate_->Open();
    });
    session_.reset();
    EXPECT_EQ(Read(y_), kOutput);
  }
  EXPECT_TRUE(violations_.empty());
}

TEST_F(PluginTest, TheGuardDrainsAStreamThatOnlyThePluginLeased) {
  OpenSession();
  HoldReplaysInFlight();
  const std::jthread opener = OpenGateWhenDraining();
  ASSERT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
  EXPECT_EQ(Read(y_), kOutput);
  ASSERT_EQ(violations_.size(), 1);
  EXPECT_THAT(violations_[0].holders, Contains(HasSubstr("ONNX Runtime")));
  EXPECT_THROW(session_->Run(x_, y_), Ort::Exception);
}

TEST_F(PluginTest, AStreamDestroyedUnderTheApplicationsLeaseIsReported) {
  ASSERT_OK_AND_ASSIGN(const StreamLease lease,
                       StreamLease::Borrow(stream_, {.name = "encoder"}));
  OpenSession();
  HoldReplaysInFlight();
  const std::jthread opener = OpenGateWhenDraining();
  ASSERT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
  EXPECT_EQ(Read(y_), kOutput);
  ASSERT_EQ(violations_.size(), 1);
  EXPECT_THAT(violations_[0].holders, Contains(HasSubstr("encoder")));
  EXPECT_THAT(violations_[0].holders,
              Contains(HasSubstr("ONNX Runtime model")));
  EXPECT_THAT([&] { session_->Run(x_, y_); },
              ThrowsMessage<Ort::Exception>(HasSubstr("encoder")));
}

TEST_F(PluginTest, ReleasingTheApplicationsLeaseDrainsAndClosesTheSession) {
  ASSERT_OK_AND_ASSIGN(StreamLease lease,
                       StreamLease::Borrow(stream_, {.name = "encoder"}));
  OpenSession({{"require_lease", "1"}});
  EXPECT_THAT(session_->Report(), HasSubstr("\"lease\": \"application\""));
  HoldReplaysInFlight();
  const std::jthread opener = OpenGateWhenDraining();
  ASSERT_OK(lease.Release());
  EXPECT_EQ(Read(y_), kOutput);
  ASSERT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
  EXPECT_THAT([&] { session_->Run(x_, y_); },
              ThrowsMessage<Ort::Exception>(HasSubstr("encoder")));
  session_.reset();
  EXPECT_TRUE(violations_.empty());
}

TEST_F(PluginTest, ARequiredLeaseMustExist) {
  const auto open = [&] { OpenSession({{"require_lease", "1"}}); };
  EXPECT_THAT(open, ThrowsMessage<Ort::Exception>(
                        HasSubstr("the application has no lease")));
  EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
  EXPECT_TRUE(violations_.empty());
}

TEST_F(PluginTest, ASessionEndsWithoutWaitingForUnrelatedWork) {
  session_.emplace(host_, std::unordered_map<std::string, std::string>());
  for (int run = 0; run < 3; ++run) session_->Run(x_, y_);
  gate_.emplace(stream_);
  session_.reset();
  EXPECT_EQ(cudaStreamQuery(stream_), cudaErrorNotReady);
  gate_.reset();
  EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
}

TEST_F(PluginTest, ARunMayBringItsOwnStreamAndEndItFirst) {
  OpenSession();
  for (int round = 0; round < 3; ++round) {
    Write(y_, {});
    {
      Ort::SyncStream stream = host_.device().CreateSyncStream();
      Ort::RunOptions options = Asynchronous();
      options.SetSyncStream(stream);
      for (int run = 0; run < 2; ++run) session_->Run(x_, y_, options);
      cudaStreamSynchronize(static_cast<cudaStream_t>(stream.GetHandle()));
      Write(y_, {});
      const Gate gate(static_cast<cudaStream_t>(stream.GetHandle()));
      session_->Run(x_, y_, options);
      EXPECT_EQ(Read(y_), Values{});
    }
    EXPECT_EQ(Read(y_), kOutput);
  }
  EXPECT_THAT(session_->Report(), HasSubstr("\"replays\": 3,"));
  session_.reset();
  EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
}

}  // namespace
}  // namespace graphlease::test
