#include <memory>

#include "graphlease/testing/gate.h"
#include "gtest/gtest.h"
#include "tests/core/contract/backend/backend.h"
#include "tests/core/contract/backend/gpu_kernels.h"

namespace graphlease::test {

void PrepareBackend() { EXPECT_EQ(LoadKernels(), cudaSuccess); }

void FinishBackendWork() { EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess); }

void ExpectNoLeaks() {}

struct Gate::State : testing::Gate {
  using Gate::Gate;
};

Gate::Gate(cudaStream_t stream) : state_(std::make_unique<State>(stream)) {}

Gate::~Gate() = default;

void Gate::Open() { state_->Open(); }

}  // namespace graphlease::test
