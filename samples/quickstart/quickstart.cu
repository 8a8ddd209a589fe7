// Computes y = W * x^2 + shift with two kernels and cuBLAS on the program's own
// stream: eagerly at first, then as one CUDA graph.

#include <cuda_runtime.h>
#include <graphlease/graphlease.h>
#include <graphlease/ops/cublas.h>

#include <cstdlib>
#include <iostream>
#include <vector>

namespace gl = graphlease;

constexpr int kSize = 256;

__global__ void Square(const float* x, float* y) {
  y[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x];
}

__global__ void Shift(float* y, float shift) { y[threadIdx.x] += shift; }

absl::Status Forward(gl::Recorder& r, const float* w, const float* x, float* y,
                     gl::Scalar<float> shift) {
  absl::StatusOr<float*> squares = r.Scratch<float>(kSize);
  if (!squares.ok()) return squares.status();
  absl::StatusOr<cublasHandle_t> blas = gl::ops::CublasHandle(r);
  if (!blas.ok()) return blas.status();

  // Any launch or library call on the recorder's stream is recorded.
  Square<<<1, kSize, 0, r.stream()>>>(x, *squares);
  const float one = 1, zero = 0;
  if (cublasSgemv(*blas, CUBLAS_OP_T, kSize, kSize, &one, w, kSize, *squares, 1,
                  &zero, y, 1) != CUBLAS_STATUS_SUCCESS) {
    return absl::InternalError("cuBLAS refused the product");
  }
  // Through Launch(), a new `shift` is patched into the recorded graph.
  return r.Launch("shift", Shift, {.grid = 1, .block = kSize}, y, shift);
}

void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << '\n';
  std::exit(EXIT_FAILURE);
}

void Check(cudaError_t error) {
  if (error) Check(absl::InternalError(cudaGetErrorString(error)));
}

void Upload(float* to, const std::vector<float>& from, cudaStream_t stream) {
  Check(cudaMemcpyAsync(to, from.data(), from.size() * sizeof(float),
                        cudaMemcpyHostToDevice, stream));
}

int main() {
  cudaStream_t stream;
  float *w, *x, *y;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  Check(cudaMalloc(&w, kSize * kSize * sizeof(float)));
  Check(cudaMalloc(&x, kSize * sizeof(float)));
  Check(cudaMalloc(&y, kSize * sizeof(float)));

  // Ones in the lower triangle, so that W sums up to each row.
  std::vector<float> weights(kSize * kSize);
  for (int i = 0; i < kSize * kSize; ++i) weights[i] = i % kSize <= i / kSize;
  Upload(w, weights, stream);

  absl::StatusOr<gl::StreamLease> lease = gl::StreamLease::Borrow(stream);
  Check(lease.status());
  absl::StatusOr<gl::Session> session = gl::Session::Create(lease->token());
  Check(session.status());

  for (float step = 1; step <= 5; ++step) {
    std::vector<float> values(kSize, step);
    Upload(x, values, stream);
    Check(session->Run(/*key=*/0, Forward, w, x, y, gl::Scalar(step)));
    Check(cudaMemcpyAsync(values.data(), y, kSize * sizeof(float),
                          cudaMemcpyDeviceToHost, stream));
    Check(cudaStreamSynchronize(stream));
    for (int row = 0; row < kSize; ++row) {
      if (values[row] != (row + 1) * step * step + step) {
        Check(absl::InternalError("wrong result"));
      }
    }
  }
  const gl::SessionStats stats = session->stats();
  std::cout << "5 right results: " << stats.eager_runs << " eager, "
            << stats.captures << " recorded, " << stats.replays
            << " replayed\n";

  // Drains and closes the session; after this the stream may go.
  Check(lease->Release());
  for (float* buffer : {w, x, y}) Check(cudaFree(buffer));
  Check(cudaStreamDestroy(stream));
}
