// A class that owns its stream and keeps two batches in flight: the host fills
// one slot while the GPU works on the other. One graph serves both slots.

#include <graphlease/graphlease.h>
#include <graphlease/ops/matmul.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <span>
#include <vector>

#include "samples/check.h"

namespace gl = graphlease;

constexpr int kRows = 16;
constexpr int kWidth = 64;
constexpr int kCount = kRows * kWidth;

__global__ void Center(const float* x, float* y) {
  y[threadIdx.x] = x[threadIdx.x] - 8;
}

__global__ void Halve(const float* x, float* y) {
  y[threadIdx.x] = x[threadIdx.x] / 2;
}

// y = relu((x - 8) * w) / 2, from pinned memory to pinned memory.
absl::Status Forward(gl::Recorder& r, const float* w, gl::In<float> x,
                     gl::Out<float> y) {
  const absl::StatusOr<const float*> input = r.Stage(x);
  if (!input.ok()) return input.status();
  const absl::StatusOr<float*> output = r.Stage(y);
  if (!output.ok()) return output.status();
  const absl::StatusOr<float*> scratch = r.Scratch<float>(2 * kCount);
  if (!scratch.ok()) return scratch.status();
  float *centered = *scratch, *product = centered + kCount;

  Center<<<1, kCount, 0, r.stream()>>>(*input, centered);
  const absl::Status status = gl::ops::MatMul(
      r, {centered, kRows, kWidth}, {w, kWidth, kWidth},
      {product, kRows, kWidth}, {.activation = gl::ops::Activation::kRelu});
  Halve<<<1, kCount, 0, r.stream()>>>(product, *output);
  return status;
}

class Pipeline {
 public:
  explicit Pipeline(std::span<const float> weights) {
    Check(cudaMalloc(&weights_, weights.size_bytes()));
    Check(cudaMemcpyAsync(weights_, weights.data(), weights.size_bytes(),
                          cudaMemcpyDefault, lease_.stream()));
    for (Slot& slot : slots_) {
      Check(cudaMallocHost(&slot.input, kCount * sizeof(float)));
      Check(cudaMallocHost(&slot.output, kCount * sizeof(float)));
      Check(cudaEventCreateWithFlags(&slot.done, cudaEventDisableTiming));
    }
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  ~Pipeline() {
    Check(lease_.Release());  // Waits for batches that nobody collected.
    for (Slot& slot : slots_) {
      Check(cudaFreeHost(slot.input));
      Check(cudaFreeHost(slot.output));
      Check(cudaEventDestroy(slot.done));
    }
    Check(cudaFree(weights_));
  }

  // Returns without waiting for the GPU.
  void Submit(const std::array<float, kCount>& batch) {
    Expect(submitted_ - collected_ < 2, "both slots are in use");
    Slot& slot = slots_[submitted_++ % 2];
    std::copy(batch.begin(), batch.end(), slot.input);
    Check(session_.Run(0, Forward, weights_, gl::In(slot.input, kCount),
                       gl::Out(slot.output, kCount)));
    Check(cudaEventRecord(slot.done, lease_.stream()));
  }

  // Waits for the oldest batch only.
  std::vector<float> Collect() {
    Expect(collected_ < submitted_, "no batch is in flight");
    Slot& slot = slots_[collected_++ % 2];
    Check(cudaEventSynchronize(slot.done));
    return {slot.output, slot.output + kCount};
  }

  gl::SessionStats stats() const { return session_.stats(); }

 private:
  struct Slot {
    float* input;
    float* output;
    cudaEvent_t done;
  };

  gl::StreamLease lease_ = Check(gl::StreamLease::Create({.name = "pipeline"}));
  gl::Session session_ = Check(gl::Session::Create(lease_.token()));
  float* weights_;
  std::array<Slot, 2> slots_;
  int submitted_ = 0;
  int collected_ = 0;
};

std::array<float, kCount> MakeBatch(int number) {
  std::array<float, kCount> batch;
  for (int i = 0; i < kCount; ++i) batch[i] = (i + 3 * number) % 17;
  return batch;
}

int main() {
  constexpr int kBatches = 12;
  std::vector<float> w(kWidth * kWidth);
  for (int i = 0; i < kWidth * kWidth; ++i) w[i] = i % 7 - 3;
  Pipeline pipeline(w);

  pipeline.Submit(MakeBatch(0));
  for (int number = 0; number < kBatches; ++number) {
    pipeline.Submit(MakeBatch(number + 1));
    const std::vector<float> y = pipeline.Collect();
    const std::array<float, kCount> x = MakeBatch(number);
    for (int i = 0; i < kCount; ++i) {
      float sum = 0;  // Of small integers, so it is exact.
      for (int k = 0; k < kWidth; ++k) {
        sum += (x[i / kWidth * kWidth + k] - 8) * w[k * kWidth + i % kWidth];
      }
      Expect(y[i] == std::max(sum, 0.0F) / 2, "wrong result");
    }
  }
  std::cout << kBatches << " batches right: " << pipeline.stats().captures
            << " graph, " << pipeline.stats().replays << " replays\n";
}
