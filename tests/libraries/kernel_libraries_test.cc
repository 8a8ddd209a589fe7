// CUB, Thrust, and kernels that are loaded at run time, in a body.

#include <cuda.h>
#include <nvrtc.h>

#include <string>

#include "tests/libraries/bodies.h"
#include "tests/libraries/library_test.h"

namespace graphlease::test {
namespace {

using KernelLibraries = LibraryTest;
WITH_AND_WITHOUT_VALIDATION(KernelLibraries);

TEST_P(KernelLibraries, CubAndThrustThatDoesNotWaitReplay) {
  const auto check = [&](auto body) {
    for (const int n : {100, kCount}) {
      Reopen({.validate = validates()});
      ExpectEqualsEager(
          [&](Session& s) { return s.Run(0, body, x(), y(), n); });
      ExpectReplaysSoon();
    }
  };
  check(SortWithCub);
  check(ScanWithCub);
  check(NegateWithThrust);
}

TEST_P(KernelLibraries, ThrustThatWaitsRunsEagerly) {
  ExpectEqualsEager(
      [&](Session& s) { return s.Run(0, SortWithThrust, x(), y(), kCount); });
  ExpectEagerBecauseOf("cudaStreamSynchronize");
}

TEST_P(KernelLibraries, ACooperativeLaunchFollowsItsBindings) {
  int call = 0;
  ExpectEqualsEager(
      [&](Session& s) {
        ++call;
        return s.Run(0, ReverseCooperatively, In(x() + call, 5000),
                     Out(y() + call, 5000));
      },
      [&] { call = 0; });
  ExpectReplaysSoon();
}

TEST_P(KernelLibraries, ManagedMemoryReplays) {
  float* managed = nullptr;
  ASSERT_CUDA_OK(cudaMallocManaged(reinterpret_cast<void**>(&managed),
                                   kCount * sizeof(float)));
  const auto body = [](Recorder& r, const float* in, float* between,
                       float* out) {
    NegateWithThrust(r, in, between, kCount);
    NegateWithThrust(r, between, out, kCount);
  };
  ExpectEqualsEager(
      [&](Session& s) { return s.Run(0, body, x(), managed, y()); });
  ExpectReplaysSoon();
  EXPECT_CUDA_OK(cudaFree(managed));
}

struct Affine {
  const float* x;
  float scale;
  int n;
};

class LoadedKernel : public LibraryTest {
 protected:
  LoadedKernel() {
    constexpr char kSource[] = R"(
      struct Affine { const float* x; float scale; int n; };
      extern "C" __global__ void affine(Affine p, float* y) {
        for (int i = threadIdx.x; i < p.n; i += blockDim.x) y[i] = p.scale * p.x[i];
      })";
    nvrtcProgram program = nullptr;
    nvrtcCreateProgram(&program, kSource, "affine.cu", 0, nullptr, nullptr);
    EXPECT_EQ(nvrtcCompileProgram(program, 0, nullptr), NVRTC_SUCCESS);
    size_t size = 0;
    nvrtcGetPTXSize(program, &size);
    std::string ptx(size, '\0');
    nvrtcGetPTX(program, ptx.data());
    nvrtcDestroyProgram(&program);
    EXPECT_CUDA_OK(cudaLibraryLoadData(&library_, ptx.data(), nullptr, nullptr,
                                       0, nullptr, nullptr, 0));
    EXPECT_CUDA_OK(cudaLibraryGetKernel(&kernel_, library_, "affine"));
    EXPECT_EQ(DRIVER(cuKernelGetFunction)(&function_, kernel_), CUDA_SUCCESS);
  }
  ~LoadedKernel() override {
    EXPECT_OK(session_.Close());
    cudaLibraryUnload(library_);
  }

  cudaLibrary_t library_ = nullptr;
  cudaKernel_t kernel_ = nullptr;
  CUfunction function_ = nullptr;
};
WITH_AND_WITHOUT_VALIDATION(LoadedKernel);

template <typename Kernel>
absl::Status Scale(Recorder& recorder, Kernel kernel, In<float> x,
                   Scalar<float> scale, Out<float> y) {
  ParameterStruct params(Affine{.n = static_cast<int>(x.size())});
  params.Bind(params->x, x).Bind(params->scale, scale);
  return recorder.Launch("affine", kernel, {.grid = 1, .block = 128}, params,
                         y);
}

TEST_P(LoadedKernel, FollowsBindingsInsideItsParameterStruct) {
  const auto check = [&](auto kernel) {
    Reopen({.validate = validates()});
    int call = 0;
    ExpectEqualsEager(
        [&](Session& s) {
          ++call;
          return s.Run(0, Scale<decltype(kernel)>, kernel, In(x() + call, 500),
                       Scalar(static_cast<float>(call)), Out(y() + call, 500));
        },
        [&] { call = 0; });
    ExpectReplaysSoon();
    EXPECT_GT(session_.stats().patches, 0);
  };
  check(kernel_);
  check(function_);
}

TEST_P(LoadedKernel, LaunchedThroughTheDriverReplays) {
  const auto body = [](Recorder& r, CUfunction function, Affine params,
                       float* out) {
    void* arguments[] = {&params, static_cast<void*>(&out)};
    EXPECT_EQ(DRIVER(cuLaunchKernel)(function, 1, 1, 1, 128, 1, 1, 0,
                                     r.stream(), arguments, nullptr),
              CUDA_SUCCESS);
  };
  ExpectEqualsEager([&](Session& s) {
    return s.Run(0, body, function_, Affine{x(), 2, 500}, y());
  });
  ExpectReplaysSoon();
}

}  // namespace
}  // namespace graphlease::test
