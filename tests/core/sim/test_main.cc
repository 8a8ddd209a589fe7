// main() for test programs on the simulator: each fault fails the running test.

#include <string>

#include "gtest/gtest.h"
#include "tests/core/sim/simulator.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  // A forked child cannot use CUDA, so death tests must start afresh.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  graphlease::sim::SetFaultHandler([](const std::string& fault) {
    ADD_FAILURE() << "simulated driver: " << fault;
  });
  const int result = RUN_ALL_TESTS();
  // From here on a fault can only fail the program by aborting it.
  graphlease::sim::SetFaultHandler(nullptr);
  return result;
}
