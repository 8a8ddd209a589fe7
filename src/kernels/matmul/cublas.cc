#include <optional>

#include "src/base/status_macros.h"
#include "src/kernels/elementwise/chain.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/elementwise/overflow.h"
#include "src/kernels/matmul/paths.h"
#include "src/ops/cublas_product.h"

namespace graphlease::kernels {
namespace {

using ops::internal::Product;

absl::Status StageAndLaunch(Frame& frame, const MatMul& matmul,
                            Product& product) {
  GL_ASSIGN_OR_RETURN(product.a, frame.Stage(matmul.a));
  GL_ASSIGN_OR_RETURN(product.b, frame.Stage(matmul.b));
  GL_ASSIGN_OR_RETURN(product.bias, frame.Stage(matmul.bias));
  GL_ASSIGN_OR_RETURN(product.residual, frame.Stage(matmul.residual));
  GL_ASSIGN_OR_RETURN(const View result, frame.FixedOutput(matmul.out));
  GL_ASSIGN_OR_RETURN(product.out, frame.AddressOf(result));
  const bool bound = frame.IsBound(matmul.out);
  if (bound)
    product.out_storage = {.pitch = product.n,
                           .batch_stride = product.m * product.n};
  GL_RETURN_IF_ERROR(ops::internal::LaunchProduct(frame.recorder(), product));
  GL_RETURN_IF_ERROR(CheckLibraryResult(
      frame, result, {matmul.a, matmul.b, matmul.bias, matmul.residual}));
  return bound ? Copy(frame, result, matmul.out) : absl::OkStatus();
}

}  // namespace

bool NeedsActivationKernel(const MatMul& matmul) {
  const Activation activation = matmul.activation;
  if (activation != Activation::kGelu && activation != Activation::kGeluTanh)
    return activation != Activation::kNone && activation != Activation::kRelu;
  // cuBLASLt has only the tanh form of GELU, with a coarse tanh. For fp32 it
  // would run that as a second kernel anyway.
  return matmul.out.type == DataType::kFloat32 || !matmul.may_approximate_gelu;
}

absl::Status LaunchOnCublas(Frame& frame, const MatMul& matmul,
                            Product product) {
  if (NeedsActivationKernel(matmul)) {
    GL_RETURN_IF_ERROR(StageAndLaunch(frame, matmul, product));
    Elementwise in_place = MakeCopy(matmul.out, matmul.out);
    Extend(in_place, matmul.activation);
    return Launch(frame, in_place);
  }
  if (matmul.activation != Activation::kNone) {
    product.activation = matmul.activation == Activation::kRelu
                             ? ops::Activation::kRelu
                             : ops::Activation::kGeluTanh;
  }
  return StageAndLaunch(frame, matmul, product);
}

}  // namespace graphlease::kernels
