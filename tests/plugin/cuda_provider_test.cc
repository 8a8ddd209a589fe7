// What programs do with the CUDA provider's user stream and graphs, whether
// they end the session or the stream first.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/plugin/plugin_fixture.h"

namespace graphlease::test {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

enum class First : uint8_t { kSession, kStream, kStreamUnseen };

class CudaProviderTest : public PluginTest,
                         public ::testing::WithParamInterface<First> {
 protected:
  void TearDown() override {
    const bool is_leased = LeaseToken::Find(stream_).ok();
    if (GetParam() == First::kSession) session_.reset();
    EXPECT_EQ(GetParam() == First::kStreamUnseen
                  ? __real_cudaStreamDestroy(stream_)
                  : cudaStreamDestroy(stream_),
              cudaSuccess);
    session_.reset();
    EXPECT_EQ(violations_.size(),
              is_leased && GetParam() == First::kStream ? 1 : 0);
    PluginTest::TearDown();
  }

  void UploadRunAndCheck(float first, cudaStream_t stream,
                         const Ort::RunOptions& options = Ort::RunOptions()) {
    Values input;
    Values expected;
    for (size_t i = 0; i < input.size(); ++i) {
      input[i] = first + static_cast<float>(i);
      expected[i] = input[i] * kFactors[i];
    }
    ASSERT_EQ(cudaMemcpyAsync(x_.GetTensorMutableRawData(), input.data(),
                              sizeof(input), cudaMemcpyDefault, stream),
              cudaSuccess);
    session_->Run(x_, y_, options);
    EXPECT_EQ(Read(y_), expected);
  }
};

TEST_P(CudaProviderTest, ASessionTakesAUserStreamWithGraphs) {
  OpenSession({{"enable_cuda_graph", "1"}, {"has_user_compute_stream", "1"}});
  EXPECT_THAT(session_->Report(), HasSubstr("\"lease\":\"borrowed\""));
}

TEST_P(CudaProviderTest, AReplaySeesAnInputOverwrittenInPlace) {
  OpenSession({{"enable_cuda_graph", "1"}});
  for (const float first : {1.0F, 1.0F, 10.0F})
    UploadRunAndCheck(first, stream_);
  EXPECT_THAT(session_->Report(), HasSubstr("\"replays\":1,"));
}

TEST_P(CudaProviderTest, AnExternalAllocatorIsRefused) {
  const auto open = [&] {
    OpenSession(
        {{"gpu_external_alloc", "4096"}, {"gpu_external_free", "8192"}});
  };
  EXPECT_THAT(open,
              ThrowsMessage<Ort::Exception>(HasSubstr("'gpu_external_alloc'")));
}

TEST_P(CudaProviderTest, StreamZeroRunsWithoutGraphs) {
  session_.emplace(host_, OptionTexts{{"has_user_compute_stream", "1"},
                                      {"user_compute_stream", "0"},
                                      {"enable_cuda_graph", "0"}});
  for (const float first : {1.0F, 2.0F, 3.0F, 4.0F}) {
    UploadRunAndCheck(first, nullptr);
  }
  EXPECT_THAT(session_->Report(), HasSubstr("\"eager_runs\":4,"));
}

TEST_P(CudaProviderTest, GraphIdsMayAlternate) {
  OpenSession({{"enable_cuda_graph", "1"}});
  for (int run = 0; run < 8; ++run) {
    Ort::RunOptions options;
    options.AddConfigEntry("gpu_graph_id", run % 2 == 0 ? "1" : "2");
    UploadRunAndCheck(static_cast<float>(run), stream_, options);
  }
  EXPECT_THAT(session_->Report(), HasSubstr("\"captures\":2,\"replays\":4,"));
}

std::string NameOf(const ::testing::TestParamInfo<First>& info) {
  if (info.param == First::kSession) return "SessionFirst";
  return info.param == First::kStream ? "StreamFirst" : "StreamFirstUnseen";
}

INSTANTIATE_TEST_SUITE_P(Teardown, CudaProviderTest,
                         ::testing::Values(First::kSession, First::kStream,
                                           First::kStreamUnseen),
                         NameOf);

}  // namespace
}  // namespace graphlease::test
