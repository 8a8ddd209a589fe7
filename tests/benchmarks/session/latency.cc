// What one call costs: replayed, with new addresses, with a new argument, and
// run eagerly.

#include <array>
#include <deque>
#include <functional>
#include <vector>

#include "src/base/status_macros.h"
#include "tests/benchmarks/session/handwritten.h"
#include "tests/benchmarks/session/kernels.h"
#include "tests/benchmarks/session/measurement.h"
#include "tests/support/heap.h"

namespace graphlease::bench {
namespace {

using Rule = Result::Rule;

constexpr int kRounds = 18;
constexpr int kBound = 4;

// Goals for the time until idle are set at this length.
std::optional<double> At100Nodes(int nodes, double reach) {
  return nodes == 100 ? std::optional(reach) : std::nullopt;
}

// Equal graphs of 1,000 nodes differ by up to 0.3 us in the cost of a launch,
// so each way to launch is timed on several.
constexpr int kGraphs = 5;

// The medians over contenders `first`, `first + stride` and so on.
Times MedianOf(const std::vector<Times>& times, size_t first, size_t stride) {
  std::vector<double> host;
  std::vector<double> until_idle;
  int64_t calls = 0;
  for (size_t i = first; i < times.size(); i += stride) {
    host.push_back(times[i].host);
    until_idle.push_back(times[i].until_idle);
    calls += times[i].calls;
  }
  return {Median(host), Median(until_idle), calls};
}

void Replay(benchmark::State& state) {
  const int nodes = NodesOf(state);
  const Workbench bench;
  Session session = bench.Open();
  std::deque<RawChain> raws;
  std::vector<std::function<void()>> contenders;
  for (int key = 0; key < kGraphs; ++key) {
    const RawChain& raw = raws.emplace_back(bench.stream(), bench.sum(), nodes);
    Check(session.Capture(key, Chain, bench.sum(), nodes, 1U, false));
    contenders.emplace_back([&, key] {
      Check(session.Run(key, Chain, bench.sum(), nodes, 1U, false));
    });
    contenders.emplace_back([&raw] { raw.Launch(); });
    contenders.emplace_back([&raw] { raw.LaunchAndMark(); });
  }
  const std::vector<Times> each = TakeTurns(state, bench.stream(), contenders);
  const std::array times = {MedianOf(each, 0, 3), MedianOf(each, 1, 3),
                            MedianOf(each, 2, 3)};
  const int64_t before = test::HeapUseOfThisThread().allocations;
  contenders.front()();
  const int64_t allocations = test::HeapUseOfThisThread().allocations - before;
  bench.RequireSum((3 * times[0].calls + 1) * nodes);
  Require(session.stats().replays == times[0].calls + 1, "a call recorded");

  Report(state, {"replay_host_us", times[0].host, times[1].host,
                 Rule::kExcessAtMost, 0.5});
  Report(state, {"replay_host_us_vs_raw_and_event", times[0].host,
                 times[2].host, Rule::kExcessAtMost});
  Report(state, {"replay_heap_allocations", static_cast<double>(allocations), 0,
                 Rule::kExcessAtMost, 0});
  Report(state, {"replay_idle_us", times[0].until_idle, times[1].until_idle,
                 Rule::kRatioAtMost, At100Nodes(nodes, 1.02)});
}

void ProgrammaticEdges(benchmark::State& state) {
  int device = 0;
  int major = 0;
  Check(cudaGetDevice(&device));
  Check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor,
                               device));
  if (major < 9) return state.SkipWithError("needs compute capability 9.0");
  const int nodes = NodesOf(state);
  const Workbench bench;
  const RawChain plain(bench.stream(), bench.sum(), nodes);
  const RawChain edged(bench.stream(), bench.sum(), nodes, true);
  Session session = bench.Open();
  const std::vector<Times> times = TakeTurns(
      state, bench.stream(),
      {[&] { Check(session.Run(0, Chain, bench.sum(), nodes, 1U, true)); },
       [&] { plain.Launch(); }, [&] { edged.Launch(); }});
  bench.RequireSum(3 * times[0].calls * nodes);

  Report(state, {"edges_idle_us", times[0].until_idle, times[1].until_idle,
                 Rule::kRatioAtMost, At100Nodes(nodes, 0.82)});
  Report(state, {"edges_idle_us_vs_raw_edges", times[0].until_idle,
                 times[2].until_idle});
}

// Like a model: two bound buffers in its first kernels, two in its last.
absl::Status BoundChain(Recorder& recorder, uint32_t* sum, int nodes,
                        const std::array<InOut<uint32_t>, kBound>& bound) {
  for (int i = 0; i < kBound; ++i) {
    if (i == kBound / 2) {
      GL_RETURN_IF_ERROR(Chain(recorder, sum, nodes - kBound, 1, false));
    }
    GL_RETURN_IF_ERROR(recorder.Launch("add", AddKernel(), {}, bound[i], 1U));
  }
  return absl::OkStatus();
}

void NewAddresses(benchmark::State& state) {
  constexpr int kSums = 8192;
  const int nodes = NodesOf(state);
  const Workbench bench(kSums);
  const RawChain raw(bench.stream(), bench.sum(), nodes);
  Session session = bench.Open();
  const RawChain patched(bench.stream(), bench.sum(), nodes);
  int last = 0;
  const auto run = [&] {
    Require(last + kBound < kSums, "too few addresses");
    std::array<InOut<uint32_t>, kBound> bound;
    for (InOut<uint32_t>& each : bound) each = InOut(bench.sum(++last), 1);
    Check(session.Run(0, BoundChain, bench.sum(), nodes, bound));
  };
  const auto patch = [&] {
    patched.PatchAndLaunch(bench.sum(last + 1));
    last += kBound;
  };
  const std::vector<Times> times =
      TakeTurns(state, bench.stream(), {run, [&] { raw.Launch(); }, patch});
  bench.RequireSum(times[0].calls * (3 * nodes - 2 * kBound));
  for (int i = 1; i <= last; ++i) bench.RequireSum(1, i);
  const absl::StatusOr<GraphInfo> graph = session.Inspect(0);
  Check(graph.status());
  Require(graph->copy_nodes == 0, "a binding was copied");
  Require(session.stats().replays == times[0].calls - 1, "a call recorded");

  Report(state,
         {"new_addresses_idle_us", times[0].until_idle, times[1].until_idle,
          Rule::kRatioAtMost, At100Nodes(nodes, 1.05)});
  Report(state, {"new_addresses_idle_us_vs_patches", times[0].until_idle,
                 times[2].until_idle});
}

void NewArgument(benchmark::State& state) {
  const int nodes = NodesOf(state);
  const Workbench bench;
  const RawChain raw(bench.stream(), bench.sum(), nodes);
  Session session = bench.Open();
  uint32_t amount = 0;
  const std::vector<Times> times = TakeTurns(
      state, bench.stream(),
      {[&] {
         Check(session.Run(0, Chain, bench.sum(), nodes, ++amount, false));
       },
       [&] { raw.UpdateAndLaunch(++amount); }});
  bench.RequireSum(int64_t{amount} * (amount + 1) / 2 * nodes);
  Require(session.stats().updates == times[0].calls - 1,
          "a call did not update the graph");

  Report(state,
         {"new_argument_idle_us", times[0].until_idle, times[1].until_idle,
          Rule::kRatioAtMost, At100Nodes(nodes, 1.15)});
  Report(state, {"new_argument_host_us", times[0].host, times[1].host,
                 Rule::kRatioAtMost, At100Nodes(nodes, 1.15)});
}

absl::Status AddToEach(Recorder& recorder,
                       const std::vector<InOut<uint32_t>>& sums) {
  for (const InOut<uint32_t>& sum : sums) {
    GL_RETURN_IF_ERROR(recorder.Launch("add", AddKernel(), {}, sum, 1U));
  }
  return absl::OkStatus();
}

// Like a decoder, which has about as many bound tensors as kernels.
void ABindingForEachKernel(benchmark::State& state) {
  const int nodes = NodesOf(state);
  const Workbench bench(1 + nodes);
  const RawChain raw(bench.stream(), bench.sum(), nodes);
  Session session = bench.Open();
  std::vector<InOut<uint32_t>> sums;
  for (int i = 1; i <= nodes; ++i) sums.emplace_back(bench.sum(i), 1);
  const std::vector<Times> times = TakeTurns(
      state, bench.stream(),
      {[&] { Check(session.RunEagerly(AddToEach, sums)); },
       [&] { raw.Enqueue(); }, [&] { Check(session.Run(0, AddToEach, sums)); },
       [&] { raw.Launch(); }});
  bench.RequireSum(2 * times[0].calls * nodes);
  for (int i = 1; i <= nodes; ++i) bench.RequireSum(2 * times[0].calls, i);

  Report(state, {"all_bound_eager_host_us", times[0].host, times[1].host});
  Report(state, {"all_bound_replay_host_us", times[2].host, times[3].host,
                 Rule::kExcessAtMost});
}

void AllLengths(benchmark::internal::Benchmark* benchmark) {
  ForLengths(benchmark, {1, 10, 100, 1000}, kRounds);
}

// A difference of tenths of a microsecond needs more calls than a ratio does.
BENCHMARK(Replay)->Apply([](benchmark::internal::Benchmark* benchmark) {
  ForLengths(benchmark, {1, 10, 100, 1000}, 2 * kRounds);
});
BENCHMARK(ProgrammaticEdges)->Apply(AllLengths);
BENCHMARK(NewAddresses)->Apply([](benchmark::internal::Benchmark* benchmark) {
  ForLengths(benchmark, {kBound, 10, 100, 1000}, kRounds);
});
BENCHMARK(NewArgument)->Apply(AllLengths);
BENCHMARK(ABindingForEachKernel)
    ->Apply([](benchmark::internal::Benchmark* benchmark) {
      ForLengths(benchmark, {1, 10, 100}, kRounds);
    });

}  // namespace
}  // namespace graphlease::bench
