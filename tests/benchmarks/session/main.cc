// Times a Session beside hand-written CUDA; docs/performance.md has the method.
// Takes Google Benchmark's options. A missed goal is printed and is no failure.

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "tests/benchmarks/session/measurement.h"

namespace {

// An iteration is a turn of every contender, so its time means nothing.
class SkipsOnly : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (!run.counters.empty()) continue;
      std::printf("%s cannot run on this GPU\n", run.benchmark_name().c_str());
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return EXIT_FAILURE;
  cudaDeviceProp device = {};
  graphlease::bench::Check(cudaGetDeviceProperties(&device, 0));
  benchmark::AddCustomContext("gpu", device.name);
  std::printf("Session beside hand-written CUDA on %s\n", device.name);

  SkipsOnly reporter;
  if (benchmark::RunSpecifiedBenchmarks(&reporter) == 0) return EXIT_FAILURE;
  graphlease::bench::PrintResults();
  benchmark::Shutdown();
  return EXIT_SUCCESS;
}
