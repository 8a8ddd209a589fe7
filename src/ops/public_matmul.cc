#include <cstdint>
#include <limits>

#include "absl/strings/str_cat.h"
#include "graphlease/ops/matmul.h"
#include "src/base/status_macros.h"
#include "src/ops/cublas_product.h"

namespace graphlease::ops {
namespace {

using internal::Product;
using internal::Storage;

template <typename... Parts>
absl::Status Refuse(const char* name, const Parts&... parts) {
  return absl::InvalidArgumentError(
      absl::StrCat("ops::MatMul: `", name, "` ", parts...));
}

// Checks that `matrix`, transposed if asked, serves as `batch` matrices of
// `rows` x `columns`.
template <typename T>
absl::StatusOr<Storage> StorageOf(const char* name,
                                  const Matrix<const T>& matrix,
                                  bool transposed, int64_t batch, int64_t rows,
                                  int64_t columns) {
  if (matrix.rows < 0 || matrix.columns < 0 || matrix.batch < 0) {
    return Refuse(name, "has a negative extent");
  }
  const int64_t given_rows = transposed ? matrix.columns : matrix.rows;
  const int64_t given_columns = transposed ? matrix.rows : matrix.columns;
  if (given_rows != rows || given_columns != columns) {
    return Refuse(name, "is ", given_rows, " x ", given_columns,
                  transposed ? " once transposed" : "",
                  ", but the other matrices need it to be ", rows, " x ",
                  columns);
  }
  if (matrix.batch != batch && matrix.batch != 1) {
    return Refuse(name, "has a batch of ", matrix.batch,
                  "; give it the output's, ", batch, ", or 1");
  }
  const int64_t pitch = matrix.row_stride.value_or(matrix.columns);
  if (pitch < matrix.columns) {
    return Refuse(name, "has a row stride of ", pitch, ", less than its ",
                  matrix.columns, " columns");
  }
  if (matrix.rows > 0 &&
      pitch > std::numeric_limits<int64_t>::max() / matrix.rows) {
    return Refuse(name, "is larger than any memory");
  }
  const int64_t batch_stride =
      matrix.batch_stride.value_or(matrix.rows * pitch);
  if (batch_stride < 0) return Refuse(name, "has a negative batch stride");
  if (matrix.data == nullptr && matrix.batch > 0 && rows > 0 && columns > 0) {
    return Refuse(name, "is null");
  }
  return Storage{transposed, pitch, matrix.batch == 1 ? 0 : batch_stride};
}

template <typename T>
absl::Status TypedMatMul(Recorder& recorder, DataType type,
                         const Matrix<const T>& a, const Matrix<const T>& b,
                         const Matrix<T>& out,
                         const MatMulOptions<T>& options) {
  const int64_t m = out.rows;
  const int64_t n = out.columns;
  const int64_t k = options.transpose_a ? a.rows : a.columns;
  Product product = {.type = type,
                     .batch = out.batch,
                     .m = m,
                     .n = n,
                     .k = k,
                     .a = a.data,
                     .b = b.data,
                     .bias = options.bias,
                     .out = out.data,
                     .alpha = options.alpha,
                     .activation = options.activation,
                     .allow_tf32 = options.allow_tf32};
  GL_ASSIGN_OR_RETURN(product.out_storage,
                      StorageOf<T>("out", out, false, out.batch, m, n));
  GL_ASSIGN_OR_RETURN(product.a_storage,
                      StorageOf("a", a, options.transpose_a, out.batch, m, k));
  GL_ASSIGN_OR_RETURN(product.b_storage,
                      StorageOf("b", b, options.transpose_b, out.batch, k, n));
  if (options.residual.has_value()) {
    product.residual = options.residual->data;
    GL_ASSIGN_OR_RETURN(
        product.residual_storage,
        StorageOf("residual", *options.residual, false, out.batch, m, n));
  }
  if (out.batch == 0 || m == 0 || n == 0) return absl::OkStatus();
  if (k == 0)
    return Refuse("a", "has an empty inner dimension; fill the output instead");
  if (out.batch > 1 && product.out_storage.batch_stride < n) {
    return Refuse("out", "has matrices that overlap; raise its batch stride");
  }
  if (product.out == product.a || product.out == product.b ||
      product.out == product.bias) {
    return Refuse("out",
                  "is also an input; write to Recorder::Scratch() instead");
  }
  return internal::LaunchProduct(recorder, product);
}

}  // namespace

absl::Status MatMul(Recorder& recorder, const Matrix<const float>& a,
                    const Matrix<const float>& b, const Matrix<float>& out,
                    const MatMulOptions<float>& options) {
  return TypedMatMul(recorder, DataType::kFloat32, a, b, out, options);
}

absl::Status MatMul(Recorder& recorder, const Matrix<const __half>& a,
                    const Matrix<const __half>& b, const Matrix<__half>& out,
                    const MatMulOptions<__half>& options) {
  return TypedMatMul(recorder, DataType::kFloat16, a, b, out, options);
}

absl::Status MatMul(Recorder& recorder, const Matrix<const __nv_bfloat16>& a,
                    const Matrix<const __nv_bfloat16>& b,
                    const Matrix<__nv_bfloat16>& out,
                    const MatMulOptions<__nv_bfloat16>& options) {
  return TypedMatMul(recorder, DataType::kBFloat16, a, b, out, options);
}

}  // namespace graphlease::ops
