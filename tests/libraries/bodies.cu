#include <cooperative_groups.h>
#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "tests/libraries/bodies.h"

namespace graphlease::test {
namespace {

absl::Status ToStatus(cudaError_t error) {
  return error == cudaSuccess ? absl::OkStatus()
                              : absl::InternalError(cudaGetErrorName(error));
}

__global__ void Reverse(const float* x, float* y, float* between, int n) {
  const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  for (size_t i = grid.thread_rank(); i < n; i += grid.size())
    between[i] = x[i] + 1;
  grid.sync();
  for (size_t i = grid.thread_rank(); i < n; i += grid.size())
    y[i] = between[n - 1 - i];
}

}  // namespace

absl::Status SortWithCub(Recorder& recorder, const float* x, float* y, int n) {
  size_t bytes = 0;
  cub::DeviceRadixSort::SortKeys(nullptr, bytes, x, y, n);
  const absl::StatusOr<char*> storage = recorder.Scratch<char>(bytes);
  if (!storage.ok()) return storage.status();
  return ToStatus(cub::DeviceRadixSort::SortKeys(*storage, bytes, x, y, n, 0,
                                                 32, recorder.stream()));
}

absl::Status ScanWithCub(Recorder& recorder, const float* x, float* y, int n) {
  size_t bytes = 0;
  cub::DeviceScan::InclusiveSum(nullptr, bytes, x, y, n);
  void* storage = nullptr;
  cudaMallocAsync(&storage, bytes, recorder.stream());
  cub::DeviceScan::InclusiveSum(storage, bytes, x, y, n, recorder.stream());
  return ToStatus(cudaFreeAsync(storage, recorder.stream()));
}

void NegateWithThrust(Recorder& recorder, const float* x, float* y, int n) {
  thrust::transform(thrust::cuda::par_nosync.on(recorder.stream()), x, x + n, y,
                    cuda::std::negate<float>());
}

void SortWithThrust(Recorder& recorder, const float* x, float* y, int n) {
  const auto policy = thrust::cuda::par.on(recorder.stream());
  thrust::copy(policy, x, x + n, y);
  thrust::sort(policy, y, y + n);
}

absl::Status ReverseCooperatively(Recorder& recorder, In<float> x,
                                  Out<float> y) {
  const absl::StatusOr<float*> between = recorder.Scratch<float>(x.size());
  if (!between.ok()) return between.status();
  return recorder.Launch("reverse", Reverse,
                         {.grid = 16, .block = 128, .cooperative = true}, x, y,
                         *between, static_cast<int>(x.size()));
}

}  // namespace graphlease::test
