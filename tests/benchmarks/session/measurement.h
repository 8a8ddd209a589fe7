// What the session's benchmarks share: a stream to work on, contenders that
// take turns, and the table of results.

#ifndef GRAPHLEASE_TESTS_BENCHMARKS_SESSION_MEASUREMENT_H_
#define GRAPHLEASE_TESTS_BENCHMARKS_SESSION_MEASUREMENT_H_

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "benchmark/benchmark.h"
#include "graphlease/graphlease.h"

namespace graphlease::bench {

// A failure ends the program, so no figure comes from work that went wrong.
void Check(const absl::Status& status);
void Check(cudaError_t error);
void Require(bool condition, const char* what);

// A leased stream, and sums on the device that start at zero.
class Workbench {
 public:
  explicit Workbench(int sums = 1);
  Workbench(const Workbench&) = delete;
  Workbench& operator=(const Workbench&) = delete;
  ~Workbench();

  cudaStream_t stream() const { return stream_; }
  LeaseToken token() const { return lease_.token(); }
  uint32_t* sum(int index = 0) const { return sums_ + index; }
  // A session that records at once, and fails rather than fall back.
  Session Open(SessionOptions options = {}) const;
  // Waits for the stream. Sums wrap around.
  void RequireSum(int64_t expected, int index = 0) const;

 private:
  StreamLease lease_;
  cudaStream_t stream_;
  uint32_t* sums_ = nullptr;
};

// The body that RawChain is the peer of.
absl::Status Chain(Recorder& recorder, uint32_t* sum, int nodes,
                   uint32_t amount, bool programmatic);

// The chain's length, for a benchmark that has ForLengths() applied.
inline int NodesOf(const benchmark::State& state) {
  return static_cast<int>(state.range(0));
}
void ForLengths(benchmark::internal::Benchmark* benchmark,
                const std::vector<int64_t>& lengths, int rounds);

using Clock = std::chrono::steady_clock;
double MicrosecondsSince(Clock::time_point start);
double Median(std::vector<double> samples);

// Medians, in microseconds.
struct Times {
  double host = 0;
  double until_idle = 0;
  // Untimed calls included.
  int64_t calls = 0;
};

// In each iteration of `state` every contender has a turn of several calls, in
// rotating order, so that drift cancels. The stream is idle before each call.
std::vector<Times> TakeTurns(
    benchmark::State& state, cudaStream_t stream,
    const std::vector<std::function<void()>>& contenders);

// One line of the table, which compares `session` with `peer`.
struct Result {
  enum class Rule { kRatioAtMost, kRatioAtLeast, kExcessAtMost };

  // Also the prefix of its counters.
  std::string measure;
  double session;
  double peer;
  Rule rule = Rule::kRatioAtMost;
  // None for a line that only informs.
  std::optional<double> reach = {};
};
void Report(benchmark::State& state, Result result);
void PrintResults();

}  // namespace graphlease::bench

#endif  // GRAPHLEASE_TESTS_BENCHMARKS_SESSION_MEASUREMENT_H_
