// How a session bears many graphs, many threads and many shapes.

#include <algorithm>
#include <array>
#include <barrier>
#include <deque>
#include <thread>

#include "src/base/status_macros.h"
#include "tests/benchmarks/session/handwritten.h"
#include "tests/benchmarks/session/measurement.h"

namespace graphlease::bench {
namespace {

using Rule = Result::Rule;

void ManyGraphs(benchmark::State& state) {
  constexpr int kGraphs = 1000;
  // Of the graphs that only fill the cache; longer ones would take seconds.
  constexpr int kMaxIdleNodes = 10;
  const int nodes = NodesOf(state);
  const Workbench bench;
  Session one = bench.Open();
  Session many = bench.Open({.max_cached_graphs = kGraphs});
  const auto run = [&](Session& session, int key, int length) {
    Check(session.Run(key, Chain, bench.sum(), length, 1U, false));
  };
  const int idle_nodes = std::min(nodes, kMaxIdleNodes);
  for (int key = 1; key < kGraphs; ++key) run(many, key, idle_nodes);
  const std::vector<Times> times =
      TakeTurns(state, bench.stream(),
                {[&] { run(many, 0, nodes); }, [&] { run(one, 0, nodes); }});
  bench.RequireSum((kGraphs - 1) * idle_nodes + 2 * times[0].calls * nodes);
  Require(many.stats().cached_graphs == kGraphs, "graphs were evicted");

  Report(state, {"1000_cached_host_us", times[0].host, times[1].host,
                 Rule::kRatioAtMost, 1.1});
}

// Each call is to another graph, which is cold in the CPU's caches.
void ManyGraphsInTurn(benchmark::State& state) {
  constexpr int kGraphs = 1000;
  const int nodes = NodesOf(state);
  const Workbench bench;
  Session session = bench.Open({.max_cached_graphs = kGraphs});
  std::deque<RawChain> raw;
  int key = 0;
  const auto run = [&] {
    Check(session.Run(key++ % kGraphs, Chain, bench.sum(), nodes, 1U, false));
  };
  for (int i = 0; i < kGraphs; ++i) {
    run();
    raw.emplace_back(bench.stream(), bench.sum(), nodes).Launch();
  }
  // The calls that confirm the graphs are no more timed than those that record.
  for (RawChain& chain : raw) {
    run();
    chain.Launch();
  }
  int next = 0;
  const std::vector<Times> times = TakeTurns(
      state, bench.stream(), {run, [&] { raw[next++ % kGraphs].Launch(); }});
  bench.RequireSum(2 * (2 * kGraphs + times[0].calls) * nodes);

  Report(state, {"1000_in_turn_host_us", times[0].host, times[1].host});
}

void ManyThreads(benchmark::State& state) {
  constexpr int kThreads = 8;
  enum Contender { kSession, kRaw, kRawAndEvent, kContenders };
  const int nodes = NodesOf(state);
  const int launches = std::min(4000 / nodes, 400);
  const int turns = static_cast<int>(state.max_iterations) * kContenders;
  const auto whose = [](int turn) {
    return (turn + turn / kContenders) % kContenders;
  };
  // The threads meet this one before and after each turn.
  std::barrier meeting(kThreads + 1);
  const auto work = [&] {
    const Workbench bench;
    const RawChain raw(bench.stream(), bench.sum(), nodes);
    Session session = bench.Open({.record_privately = true});
    Check(session.Capture(0, Chain, bench.sum(), nodes, 1U, false));
    const std::array<std::function<void()>, kContenders> contenders = {
        [&] { Check(session.Run(0, Chain, bench.sum(), nodes, 1U, false)); },
        [&] { raw.Launch(); }, [&] { raw.LaunchAndMark(); }};
    for (int turn = 0; turn < turns; ++turn) {
      meeting.arrive_and_wait();
      for (int i = 0; i < launches; ++i) contenders[whose(turn)]();
      Check(cudaStreamSynchronize(bench.stream()));
      meeting.arrive_and_wait();
    }
    bench.RequireSum(int64_t{turns} * launches * nodes);
  };
  std::array<std::jthread, kThreads> threads;
  for (std::jthread& thread : threads) thread = std::jthread(work);

  std::array<std::vector<double>, kContenders> per_millisecond;
  for (int turn = 0; state.KeepRunning();) {
    for (int i = 0; i < kContenders; ++i, ++turn) {
      meeting.arrive_and_wait();
      const Clock::time_point start = Clock::now();
      meeting.arrive_and_wait();
      per_millisecond[whose(turn)].push_back(1000.0 * kThreads * launches /
                                             MicrosecondsSince(start));
    }
  }
  const double rate = Median(per_millisecond[kSession]);
  Report(state, {"8_threads_per_ms", rate, Median(per_millisecond[kRaw]),
                 Rule::kRatioAtLeast, 0.9});
  Report(state, {"8_threads_per_ms_vs_raw_and_event", rate,
                 Median(per_millisecond[kRawAndEvent])});
}

absl::Status ChainInScratch(Recorder& recorder, uint32_t* sum, int nodes,
                            size_t count) {
  GL_ASSIGN_OR_RETURN(uint32_t* const scratch,
                      recorder.Scratch<uint32_t>(count));
  uint32_t* const last = scratch + count - 1;
  Check(cudaMemcpyAsync(last, sum, sizeof(*sum), cudaMemcpyDefault,
                        recorder.stream()));
  GL_RETURN_IF_ERROR(Chain(recorder, last, nodes, 1, false));
  Check(cudaMemcpyAsync(sum, last, sizeof(*sum), cudaMemcpyDefault,
                        recorder.stream()));
  return absl::OkStatus();
}

// The peer is the largest need, which no allocator can beat.
void ManyShapes(benchmark::State& state) {
  constexpr int kShapes = 16;
  constexpr size_t kCountPerRow = 1'000'003;
  constexpr double kMebibyte = 1 << 20;
  const int nodes = NodesOf(state);
  const Workbench bench;
  absl::StatusOr<Arena> arena = Arena::Create(bench.token());
  Check(arena.status());
  Session session = bench.Open({.arena = &*arena});
  while (state.KeepRunning()) {
    for (int i = 0; i < kShapes; ++i) {
      const int rows = 1 + i * 7 % kShapes;
      Check(session.Run(rows, ChainInScratch, bench.sum(), nodes,
                        rows * kCountPerRow));
    }
  }
  bench.RequireSum(state.iterations() * kShapes * nodes);

  const ArenaStats stats = arena->stats();
  Report(state, {"16_shapes_scratch_mib", stats.mapped_bytes / kMebibyte,
                 kShapes * kCountPerRow * sizeof(uint32_t) / kMebibyte,
                 Rule::kExcessAtMost, stats.granule_bytes / kMebibyte});
}

using Benchmark = benchmark::internal::Benchmark;

BENCHMARK(ManyGraphs)->Apply([](Benchmark* benchmark) {
  ForLengths(benchmark, {1, 10, 100, 1000}, 20);
});
BENCHMARK(ManyGraphsInTurn)->Apply([](Benchmark* benchmark) {
  ForLengths(benchmark, {10}, 100);
});
BENCHMARK(ManyThreads)->Apply([](Benchmark* benchmark) {
  ForLengths(benchmark, {1, 10, 100, 1000}, 9);
});
BENCHMARK(ManyShapes)->Apply([](Benchmark* benchmark) {
  ForLengths(benchmark, {10}, 2);
});

}  // namespace
}  // namespace graphlease::bench
