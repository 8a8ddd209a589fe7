// A toy language model's whole decode loop as one graph: attention over a KV
// cache, then sampling, until the end token. The host takes no part in a step.

#include <graphlease/graphlease.h>

#include <cstdint>
#include <iostream>
#include <set>
#include <vector>

#include "samples/check.h"

namespace gl = graphlease;

constexpr int kWidth = 32;  // Of a vector, and of the vocabulary: one warp.
constexpr int kMaxTokens = 48;
constexpr int kEnd = 0;

// All that changes from step to step lives on the device, because a kernel's
// arguments are the same in every round.
struct State {
  int running;
  int length;
  int tokens[kMaxTokens];
  float keys[kMaxTokens][kWidth];
  float values[kMaxTokens][kWidth];
};

// Uniform in (0, 1), and a function of its arguments alone.
__device__ float Random(uint64_t seed, int step, int lane) {
  uint64_t bits = seed;
  for (const int word : {step, lane, 0}) {
    bits = (bits + word + 1) * 0x9e3779b97f4a7c15;
    bits ^= bits >> 29;
  }
  return ((bits >> 41) + 0.5F) / (1 << 23);
}

__global__ void Start(State* state, int prompt) {
  state->tokens[0] = prompt;
  state->length = 1;
  state->running = 1;
}

// Appends the last token to the cache, and attends to all of it.
__global__ void Attend(State* state, float* logits) {
  const int lane = threadIdx.x, last = state->length - 1;
  const float query = Random(1, state->tokens[last], lane) - 0.5F;
  state->keys[last][lane] = Random(2, state->tokens[last], lane) - 0.5F;
  state->values[last][lane] = 8 * Random(3, state->tokens[last], lane);
  float total = 0, mix = 0;
  for (int i = 0; i <= last; ++i) {
    float score = query * state->keys[i][lane];
    for (int step = 1; step < kWidth; step *= 2) {
      score += __shfl_xor_sync(~0U, score, step);
    }
    total += expf(score);
    mix += expf(score) * state->values[i][lane];
  }
  logits[lane] = mix / total;
}

// Draws from softmax(logits), with new random numbers at each position.
__global__ void Sample(State* state, const float* logits, uint64_t seed) {
  int token = 0;
  float best = -INFINITY;
  for (int i = 0; i < kWidth; ++i) {
    const float noisy = logits[i] - logf(-logf(Random(seed, state->length, i)));
    if (noisy > best) best = noisy, token = i;
  }
  state->tokens[state->length++] = token;
  state->running = token != kEnd;
}

absl::Status Generate(gl::Recorder& r, State* state, gl::Scalar<int> prompt,
                      gl::Scalar<uint64_t> seed) {
  absl::StatusOr<float*> logits = r.Scratch<float>(kWidth);
  if (!logits.ok()) return logits.status();
  // A launch that fails also fails the body, so this status may be dropped.
  r.Launch("start", Start, {}, state, prompt).IgnoreError();
  return r.While(&state->running, kMaxTokens - 1, [&](gl::Recorder& step) {
    Attend<<<1, kWidth, 0, step.stream()>>>(state, *logits);
    return step.Launch("sample", Sample, {}, state, *logits, seed);
  });
}

std::vector<int> ReadTokens(const State* state, cudaStream_t stream) {
  State copy;
  Check(cudaMemcpyAsync(&copy, state, sizeof(copy), cudaMemcpyDefault, stream));
  Check(cudaStreamSynchronize(stream));
  return {copy.tokens, copy.tokens + copy.length};
}

// The same without graphlease: the host waits for every token.
std::vector<int> GenerateStepByStep(State* state, float* logits, int prompt,
                                    uint64_t seed, cudaStream_t stream) {
  Start<<<1, 1, 0, stream>>>(state, prompt);
  std::vector<int> tokens = {prompt};
  while (tokens.back() != kEnd && tokens.size() < kMaxTokens) {
    Attend<<<1, kWidth, 0, stream>>>(state, logits);
    Sample<<<1, 1, 0, stream>>>(state, logits, seed);
    tokens = ReadTokens(state, stream);
  }
  return tokens;
}

int main() {
  gl::StreamLease lease = Check(gl::StreamLease::Create());
  gl::Session session = Check(gl::Session::Create(lease.token()));
  State* state;
  float* logits;
  Check(cudaMalloc(&state, sizeof(State)));
  Check(cudaMalloc(&logits, kWidth * sizeof(float)));
  Check(cudaMemsetAsync(state, 0, sizeof(State), lease.stream()));

  std::set<std::vector<int>> texts;
  for (uint64_t seed = 100; seed <= 800; seed += 100) {
    const int prompt = seed <= 400 ? 5 : 9;
    Check(
        session.Run(0, Generate, state, gl::Scalar(prompt), gl::Scalar(seed)));
    const std::vector<int> tokens = ReadTokens(state, lease.stream());
    Expect(tokens ==
               GenerateStepByStep(state, logits, prompt, seed, lease.stream()),
           "the graph and the plain loop gave different tokens");
    texts.insert(tokens);
    for (const int token : tokens) std::cout << token << ' ';
    std::cout << '\n';
  }
  std::cout << texts.size()
            << " different texts, all right: " << session.stats().replays
            << " replays of " << Check(session.Inspect(0)).graph_launches
            << " launch each\n";

  Check(lease.Release());
  Check(cudaFree(state));
  Check(cudaFree(logits));
}
