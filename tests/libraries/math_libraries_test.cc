// cuBLAS, cuFFT and cuRAND in a body.

#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>

#include "tests/libraries/library_test.h"

namespace graphlease::test {
namespace {

using MathLibraries = LibraryTest;
WITH_AND_WITHOUT_VALIDATION(MathLibraries);

absl::Status Square(Recorder& recorder, cublasHandle_t handle, const float* x,
                    float* y, int n) {
  const float one = 1;
  const float zero = 0;
  cublasSetStream(handle, recorder.stream());
  const cublasStatus_t status = cublasSgemm(
      handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, x, n, x, n, &zero, y, n);
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return absl::InternalError(cublasGetStatusString(status));
}

class Cublas {
 public:
  Cublas() { EXPECT_EQ(cublasCreate(&handle_), CUBLAS_STATUS_SUCCESS); }
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas() { cublasDestroy(handle_); }

  cublasHandle_t get() const { return handle_; }

 private:
  cublasHandle_t handle_ = nullptr;
};

TEST_P(MathLibraries, CublasWithItsOwnHandleReplays) {
  const Cublas cublas;
  for (const cublasMath_t math :
       {CUBLAS_DEFAULT_MATH, CUBLAS_TF32_TENSOR_OP_MATH}) {
    for (const int n : {7, 64, kSide}) {
      Reopen({.validate = validates()});
      cublasSetMathMode(cublas.get(), math);
      ExpectEqualsEager([&](Session& session) {
        return session.Run(0, Square, cublas.get(), x(), y(), n);
      });
      ExpectReplaysSoon();
    }
  }
}

TEST_P(MathLibraries, CublasInHalfPrecisionReplays) {
  const Cublas cublas;
  const auto body = [](Recorder& r, cublasHandle_t handle, const void* a,
                       float* c, int m, int k) {
    const float one = 1;
    const float zero = 0;
    cublasSetStream(handle, r.stream());
    EXPECT_EQ(
        cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, m, m, k, &one, a,
                     CUDA_R_16BF, k, a, CUDA_R_16BF, k, &zero, c, CUDA_R_32F, m,
                     CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
        CUBLAS_STATUS_SUCCESS);
  };
  // The first is split along K, through a workspace.
  for (const int m : {8, kSide}) {
    Reopen({.validate = validates()});
    ExpectEqualsEager([&](Session& session) {
      return session.Run(0, body, cublas.get(), x(), y(), m, 2 * kCount / m);
    });
    ExpectReplaysSoon();
  }
}

TEST_P(MathLibraries, ACublasResultOnTheHostIsReadAtEveryCall) {
  const Cublas cublas;
  const auto body = [](Recorder& r, cublasHandle_t handle, const float* in,
                       float* out) {
    float sum = 0;
    cublasSetStream(handle, r.stream());
    if (cublasSasum(handle, 64, in, 1, &sum) != CUBLAS_STATUS_SUCCESS)
      return absl::InternalError("cublasSasum");
    return FillWith(r, reinterpret_cast<int*>(out), 1, static_cast<int>(sum));
  };
  ExpectEqualsEager([&](Session& session) {
    return session.Run(0, body, cublas.get(), x(), y());
  });
  EXPECT_EQ(session_.stats().replays, 0);
}

absl::Status Transform(Recorder& recorder, cufftHandle plan, cufftComplex* x,
                       cufftComplex* y) {
  cufftSetStream(plan, recorder.stream());
  if (cufftExecC2C(plan, x, y, CUFFT_FORWARD) == CUFFT_SUCCESS)
    return absl::OkStatus();
  return absl::InternalError("cufftExecC2C failed");
}

TEST_P(MathLibraries, CufftReplays) {
  // A prime length takes several kernels and a work area.
  for (const int length : {1024, 10007}) {
    Reopen({.validate = validates()});
    cufftHandle plan = 0;
    ASSERT_EQ(cufftPlan1d(&plan, length, CUFFT_C2C, 3), CUFFT_SUCCESS);
    ExpectEqualsEager([&](Session& session) {
      return session.Run(0, Transform, plan,
                         reinterpret_cast<cufftComplex*>(x()),
                         reinterpret_cast<cufftComplex*>(y()));
    });
    ExpectReplaysSoon();
    EXPECT_OK(session_.Close());
    cufftDestroy(plan);
  }
}

class Curand : public LibraryTest {
 protected:
  ~Curand() override {
    EXPECT_OK(session_.Close());
    curandDestroyGenerator(generator_);
  }

  void Restart(curandRngType_t type) {
    if (generator_ != nullptr) curandDestroyGenerator(generator_);
    EXPECT_EQ(curandCreateGenerator(&generator_, type), CURAND_STATUS_SUCCESS);
  }

  curandGenerator_t generator_ = nullptr;
};
WITH_AND_WITHOUT_VALIDATION(Curand);

void Draw(cudaStream_t stream, curandGenerator_t generator, float* y, int n) {
  curandSetStream(generator, stream);
  curandGenerateUniform(generator, y, n);
}

TEST_P(Curand, GivesTheEagerSequence) {
  const auto body = [](Recorder& r, curandGenerator_t generator, float* out,
                       int n) { Draw(r.stream(), generator, out, n); };
  for (const auto type :
       {CURAND_RNG_PSEUDO_XORWOW, CURAND_RNG_PSEUDO_PHILOX4_32_10,
        CURAND_RNG_PSEUDO_MRG32K3A, CURAND_RNG_QUASI_SOBOL32}) {
    for (const int n : {100, 2048, kCount}) {
      SCOPED_TRACE(testing::Message() << "type " << type << ", " << n);
      Reopen({.validate = validates()});
      ExpectEqualsEager(
          [&](Session& session) {
            return session.Run(0, body, generator_, y(), n);
          },
          [&] { Restart(type); });
    }
  }
}

absl::Status Sample(Recorder& recorder, curandGenerator_t generator, float* y,
                    int n) {
  return recorder.Eager(Draw, generator, y, n);
}

TEST_P(Curand, ReplaysAsAnEagerStep) {
  ExpectEqualsEager(
      [&](Session& session) {
        return session.Run(0, Sample, generator_, y(), 100);
      },
      [&] { Restart(CURAND_RNG_PSEUDO_PHILOX4_32_10); });
  ExpectReplaysSoon();
}

}  // namespace
}  // namespace graphlease::test
