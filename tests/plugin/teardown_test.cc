// A caller's stream under ONNX Runtime, and every order in which it can end.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "graphlease/graphlease.h"
#include "gtest/gtest.h"
#include "tests/core/contract/backend/backend.h"
#include "tests/core/contract/backend/sanitizer.h"
#include "tests/plugin/plugin_fixture.h"
#include "tests/support/status_matchers.h"

namespace graphlease::test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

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
  {
    const std::jthread opener([this] {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      gate_->Open();
    });
    ASSERT_EQ(__real_cudaStreamDestroy(stream_), cudaSuccess);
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
  EXPECT_THAT(session_->Report(), HasSubstr("\"lease\":\"application\""));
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

TEST_F(PluginTest, StreamLeaseSessionAndTensorsMayEndInAnyOrder) {
  ASSERT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
  std::string order = "LMST";
  do {
    SCOPED_TRACE(order);
    violations_.clear();
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking),
              cudaSuccess);
    ASSERT_OK_AND_ASSIGN(StreamLease lease, StreamLease::Borrow(stream_));
    x_ = host_.NewTensor();
    y_ = host_.NewTensor();
    Write(x_, kInput);
    OpenSession();
    HoldReplaysInFlight();
    // The shared allocator keeps the block, so it can be read afterwards.
    const void* output = y_.GetTensorRawData();
    std::jthread opener([this] {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      gate_->Open();
    });
    for (const char part : order) {
      if (part == 'L') lease = StreamLease();
      if (part == 'M') session_.reset();
      if (part == 'S') cudaStreamDestroy(stream_);
      if (part == 'T') x_ = Ort::Value(nullptr), y_ = Ort::Value(nullptr);
    }
    Values values = {};
    cudaMemcpy(values.data(), output, sizeof(values), cudaMemcpyDefault);
    EXPECT_EQ(values, kOutput);
    EXPECT_EQ(violations_.size(), order.find('S') < order.find('L') ? 1 : 0);
    opener.join();
    gate_.reset();
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(PluginTest, TheLeaseMayBeReleasedWhileEightThreadsRun) {
  ASSERT_OK_AND_ASSIGN(StreamLease lease,
                       StreamLease::Borrow(stream_, {.name = "encoder"}));
  OpenSession();
  std::atomic<int> runs = 0;
  std::atomic<bool> released = false;
  const auto run_until_refused = [&] {
    for (const Ort::Value y = host_.NewTensor();; ++runs) {
      const bool was_released = released;
      session_->Run(x_, y);
      ASSERT_FALSE(was_released);
    }
  };
  std::array<std::jthread, 8> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      EXPECT_THAT(run_until_refused,
                  ThrowsMessage<Ort::Exception>(HasSubstr("encoder")));
    });
  }
  while (runs < 200 && !HasFailure()) std::this_thread::yield();
  EXPECT_OK(lease.Release());
  released = true;
  EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
}

TEST_F(PluginTest, AnotherThreadsRunOvertakesOneThatIsHeldUp) {
  OpenSession();
  for (int run = 0; run < 3; ++run) session_->Run(x_, y_);
  Ort::SyncStream other = host_.device().CreateSyncStream();
  Ort::RunOptions on_other;
  on_other.SetSyncStream(other);
  const Ort::Value z = host_.NewTensor();
  for (int run = 0; run < 3; ++run) session_->Run(x_, z, on_other);
  gate_.emplace(stream_);
  {
    const std::jthread held([&] { session_->Run(x_, y_); });
    while (session_->Report().find("\"replays\":3,") == std::string::npos) {
      std::this_thread::yield();
    }
    session_->Run(x_, z, on_other);
    EXPECT_EQ(cudaStreamQuery(stream_), cudaErrorNotReady);
    gate_->Open();
  }
  EXPECT_EQ(Read(z), kOutput);
  session_.reset();
  EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
}

TEST_F(PluginTest, ARequiredLeaseMustExist) {
  const auto open = [&] { OpenSession({{"require_lease", "1"}}); };
  EXPECT_THAT(open, ThrowsMessage<Ort::Exception>(
                        HasSubstr("the application has no lease")));
  EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
  EXPECT_TRUE(violations_.empty());
}

TEST_F(PluginTest, ASessionEndsWithoutWaitingForUnrelatedWork) {
  session_.emplace(host_, OptionTexts());
  for (int run = 0; run < 3; ++run) session_->Run(x_, y_);
  if (!UnderComputeSanitizer()) gate_.emplace(stream_);
  session_.reset();
  if (gate_.has_value()) {
    EXPECT_EQ(cudaStreamQuery(stream_), cudaErrorNotReady);
  }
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
  EXPECT_THAT(session_->Report(), HasSubstr("\"replays\":3,"));
  session_.reset();
  EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
}

}  // namespace
}  // namespace graphlease::test
