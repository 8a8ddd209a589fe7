#include <memory>

#include "gtest/gtest.h"
#include "tests/core/contract/backend/backend.h"
#include "tests/core/contract/backend/kernels.h"
#include "tests/core/sim/kernel.h"
#include "tests/core/sim/simulator.h"

namespace graphlease::test {
namespace {

int FirstIndex() { return static_cast<int>(sim::ThreadIndex()); }
int Stride() { return static_cast<int>(sim::ThreadCount()); }
// Simulated kernels never overlap.
void AwaitPredecessor() {}
void Fault() { sim::RaiseIllegalAddress(); }

}  // namespace

#include "tests/core/contract/backend/kernels.inc"

void PrepareBackend() {
  ForEachKernel([](const char* name, auto kernel) {
    sim::RegisterKernel(name, kernel);
    cudaFuncAttributes attributes;
    EXPECT_EQ(cudaFuncGetAttributes(&attributes,
                                    reinterpret_cast<const void*>(kernel)),
              cudaSuccess);
  });
}

void FinishBackendWork() {
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  sim::FinishWork();
}

void ExpectNoLeaks() {
  // Only what this test added counts, so that one leak fails one test.
  static sim::Resources earlier;
  EXPECT_EQ(sim::LiveResources(), earlier) << "the test leaked";
  earlier = sim::LiveResources();
}

struct Gate::State : sim::Gate {
  using Gate::Gate;
};

Gate::Gate(cudaStream_t stream) : state_(std::make_unique<State>(stream)) {}

Gate::~Gate() {
  EXPECT_FALSE(state_->timed_out()) << "something waited behind a closed gate";
}

void Gate::Open() { state_->Open(); }

}  // namespace graphlease::test
