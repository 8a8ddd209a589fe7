// main() for test programs that need a GPU. Without one the program reports
// itself as skipped, or fails if GRAPHLEASE_REQUIRE_GPU=1.

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

#include "gtest/gtest.h"

namespace {

constexpr int kSkippedExitCode = 77;

bool GpuIsRequired() {
  const char* value = std::getenv("GRAPHLEASE_REQUIRE_GPU");
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  // A forked child cannot use CUDA, so death tests must start afresh.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  int devices = 0;
  const cudaError_t error = cudaGetDeviceCount(&devices);
  if (error != cudaSuccess && !GTEST_FLAG_GET(list_tests)) {
    std::cout << (GpuIsRequired() ? "FAILED" : "SKIPPED")
              << ": these tests need a GPU: " << cudaGetErrorString(error)
              << '\n';
    return GpuIsRequired() ? EXIT_FAILURE : kSkippedExitCode;
  }
  const int result = RUN_ALL_TESTS();
  if (GpuIsRequired() &&
      testing::UnitTest::GetInstance()->skipped_test_count() > 0) {
    std::cout << "FAILED: a test was skipped under GRAPHLEASE_REQUIRE_GPU=1\n";
    return EXIT_FAILURE;
  }
  return result;
}
