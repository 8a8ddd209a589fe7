#include "src/kernels/reduction/top_k_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

// An element's key above its 32-bit position. No two of a row are equal, and a
// lower one comes earlier in the result.
using Ticket = unsigned __int128;

constexpr int kPositionBits = 32;

__device__ int KeyBits(DataType type) { return SizeOf(type) == 8 ? 64 : 32; }

// Orders as the value does, with NaN above all and both zeros alike.
template <typename Bits, typename Real>
__device__ Bits KeyOfReal(Real value) {
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  if (value != value) return ~Bits{0};
  if (value == 0) return kSign;
  Bits bits;
  memcpy(&bits, &value, sizeof(bits));
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

__device__ Ticket TicketOf(const std::byte* row, int64_t position,
                           const TopKParams& params) {
  const std::byte* const address = row + position * params.stride;
  const int bits = KeyBits(params.type);
  uint64_t key;
  if (params.type == DataType::kFloat64) {
    key = KeyOfReal<uint64_t>(At<double>(address));
  } else if (IsFloat(params.type)) {
    key = KeyOfReal<uint32_t>(LoadFloat(address, params.type));
  } else {
    key = LoadInteger(address, params.type);
    if (!IsUnsigned(params.type)) key += uint64_t{1} << (bits - 1);
  }
  if (params.largest) key ^= ~uint64_t{0} >> (64 - bits);
  return Ticket{key} << kPositionBits | static_cast<uint32_t>(position);
}

__global__ void __launch_bounds__(kMaxBlockThreads)
    FindBest(const std::byte* input, std::byte* output,
             const __grid_constant__ TopKParams params) {
  __shared__ Ticket leaders[kMaxBlockThreads];
  const int64_t row = RowIndex();
  int64_t offsets[TopKParams::kOperands];
  Locate(params.rows, row, offsets);
  AwaitPredecessor();

  const int64_t length = row < params.row_count ? params.length : 0;
  Ticket best = ~Ticket{0};
#pragma unroll 4
  for (int64_t i = threadIdx.x; i < length; i += blockDim.x) {
    const Ticket ticket =
        TicketOf(input + offsets[TopKParams::kInput], i, params);
    if (ticket < best) best = ticket;
  }
  Ticket* const own = &leaders[threadIdx.y * blockDim.x + threadIdx.x];
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) *own = best;
    __syncthreads();
    if (threadIdx.x < half && own[half] < best) best = own[half];
  }
  if (length > 0 && threadIdx.x == 0)
    At<int64_t>(output + offsets[TopKParams::kOutput]) =
        static_cast<uint32_t>(best);
}

__global__ void CountRanks(const std::byte* input, std::byte* output,
                           const __grid_constant__ TopKParams params) {
  int64_t row = GlobalThreadIndex();
  const int64_t position = TakeRemainder(row, params.length);
  int64_t offsets[TopKParams::kOperands];
  Locate(params.rows, row, offsets);
  AwaitPredecessor();
  if (row >= params.row_count) return;

  input += offsets[TopKParams::kInput];
  const Ticket own = TicketOf(input, position, params);
  int64_t rank = 0;
#pragma unroll 1
  for (int64_t i = 0; i < params.length && rank < params.k; ++i)
    rank += TicketOf(input, i, params) < own;
  if (rank < params.k)
    At<int64_t>(output + offsets[TopKParams::kOutput] +
                rank * sizeof(int64_t)) = position;
}

// A ticket that exactly k of the row's do not exceed, found a byte at a time.
__device__ Ticket FindThreshold(const std::byte* row,
                                const TopKParams& params) {
  constexpr int kDigits = 256;
  __shared__ uint32_t counts[kDigits];
  Ticket prefix = 0;
  uint32_t wanted = params.k;
#pragma unroll 1
  for (int shift = KeyBits(params.type) + kPositionBits - 8;; shift -= 8) {
    for (int i = threadIdx.x; i < kDigits; i += blockDim.x) counts[i] = 0;
    __syncthreads();
#pragma unroll 2
    for (int64_t i = threadIdx.x; i < params.length; i += blockDim.x) {
      const Ticket head = TicketOf(row, i, params) >> shift;
      if (head >> 8 == prefix)
        atomicAdd(&counts[static_cast<uint8_t>(head)], 1);
    }
    __syncthreads();
    int digit = 0;
    for (; digit < kDigits - 1 && counts[digit] < wanted; ++digit)
      wanted -= counts[digit];
    prefix = prefix << 8 | digit;
    if (counts[digit] == wanted || shift == 0)
      return ((prefix + 1) << shift) - 1;
    __syncthreads();
  }
}

// A bitonic sort whose every exchange is ascending, so that the places between
// k and the next power of two can be left out.
__device__ void SortPositions(const std::byte* row, int64_t* positions,
                              const TopKParams& params) {
  for (int64_t span = 2; span / 2 < params.k; span *= 2) {
    for (int64_t distance = span / 2; distance > 0; distance /= 2) {
      __syncthreads();
      const int64_t flip = distance == span / 2 ? span - 1 : distance;
#pragma unroll 1
      for (int64_t low = threadIdx.x; low < params.k; low += blockDim.x) {
        const int64_t high = low ^ flip;
        if (high < low || high >= params.k) continue;
        const int64_t first = positions[low];
        const int64_t second = positions[high];
        if (TicketOf(row, second, params) < TicketOf(row, first, params)) {
          positions[low] = second;
          positions[high] = first;
        }
      }
    }
  }
}

__global__ void __launch_bounds__(kMaxBlockThreads)
    SelectAndSort(const std::byte* input, std::byte* output,
                  const __grid_constant__ TopKParams params) {
  __shared__ uint32_t taken;
  int64_t offsets[TopKParams::kOperands];
  Locate(params.rows, blockIdx.x, offsets);
  if (threadIdx.x == 0) taken = 0;
  AwaitPredecessor();

  input += offsets[TopKParams::kInput];
  int64_t* const positions =
      &At<int64_t>(output + offsets[TopKParams::kOutput]);
  const Ticket threshold = FindThreshold(input, params);
#pragma unroll 2
  for (int64_t i = threadIdx.x; i < params.length; i += blockDim.x) {
    if (TicketOf(input, i, params) > threshold) continue;
    // Only an input that changes under the kernel could give more than k.
    if (const uint32_t place = atomicAdd(&taken, 1); place < params.k)
      positions[place] = i;
  }
  SortPositions(input, positions, params);
}

}  // namespace

TopKKernel FindBestKernel() { return FindBest; }
TopKKernel CountRanksKernel() { return CountRanks; }
TopKKernel SelectAndSortKernel() { return SelectAndSort; }

}  // namespace graphlease::kernels
