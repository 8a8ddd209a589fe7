// cuDNN in a body.

#include <cudnn.h>

#include "tests/libraries/library_test.h"

namespace graphlease::test {
namespace {

struct Layer {
  cudnnHandle_t handle;
  cudnnTensorDescriptor_t image;
  cudnnFilterDescriptor_t filter;
  cudnnConvolutionDescriptor_t convolution;
  cudnnConvolutionFwdAlgo_t algorithm;
  size_t workspace_bytes;
};

absl::Status Convolve(Recorder& recorder, const Layer& layer, const float* x,
                      const float* w, float* y) {
  const float one = 1;
  const float zero = 0;
  const absl::StatusOr<char*> workspace =
      recorder.Scratch<char>(layer.workspace_bytes);
  if (!workspace.ok()) return workspace.status();
  cudnnSetStream(layer.handle, recorder.stream());
  const cudnnStatus_t status =
      cudnnConvolutionForward(layer.handle, &one, layer.image, x, layer.filter,
                              w, layer.convolution, layer.algorithm, *workspace,
                              layer.workspace_bytes, &zero, layer.image, y);
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  return absl::InternalError(cudnnGetErrorString(status));
}

using Cudnn = LibraryTest;
WITH_AND_WITHOUT_VALIDATION(Cudnn);

TEST_P(Cudnn, ConvolutionsReplay) {
  Layer layer = {};
  ASSERT_EQ(cudnnCreate(&layer.handle), CUDNN_STATUS_SUCCESS);
  cudnnCreateTensorDescriptor(&layer.image);
  cudnnSetTensor4dDescriptor(layer.image, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT,
                             1, 64, 32, 32);
  cudnnCreateFilterDescriptor(&layer.filter);
  cudnnSetFilter4dDescriptor(layer.filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW,
                             64, 64, 3, 3);
  cudnnCreateConvolutionDescriptor(&layer.convolution);
  cudnnSetConvolution2dDescriptor(layer.convolution, 1, 1, 1, 1, 1, 1,
                                  CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  for (const auto algorithm : {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
                               CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                               CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED,
                               CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING}) {
    SCOPED_TRACE(algorithm);
    layer.algorithm = algorithm;
    ASSERT_EQ(cudnnGetConvolutionForwardWorkspaceSize(
                  layer.handle, layer.image, layer.filter, layer.convolution,
                  layer.image, algorithm, &layer.workspace_bytes),
              CUDNN_STATUS_SUCCESS);
    Reopen({.validate = validates()});
    ExpectEqualsEager(
        [&](Session& s) { return s.Run(0, Convolve, layer, x(), x(), y()); });
    ExpectReplaysSoon();
  }
  EXPECT_OK(session_.Close());
  cudnnDestroyConvolutionDescriptor(layer.convolution);
  cudnnDestroyFilterDescriptor(layer.filter);
  cudnnDestroyTensorDescriptor(layer.image);
  cudnnDestroy(layer.handle);
}

}  // namespace
}  // namespace graphlease::test
