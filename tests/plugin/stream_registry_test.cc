#include "plugin/device/stream_registry.h"

#include <cuda_runtime_api.h>

#include <thread>

#include "gtest/gtest.h"
#include "tests/core/sim/simulator.h"
#include "tests/support/status_matchers.h"

namespace graphlease::plugin {
namespace {

TEST(StreamRegistry, ALeaseThatIsDrainingIsNotTakenForTheApplications) {
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, 1), cudaSuccess);
  StreamRegistry registry(/*device=*/0);
  {
    ASSERT_OK_AND_ASSIGN(auto first, registry.Join(stream));
    sim::Gate gate(stream);
    ASSERT_OK(first->QueueCopy(memory, "", 1));
    std::jthread ending([&] { first.reset(); });
    ASSERT_TRUE(gate.AwaitWaiter());
    ASSERT_OK_AND_ASSIGN(const auto second, registry.Join(stream));
    gate.Open();
    ending.join();
    EXPECT_EQ(second->kind(), LeaseKind::kBorrowed);
    EXPECT_OK(second->CheckOpen());
  }
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

}  // namespace
}  // namespace graphlease::plugin
