#ifndef GRAPHLEASE_TESTS_BENCHMARKS_COMPARISON_MAIN_H_
#define GRAPHLEASE_TESTS_BENCHMARKS_COMPARISON_MAIN_H_

#include <cstdlib>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "src/base/status_macros.h"

namespace graphlease::kernels {

// Runs a program whose command line is `[--sweep] [CASE...]` and whose output
// is CSV, and returns its exit status. `parse` sees every case before anything
// is timed.
template <typename Benchmark, typename Parser>
int ComparisonMain(std::vector<std::string> cases,
                   const std::vector<std::string>& default_cases, Parser parse,
                   std::string_view csv_header) {
  const bool sweep = std::erase(cases, "--sweep") > 0;
  if (cases.empty()) cases = default_cases;
  const absl::Status status = [&]() -> absl::Status {
    for (const std::string& text : cases)
      GL_RETURN_IF_ERROR(parse(text).status());
    Benchmark benchmark;
    GL_RETURN_IF_ERROR(benchmark.Start());
    std::cout << csv_header << '\n';
    for (const std::string& text : cases)
      GL_RETURN_IF_ERROR(benchmark.Compare(text, sweep));
    return absl::OkStatus();
  }();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_TESTS_BENCHMARKS_COMPARISON_MAIN_H_
