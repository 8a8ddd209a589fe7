// cuBLASLt's epilogues need column-major matrices. Read that way, a row-major
// matrix is its own transpose, so this computes out' = b' x a'.

#include "src/ops/cublas_product.h"

#include <cublasLt.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/recorder/library_support.h"
#include "src/ops/cublas_library.h"

namespace graphlease::ops::internal {
namespace {

// They are initialized in place, so they need no allocation and no destroying.
struct Descriptors {
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t a;
  cublasLtMatrixLayoutOpaque_t b;
  cublasLtMatrixLayoutOpaque_t residual;
  cublasLtMatrixLayoutOpaque_t out;
};

template <typename T>
absl::Status Set(cublasLtMatmulDescOpaque_t& operation,
                 cublasLtMatmulDescAttributes_t attribute, T value) {
  return CublasStatus(
      lt().MatmulDescSetAttribute(&operation, attribute, &value, sizeof(T)),
      "cublasLtMatmulDescSetAttribute");
}

template <typename T>
absl::Status Set(cublasLtMatrixLayoutOpaque_t& layout,
                 cublasLtMatrixLayoutAttribute_t attribute, T value) {
  return CublasStatus(
      lt().MatrixLayoutSetAttribute(&layout, attribute, &value, sizeof(T)),
      "cublasLtMatrixLayoutSetAttribute");
}

template <typename T>
absl::Status Set(cublasLtMatmulPreferenceOpaque_t& preference,
                 cublasLtMatmulPreferenceAttributes_t attribute, T value) {
  return CublasStatus(lt().MatmulPreferenceSetAttribute(&preference, attribute,
                                                        &value, sizeof(T)),
                      "cublasLtMatmulPreferenceSetAttribute");
}

cudaDataType_t CudaTypeOf(DataType type) {
  if (type == DataType::kFloat16) return CUDA_R_16F;
  return type == DataType::kBFloat16 ? CUDA_R_16BF : CUDA_R_32F;
}

DataType ResultType(const Product& product) {
  return product.has_fp32_result ? DataType::kFloat32 : product.type;
}

cublasOperation_t OperationOn(const Storage& storage) {
  return storage.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

cublasLtEpilogue_t EpilogueOf(const Product& product) {
  const bool bias = product.bias != nullptr;
  switch (product.activation) {
    case Activation::kRelu:
      return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Activation::kGeluTanh:
      return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    case Activation::kNone:
      break;
  }
  return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

absl::Status DescribeOperation(const Product& product,
                               cublasLtMatmulDescOpaque_t& operation) {
  const bool tf32 = product.allow_tf32 && product.type == DataType::kFloat32;
  GL_RETURN_IF_ERROR(CublasStatus(
      lt().MatmulDescInit_internal(
          &operation, sizeof(operation),
          tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
      "cublasLtMatmulDescInit"));
  GL_RETURN_IF_ERROR(Set(operation, CUBLASLT_MATMUL_DESC_TRANSA,
                         OperationOn(product.b_storage)));
  GL_RETURN_IF_ERROR(Set(operation, CUBLASLT_MATMUL_DESC_TRANSB,
                         OperationOn(product.a_storage)));
  GL_RETURN_IF_ERROR(
      Set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, EpilogueOf(product)));
  return Set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
}

absl::Status DescribeMatrix(const Product& product, DataType type, int64_t rows,
                            int64_t columns, const Storage& storage,
                            cublasLtMatrixLayoutOpaque_t& layout) {
  if (storage.transposed) std::swap(rows, columns);
  GL_RETURN_IF_ERROR(CublasStatus(
      lt().MatrixLayoutInit_internal(&layout, sizeof(layout), CudaTypeOf(type),
                                     columns, rows, storage.pitch),
      "cublasLtMatrixLayoutInit"));
  if (product.batch == 1) return absl::OkStatus();
  GL_RETURN_IF_ERROR(Set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                         static_cast<int32_t>(product.batch)));
  return Set(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
             storage.batch_stride);
}

absl::Status Describe(const Product& product, Descriptors& descriptors) {
  GL_RETURN_IF_ERROR(DescribeOperation(product, descriptors.operation));
  GL_RETURN_IF_ERROR(DescribeMatrix(product, product.type, product.m, product.k,
                                    product.a_storage, descriptors.a));
  GL_RETURN_IF_ERROR(DescribeMatrix(product, product.type, product.k, product.n,
                                    product.b_storage, descriptors.b));
  GL_RETURN_IF_ERROR(
      DescribeMatrix(product, ResultType(product), product.m, product.n,
                     product.residual != nullptr ? product.residual_storage
                                                 : product.out_storage,
                     descriptors.residual));
  return DescribeMatrix(product, ResultType(product), product.m, product.n,
                        product.out_storage, descriptors.out);
}

// Of every run of adjacent elements. Kernels ask for no more than 16 bytes, and
// stopping there keeps the choice of kernel independent of addresses.
uint32_t AlignmentOf(const Product& product, DataType type, const void* data,
                     const Storage& storage) {
  const int64_t strides =
      storage.pitch | (product.batch > 1 ? storage.batch_stride : 0);
  const uint64_t bits = reinterpret_cast<uintptr_t>(data) |
                        static_cast<uint64_t>(strides) * SizeOf(type);
  return uint32_t{1} << std::countr_zero(bits | 16);
}

// cuBLASLt caches the answers, for the whole process.
absl::StatusOr<cublasLtMatmulHeuristicResult_t> ChooseAlgorithm(
    cublasLtHandle_t handle, const Product& product, Descriptors& descriptors,
    uint64_t workspace_bytes) {
  // The bias has no alignment setting of its own.
  const uint32_t out_alignment =
      std::min(AlignmentOf(product, ResultType(product), product.out,
                           product.out_storage),
               AlignmentOf(product, ResultType(product), product.bias, {}));
  const uint32_t residual_alignment =
      product.residual != nullptr
          ? AlignmentOf(product, ResultType(product), product.residual,
                        product.residual_storage)
          : out_alignment;

  cublasLtMatmulPreferenceOpaque_t preference;
  GL_RETURN_IF_ERROR(CublasStatus(
      lt().MatmulPreferenceInit_internal(&preference, sizeof(preference)),
      "cublasLtMatmulPreferenceInit"));
  GL_RETURN_IF_ERROR(Set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                         workspace_bytes));
  // The other schemes round partial sums to the output's type.
  GL_RETURN_IF_ERROR(Set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
  GL_RETURN_IF_ERROR(
      Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
          AlignmentOf(product, product.type, product.b, product.b_storage)));
  GL_RETURN_IF_ERROR(
      Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          AlignmentOf(product, product.type, product.a, product.a_storage)));
  GL_RETURN_IF_ERROR(Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                         residual_alignment));
  GL_RETURN_IF_ERROR(Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
                         out_alignment));

  cublasLtMatmulHeuristicResult_t best = {};
  int found = 0;
  const cublasStatus_t status = lt().MatmulAlgoGetHeuristic(
      handle, &descriptors.operation, &descriptors.b, &descriptors.a,
      &descriptors.residual, &descriptors.out, &preference, 1, &best, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) {
    GL_RETURN_IF_ERROR(CublasStatus(status, "cublasLtMatmulAlgoGetHeuristic"));
  }
  if (found == 0) {
    return absl::UnimplementedError(
        absl::StrCat("cuBLASLt has no kernel for ", product.batch, " ",
                     NameOf(product.type), " products with m = ", product.m,
                     ", n = ", product.n, ", k = ", product.k,
                     " and this epilogue; align addresses and strides to 16 "
                     "bytes, or split the product"));
  }
  return best;
}

}  // namespace

absl::Status LaunchProduct(Recorder& recorder, const Product& product) {
  if (std::max({product.batch, product.m, product.n, product.k}) >
      std::numeric_limits<int32_t>::max()) {
    return absl::UnimplementedError(
        "cuBLASLt takes no extent of 2^31 or more; split the product");
  }
  GL_RETURN_IF_ERROR(LoadCublasLt());
  GL_ASSIGN_OR_RETURN(
      const cublasLtHandle_t handle,
      PooledHandle(recorder, "cuBLASLt", lt().Create, lt().Destroy));
  Descriptors descriptors;
  GL_RETURN_IF_ERROR(Describe(product, descriptors));
  GL_ASSIGN_OR_RETURN(const cublasLtMatmulHeuristicResult_t choice,
                      ChooseAlgorithm(handle, product, descriptors,
                                      RecommendedWorkspaceBytes(recorder)));

  // Most kernels need none, and the arena is spared it.
  void* workspace = nullptr;
  if (choice.workspaceSize > 0) {
    GL_ASSIGN_OR_RETURN(workspace, graphlease::internal::LibraryWorkspace(
                                       recorder, choice.workspaceSize));
  }
  const bool has_residual = product.residual != nullptr;
  const float beta = has_residual ? 1.0F : 0.0F;
  return CublasStatus(
      lt().Matmul(handle, &descriptors.operation, &product.alpha, product.b,
                  &descriptors.b, product.a, &descriptors.a, &beta,
                  has_residual ? product.residual : product.out,
                  &descriptors.residual, product.out, &descriptors.out,
                  &choice.algo, workspace, choice.workspaceSize,
                  recorder.stream()),
      "cublasLtMatmul");
}

}  // namespace graphlease::ops::internal
