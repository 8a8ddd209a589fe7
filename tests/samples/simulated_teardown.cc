// Destroys a leased stream with replays in flight, on the simulated driver, and
// shows what the library does about it. The demo runs this without a GPU.

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <iostream>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/graphlease.h"
#include "src/base/status_macros.h"
#include "tests/core/sim/kernel.h"
#include "tests/core/sim/simulator.h"

namespace graphlease {
namespace {

constexpr int kRuns = 5;

void AddOne(int* counter) { ++*counter; }

absl::Status Count(Recorder& recorder, int* counter) {
  return recorder.Launch("add one", AddOne, {}, counter);
}

absl::Status DestroyTheStreamTooEarly() {
  sim::RegisterKernel("AddOne", AddOne);
  SetViolationHandler([](const Violation& violation) {
    std::cout << '\n' << violation.message << "\n\n";
  });
  cudaStream_t stream = nullptr;
  int* counter = nullptr;
  if (cudaStreamCreate(&stream) != cudaSuccess ||
      cudaMallocHost(reinterpret_cast<void**>(&counter), sizeof(int)) !=
          cudaSuccess) {
    return absl::InternalError("the simulator did not start");
  }
  *counter = 0;

  GL_ASSIGN_OR_RETURN(StreamLease lease,
                      StreamLease::Borrow(stream, {.name = "server"}));
  GL_ASSIGN_OR_RETURN(Session session,
                      Session::Create(lease.token(), {.name = "encoder"}));
  for (int run = 0; run < kRuns; ++run) {
    GL_RETURN_IF_ERROR(session.Run(0, Count, counter));
  }
  std::cout << *counter << " of " << kRuns << " runs have finished. The program"
            << " destroys the stream and forgets its lease.\n";
  cudaStreamDestroy(stream);
  std::cout << *counter << " of " << kRuns << " runs have finished, and "
            << ViolationCount() << " violation was counted.\n"
            << "A later run fails and does not crash:\n  "
            << session.Run(0, Count, counter) << '\n';
  cudaFreeHost(counter);
  return absl::OkStatus();
}

}  // namespace
}  // namespace graphlease

int main() {
  const absl::Status status = graphlease::DestroyTheStreamTooEarly();
  if (status.ok()) return EXIT_SUCCESS;
  std::cerr << status << '\n';
  return EXIT_FAILURE;
}
