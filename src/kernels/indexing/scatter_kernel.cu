#include "src/kernels/indexing/scatter_kernel.h"

#include <type_traits>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/arithmetic.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

template <typename T>
__device__ void CombineAtomically(std::byte* address, T update,
                                  Reduction reduction) {
  using Bits = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
  // Integers wrap, which only unsigned arithmetic promises.
  using Number = std::conditional_t<std::is_integral_v<T>, Bits, T>;
  if (reduction == Reduction::kSum) {
    atomicAdd(&At<Number>(address), static_cast<Number>(update));
    return;
  }
  Bits seen = At<Bits>(address);
  Bits expected;
  do {
    expected = seen;
    T value;
    memcpy(&value, &expected, sizeof(T));
    if (reduction == Reduction::kProduct) {
      value = static_cast<Number>(value) * static_cast<Number>(update);
    } else {
      value = reduction == Reduction::kMax ? Larger(value, update)
                                           : Smaller(value, update);
    }
    Bits result;
    memcpy(&result, &value, sizeof(T));
    seen = atomicCAS(&At<Bits>(address), expected, result);
  } while (seen != expected);
}

template <typename T>
__global__ void ScatterUpdates(const std::byte* updates,
                               const std::byte* indices, std::byte* output,
                               const __grid_constant__ MoveParams params,
                               Reduction reduction) {
  const int64_t position = GlobalThreadIndex();
  int64_t offsets[MoveParams::kOperands];
  Locate(params.indexer, position, offsets);
  AwaitPredecessor();
  if (position >= params.words) return;

  const int64_t entry =
      LoadIndex(indices + offsets[MoveParams::kIndices], params.index_type,
                params.entries, params.index_error);
  if (entry < 0) return;
  CombineAtomically(
      output + offsets[MoveParams::kTo] + entry * params.entry_stride,
      At<T>(updates + offsets[MoveParams::kFrom]), reduction);
}

}  // namespace

ScatterKernel ScatterKernelFor(DataType type) {
  switch (type) {
    case DataType::kInt32:
      return ScatterUpdates<int32_t>;
    case DataType::kUInt32:
      return ScatterUpdates<uint32_t>;
    case DataType::kInt64:
      return ScatterUpdates<int64_t>;
    case DataType::kUInt64:
      return ScatterUpdates<uint64_t>;
    case DataType::kFloat32:
      return ScatterUpdates<float>;
    case DataType::kFloat64:
      return ScatterUpdates<double>;
    default:
      return nullptr;
  }
}

}  // namespace graphlease::kernels
