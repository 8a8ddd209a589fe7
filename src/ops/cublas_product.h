// One call of cuBLASLt, in row-major terms. The public MatMul and the launcher
// both come down to it.

#ifndef GRAPHLEASE_SRC_OPS_CUBLAS_PRODUCT_H_
#define GRAPHLEASE_SRC_OPS_CUBLAS_PRODUCT_H_

#include <cstdint>

#include "absl/status/status.h"
#include "graphlease/ops/matmul.h"
#include "graphlease/recorder.h"
#include "src/tensor/data_type.h"

namespace graphlease::ops::internal {

// How a batch of matrices lies in memory, in elements.
struct Storage {
  // Whether the elements of a column, and not of a row, are adjacent.
  bool transposed = false;
  // From one run of adjacent elements to the next; at least a run's length.
  int64_t pitch = 0;
  int64_t batch_stride = 0;
};

// out = activation(alpha * a x b + bias + residual). No extent is zero, and
// only a and b may be transposed.
struct Product {
  DataType type = DataType::kFloat32;
  // Whether the bias, the residual and `out` are float32 instead.
  bool has_fp32_result = false;
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  const void* a = nullptr;
  const void* b = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;
  void* out = nullptr;
  Storage a_storage;
  Storage b_storage;
  Storage residual_storage;
  Storage out_storage;
  float alpha = 1.0F;
  Activation activation = Activation::kNone;
  bool allow_tf32 = false;
};

// kUnimplemented, with nothing queued, if cuBLASLt has no kernel for it.
absl::Status LaunchProduct(Recorder& recorder, const Product& product);

}  // namespace graphlease::ops::internal

#endif  // GRAPHLEASE_SRC_OPS_CUBLAS_PRODUCT_H_
