#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>

#include "gtest/gtest.h"
#include "tests/contract/backend/backend.h"
#include "tests/contract/backend/gpu_kernels.h"

namespace graphlease::test {
namespace {

constexpr std::chrono::nanoseconds kGateTimeout = std::chrono::seconds(2);
constexpr size_t kFlagSlots = 1024;

// Never freed, because cudaFreeHost would wait behind a gate.
GateFlags* FlagSlots() {
  static GateFlags* const slots = [] {
    void* memory = nullptr;
    EXPECT_EQ(cudaMallocHost(&memory, kFlagSlots * sizeof(GateFlags)),
              cudaSuccess);
    return static_cast<GateFlags*>(memory);
  }();
  return slots;
}

}  // namespace

void PrepareBackend() {
  EXPECT_EQ(LoadKernels(), cudaSuccess);
  FlagSlots();
}

void FinishBackendWork() { EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess); }

void ExpectNoLeaks() {}

struct Gate::State {
  GateFlags* flags;
};

Gate::Gate(cudaStream_t stream) {
  static std::atomic<size_t> gates = 0;
  state_ = std::make_unique<State>(State{FlagSlots() + gates++ % kFlagSlots});
  state_->flags->open = 0;
  state_->flags->timed_out = 0;
  EXPECT_EQ(LaunchGate(state_->flags, kGateTimeout.count(), stream),
            cudaSuccess);
}

Gate::~Gate() {
  Open();
  EXPECT_TRUE(state_->flags->timed_out == 0)
      << "something waited behind a closed gate";
}

void Gate::Open() { state_->flags->open = 1; }

}  // namespace graphlease::test
