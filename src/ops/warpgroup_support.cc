#include "src/ops/warpgroup_support.h"

#include <cuda_runtime_api.h>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace graphlease::kernels {
namespace {

using Encode = decltype(&cuTensorMapEncodeTiled);

Encode FindEncode() {
  constexpr unsigned kSignatureVersion = 12000;
  void* address = nullptr;
  const cudaError_t error = cudaGetDriverEntryPointByVersion(
      "cuTensorMapEncodeTiled", &address, kSignatureVersion, cudaEnableDefault,
      nullptr);
  return error == cudaSuccess ? reinterpret_cast<Encode>(address) : nullptr;
}

CUtensorMapSwizzle SwizzleOf(int run_length) {
  if (run_length == 16) return CU_TENSOR_MAP_SWIZZLE_32B;
  return run_length == 32 ? CU_TENSOR_MAP_SWIZZLE_64B
                          : CU_TENSOR_MAP_SWIZZLE_128B;
}

}  // namespace

absl::StatusOr<CUtensorMap> MakeTensorMap(const MappedMatrix& matrix) {
  static const Encode encode = FindEncode();
  if (encode == nullptr) {
    return absl::UnavailableError(
        "the NVIDIA driver lacks cuTensorMapEncodeTiled; install a driver for "
        "CUDA 13");
  }
  const cuuint64_t extents[] = {static_cast<cuuint64_t>(matrix.run_length),
                                static_cast<cuuint64_t>(matrix.runs)};
  const auto pitch = static_cast<cuuint64_t>(matrix.pitch_bytes);
  const cuuint32_t box[] = {static_cast<cuuint32_t>(matrix.box_run_length),
                            static_cast<cuuint32_t>(matrix.box_runs)};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map = {};
  const CUresult result = encode(
      &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2,
      const_cast<std::byte*>(matrix.first), extents, &pitch, box, steps,
      CU_TENSOR_MAP_INTERLEAVE_NONE, SwizzleOf(matrix.box_run_length),
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result == CUDA_SUCCESS) return map;
  return absl::InternalError(absl::StrCat(
      "cuTensorMapEncodeTiled gave error ", static_cast<int>(result), " for ",
      matrix.runs, " runs of ", matrix.run_length, " elements"));
}

}  // namespace graphlease::kernels
