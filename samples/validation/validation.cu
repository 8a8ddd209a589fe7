// A Frozen capture goes stale, validation mode catches it, and an argument
// mends it.

#include <graphlease/graphlease.h>

#include <iostream>

#include "samples/check.h"

namespace gl = graphlease;

__global__ void Store(float* y, float value) { *y = value; }

// Records a body that captures `temperature`, changes that, and runs it again.
absl::Status RunStale(gl::Session& session, float* y) {
  float temperature = 1;
  const gl::Frozen body(
      [&](gl::Recorder& r) { Store<<<1, 1, 0, r.stream()>>>(y, temperature); });
  for (int call = 0; call < 3; ++call) Check(session.Run(0, body));
  temperature = 2;
  return session.Run(0, body);
}

int main() {
  gl::StreamLease lease = Check(gl::StreamLease::Create());
  float* y;
  Check(cudaMallocHost(&y, sizeof(float)));

  gl::Session trusting = Check(gl::Session::Create(lease.token()));
  Check(RunStale(trusting, y));
  Check(trusting.Synchronize());
  Expect(*y == 1, "a Frozen capture was read again");
  std::cout << "Without validation: " << *y << " instead of 2\n";

  gl::Session checking = Check(
      gl::Session::Create(lease.token(), {.name = "demo", .validate = true}));
  const absl::Status caught = RunStale(checking, y);
  Expect(absl::IsFailedPrecondition(caught), "validation missed the change");
  std::cout << "With validation: " << caught << '\n';

  const auto mended = [](gl::Recorder& r, float* out, float temperature) {
    Store<<<1, 1, 0, r.stream()>>>(out, temperature);
  };
  for (const float temperature : {1, 1, 1, 2}) {
    Check(checking.Run(1, mended, y, temperature));
  }
  Check(checking.Synchronize());
  Expect(*y == 2, "an argument's change was missed");
  std::cout << "As an argument: " << *y << '\n';

  Check(lease.Release());
  Check(cudaFreeHost(y));
}
