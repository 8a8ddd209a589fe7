// Serves every batch size up to 64 with three graphs. The bucket sets the
// launch shape and the key; the true size is a Scalar, patched into the graph.

#include <graphlease/graphlease.h>

#include <algorithm>
#include <iostream>

#include "samples/check.h"

namespace gl = graphlease;

constexpr int kMaxRows = 64;
constexpr int kWidth = 32;

__global__ void SumRows(const float* x, float* sums, int rows) {
  if (blockIdx.x >= rows) return;  // A row that only pads the bucket.
  float sum = x[blockIdx.x * kWidth + threadIdx.x];
  for (int step = kWidth / 2; step > 0; step /= 2) {
    sum += __shfl_down_sync(~0U, sum, step);
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

absl::Status Forward(gl::Recorder& r, const float* x, float* sums,
                     unsigned bucket, gl::Scalar<int> rows) {
  return r.Launch("sum rows", SumRows, {.grid = bucket, .block = kWidth}, x,
                  sums, rows);
}

absl::Status Serve(gl::Session& session, const float* x, float* sums,
                   int rows) {
  const absl::StatusOr<int64_t> bucket = gl::RoundUpToBucket(rows, {4, 16, 64});
  if (!bucket.ok()) return bucket.status();
  return session.Run({/*id=*/0, {*bucket}}, Forward, x, sums, *bucket,
                     gl::Scalar(rows));
}

int main() {
  gl::StreamLease lease = Check(gl::StreamLease::Create());
  gl::Session session = Check(gl::Session::Create(lease.token()));
  float *x, *sums;  // Pinned, so that both the host and kernels can use them.
  Check(cudaMallocHost(&x, kMaxRows * kWidth * sizeof(float)));
  Check(cudaMallocHost(&sums, kMaxRows * sizeof(float)));

  for (int request = 0; request < kMaxRows; ++request) {
    const int rows = 1 + request * 27 % kMaxRows;  // Each size once, shuffled.
    for (int i = 0; i < rows * kWidth; ++i) x[i] = request + i / kWidth;
    std::fill_n(sums, kMaxRows, -1.0F);
    Check(Serve(session, x, sums, rows));
    Check(session.Synchronize());
    for (int row = 0; row < kMaxRows; ++row) {
      Expect(sums[row] == (row < rows ? kWidth * (request + row) : -1),
             "a sum is wrong, or a row past the batch was written");
    }
  }
  const gl::SessionStats stats = session.stats();
  std::cout << kMaxRows << " batch sizes right: " << stats.captures
            << " graphs, " << stats.replays << " replays\n"
            << "One more row: " << Serve(session, x, sums, kMaxRows + 1)
            << '\n';

  Check(lease.Release());
  Check(cudaFreeHost(x));
  Check(cudaFreeHost(sums));
}
