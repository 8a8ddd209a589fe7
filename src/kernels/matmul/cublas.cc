#include <cstddef>
#include <optional>

#include "graphlease/internal/binding.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/paths.h"
#include "src/ops/cublas_product.h"

namespace graphlease::kernels {
namespace {

using ops::internal::Product;

absl::Status StageAndLaunch(Recorder& recorder, const MatMul& matmul,
                            Product& product) {
  GL_ASSIGN_OR_RETURN(product.a, Stage(recorder, matmul.a));
  GL_ASSIGN_OR_RETURN(product.b, Stage(recorder, matmul.b));
  GL_ASSIGN_OR_RETURN(product.bias, Stage(recorder, matmul.bias));
  GL_ASSIGN_OR_RETURN(product.residual, Stage(recorder, matmul.residual));
  const Output& output = matmul.output;
  if (internal::BindingAccess::Of(output.buffer).slot ==
      internal::Binding::kUnbound) {
    GL_ASSIGN_OR_RETURN(std::byte* const buffer, recorder.Stage(output.buffer));
    product.out = buffer + ByteOffset(output.layout);
    return ops::internal::LaunchProduct(recorder, product);
  }

  // Staging a bound output would copy its whole buffer back, even the parts
  // that this view leaves alone.
  const Layout dense = DenseLayout(product.type, output.layout.dims);
  const size_t bytes = ElementCount(dense.dims) * SizeOf(dense.type);
  GL_ASSIGN_OR_RETURN(std::byte* const scratch,
                      recorder.Scratch<std::byte>(bytes));
  product.out = scratch;
  product.out_storage = {.pitch = product.n,
                         .batch_stride = product.m * product.n};
  GL_RETURN_IF_ERROR(ops::internal::LaunchProduct(recorder, product));
  return Copy(recorder, {In<std::byte>(scratch, bytes), dense}, output);
}

}  // namespace

bool NeedsActivationKernel(const MatMul& matmul) {
  // For fp32, even with TF32, cuBLASLt runs GELU as a second kernel anyway, and
  // with a coarse tanh.
  const bool wide = matmul.output.layout.type == DataType::kFloat32;
  if (matmul.activation == Activation::kGelu)
    return wide || !matmul.may_approximate_gelu;
  return wide && matmul.activation == Activation::kGeluTanh;
}

absl::Status LaunchOnCublas(Recorder& recorder, const MatMul& matmul,
                            Product product) {
  if (NeedsActivationKernel(matmul)) {
    GL_RETURN_IF_ERROR(StageAndLaunch(recorder, matmul, product));
    const Opcode gelu = matmul.activation == Activation::kGelu
                            ? Opcode::kGelu
                            : Opcode::kGeluTanh;
    return Launch(
        recorder,
        Elementwise{{{matmul.output.buffer, matmul.output.layout}},
                    {{Opcode::kInput, product.type}, {gelu, product.type}},
                    matmul.output});
  }
  if (matmul.activation != Activation::kNone) {
    product.activation = matmul.activation == Activation::kRelu
                             ? ops::Activation::kRelu
                             : ops::Activation::kGeluTanh;
  }
  return StageAndLaunch(recorder, matmul, product);
}

}  // namespace graphlease::kernels
