// Matrix products inside a body, through cuBLASLt. Link graphlease::ops.
//
//   // y = relu(x * w + b)
//   ops::MatMul(r, {x, m, k}, {w, k, n}, {y, m, n},
//               {.bias = b, .activation = ops::Activation::kRelu});
//
// All pointers are to device memory, which stays the caller's and must be valid
// until the work has finished. For a binding, pass what Recorder::Stage()
// returns. Call it on the body's thread.

#ifndef GRAPHLEASE_OPS_MATMUL_H_
#define GRAPHLEASE_OPS_MATMUL_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <optional>
#include <type_traits>

#include "absl/status/status.h"
#include "graphlease/internal/export.h"
#include "graphlease/recorder.h"

namespace graphlease::ops {

// A row-major matrix, or a batch of them. It owns nothing. Products are fastest
// when `data` and both strides are multiples of 16 bytes.
template <typename T>
struct Matrix {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  // An input with a batch of one serves every matrix of the output.
  int64_t batch = 1;
  // In elements. By default, rows and matrices follow each other without gaps.
  std::optional<int64_t> row_stride = {};
  std::optional<int64_t> batch_stride = {};

  // A template, or nvcc warns of a conversion from Matrix<const T> to itself.
  template <typename Const>
    requires(!std::is_const_v<T> && std::is_same_v<Const, const T>)
  // NOLINTNEXTLINE(google-explicit-constructor): only adds const.
  operator Matrix<Const>() const {
    return {data, rows, columns, batch, row_stride, batch_stride};
  }
};

enum class Activation : uint8_t {
  kNone,
  kRelu,
  // GELU's tanh approximation. cuBLASLt may use the GPU's fast tanh, which is
  // less precise than a float.
  kGeluTanh,
};

template <typename T>
struct MatMulOptions {
  // Multiplies by the transpose of the matrix given.
  bool transpose_a = false;
  bool transpose_b = false;
  float alpha = 1.0F;
  // One value for each column of the output, or null.
  const T* bias = nullptr;
  // Of the output's shape. It may be the output itself, to accumulate.
  std::optional<Matrix<const T>> residual = {};
  Activation activation = Activation::kNone;
  // Lets a float product round a and b to 10 mantissa bits and run on tensor
  // cores. Other types ignore it.
  bool allow_tf32 = false;
};

// Queues out = activation(alpha * a * b + bias + residual), accumulated in
// float. `out` may not overlap a, b or the bias. Its workspace comes from the
// session's arena, and it needs no eager call before it is recorded.
//
// Shapes that do not agree give kInvalidArgument, as does an empty inner
// dimension; a product that cuBLASLt has no kernel for gives kUnimplemented.
GRAPHLEASE_EXPORT absl::Status MatMul(Recorder& recorder,
                                      const Matrix<const float>& a,
                                      const Matrix<const float>& b,
                                      const Matrix<float>& out,
                                      const MatMulOptions<float>& options = {});
GRAPHLEASE_EXPORT absl::Status MatMul(
    Recorder& recorder, const Matrix<const __half>& a,
    const Matrix<const __half>& b, const Matrix<__half>& out,
    const MatMulOptions<__half>& options = {});
GRAPHLEASE_EXPORT absl::Status MatMul(
    Recorder& recorder, const Matrix<const __nv_bfloat16>& a,
    const Matrix<const __nv_bfloat16>& b, const Matrix<__nv_bfloat16>& out,
    const MatMulOptions<__nv_bfloat16>& options = {});

}  // namespace graphlease::ops

#endif  // GRAPHLEASE_OPS_MATMUL_H_
