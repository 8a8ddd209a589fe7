#include "tests/benchmarks/session/measurement.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "src/base/status_macros.h"
#include "tests/benchmarks/session/kernels.h"

namespace graphlease::bench {
namespace {

constexpr int kUntimedCallsPerTurn = 2;
constexpr int kTimedCallsPerTurn = 10;

struct Line {
  int nodes;
  Result result;
};

std::vector<Line>& Lines() {
  static std::vector<Line> lines;
  return lines;
}

template <typename T>
T ValueOf(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

void Print(const Line& line) {
  const Result& result = line.result;
  const bool is_excess = result.rule == Result::Rule::kExcessAtMost;
  const bool is_floor = result.rule == Result::Rule::kRatioAtLeast;
  const char sign = is_excess ? '+' : 'x';
  const double figure =
      is_excess ? result.session - result.peer : result.session / result.peer;
  std::printf("%-34s%6d%11.2f%11.2f  ", result.measure.c_str(), line.nodes,
              result.session, result.peer);
  std::printf(is_excess ? "%-+8.3f" : "x%-7.3f", figure);
  if (result.reach.has_value()) {
    const double reach = *result.reach;
    std::printf(
        "%s %c%-5.2f %s", is_floor ? ">=" : "<=", sign, reach,
        (is_floor ? figure >= reach : figure <= reach) ? "met" : "MISSED");
  }
  std::printf("\n");
}

}  // namespace

void Require(bool condition, const char* what) {
  if (condition) return;
  std::fflush(stdout);
  std::fprintf(stderr, "session_benchmark: %s\n", what);
  std::_Exit(EXIT_FAILURE);
}

void Check(const absl::Status& status) {
  if (!status.ok()) Require(false, status.ToString().c_str());
}

void Check(cudaError_t error) {
  if (error != cudaSuccess) Require(false, cudaGetErrorString(error));
}

Workbench::Workbench(int sums)
    : lease_(ValueOf(StreamLease::Create())), stream_(lease_.stream()) {
  Check(cudaMalloc(reinterpret_cast<void**>(&sums_), sums * sizeof(*sums_)));
  Check(cudaMemsetAsync(sums_, 0, sums * sizeof(*sums_), stream_));
}

Workbench::~Workbench() {
  Check(lease_.Release());
  Check(cudaFree(sums_));
}

Session Workbench::Open(SessionOptions options) const {
  options.eager_calls = 0;
  options.require_capture = true;
  return ValueOf(Session::Create(lease_.token(), std::move(options)));
}

void Workbench::RequireSum(int64_t expected, int index) const {
  uint32_t value = 0;
  Check(cudaMemcpyAsync(&value, sum(index), sizeof(value), cudaMemcpyDefault,
                        stream_));
  Check(cudaStreamSynchronize(stream_));
  Require(value == static_cast<uint32_t>(expected), "a chain gave a wrong sum");
}

absl::Status Chain(Recorder& recorder, uint32_t* sum, int nodes,
                   uint32_t amount, bool programmatic) {
  const Kernel kernel = AddKernel(programmatic);
  for (int i = 0; i < nodes; ++i) {
    GL_RETURN_IF_ERROR(recorder.Launch(
        "add", kernel, {.waits_on_predecessor = programmatic}, sum, amount));
  }
  return absl::OkStatus();
}

void ForLengths(benchmark::internal::Benchmark* benchmark,
                const std::vector<int64_t>& lengths, int rounds) {
  benchmark->ArgsProduct({lengths})->ArgName("nodes")->Iterations(rounds);
  benchmark->Unit(benchmark::kMillisecond);
}

double MicrosecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start)
      .count();
}

double Median(std::vector<double> samples) {
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  std::nth_element(samples.begin(), middle, samples.end());
  return *middle;
}

std::vector<Times> TakeTurns(
    benchmark::State& state, cudaStream_t stream,
    const std::vector<std::function<void()>>& contenders) {
  const size_t count = contenders.size();
  std::vector<Times> times(count);
  std::vector<std::vector<double>> host(count);
  std::vector<std::vector<double>> until_idle(count);
  Check(cudaStreamSynchronize(stream));
  for (size_t round = 0; state.KeepRunning(); ++round) {
    for (size_t turn = 0; turn < count; ++turn) {
      const size_t who = (round + turn) % count;
      for (int call = -kUntimedCallsPerTurn; call < kTimedCallsPerTurn;
           ++call) {
        const Clock::time_point start = Clock::now();
        contenders[who]();
        const double returned = MicrosecondsSince(start);
        Check(cudaStreamSynchronize(stream));
        const double finished = MicrosecondsSince(start);
        ++times[who].calls;
        if (call < 0) continue;
        host[who].push_back(returned);
        until_idle[who].push_back(finished);
      }
    }
  }
  for (size_t who = 0; who < count; ++who) {
    times[who].host = Median(host[who]);
    times[who].until_idle = Median(until_idle[who]);
  }
  return times;
}

void Report(benchmark::State& state, Result result) {
  state.counters[result.measure + ".session"] = result.session;
  state.counters[result.measure + ".peer"] = result.peer;
  Lines().push_back({NodesOf(state), std::move(result)});
}

void PrintResults() {
  std::printf("%-34s%6s%11s%11s  %-8s%s\n", "measure", "nodes", "session",
              "peer", "result", "reach");
  std::vector<std::string> printed;
  for (const Line& first : Lines()) {
    const std::string& measure = first.result.measure;
    if (std::ranges::count(printed, measure) > 0) continue;
    printed.push_back(measure);
    for (const Line& line : Lines()) {
      if (line.result.measure == measure) Print(line);
    }
  }
}

}  // namespace graphlease::bench
