#include "src/kernels/reduction/top_k_kernel.h"

#include <type_traits>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

using WideTicket = unsigned __int128;

constexpr int kPositionBits = 32;

// Later than any element's.
template <typename Ticket>
constexpr Ticket kNoTicket = ~Ticket{0};

template <typename Ticket>
using KeyOf = std::conditional_t<sizeof(Ticket) == 8, uint32_t, uint64_t>;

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

// Of the elements at first, first + step, ..., with all loads in flight at
// once. Those from `end` on give kNoTicket.
template <typename Ticket, int kCount>
__device__ void LoadTickets(const std::byte* row, int64_t first, int step,
                            int64_t end, const TopKParams& params,
                            Ticket (&tickets)[kCount]) {
  using Key = KeyOf<Ticket>;
  Key keys[kCount];
  const auto load = [&]<typename Bits>(Bits) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int64_t position = first + i * step;
      keys[i] = position < end ? At<Bits>(row + position * params.stride) : 0;
    }
  };
  const DataType type = params.type;
  int bits = 8 * sizeof(Key);
  if constexpr (sizeof(Key) == 8) {
    load(uint64_t{});
  } else if (type <= DataType::kUInt8) {
    bits = 8;
    load(uint8_t{});
  } else if (type <= DataType::kUInt16 || type == DataType::kFloat16 ||
             type == DataType::kBFloat16) {
    bits = 16;
    load(uint16_t{});
  } else {
    load(uint32_t{});
  }
  const Key sign = IsUnsigned(type) ? 0 : Key{1} << (bits - 1);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    Key key = keys[i];
    if (!IsFloat(type)) {
      key = type == DataType::kBool ? key != 0 : key ^ sign;
    } else if constexpr (sizeof(Key) == 8) {
      key = KeyOfReal<Key>(__longlong_as_double(key));
    } else {
      key = KeyOfReal<Key>(FloatFromBits(key, type));
    }
    if (params.largest) key = ~key;
    const int64_t position = first + i * step;
    tickets[i] = position < end ? Ticket{key} << kPositionBits |
                                      static_cast<uint32_t>(position)
                                : kNoTicket<Ticket>;
  }
}

// Writes the ticket at `place` of the row's result, or of a run in scratch.
template <typename Ticket>
__device__ void Put(Ticket ticket, std::byte* to, int64_t row_offset,
                    int64_t run_start, int64_t place,
                    const TopKParams& params) {
  if (params.is_last) {
    (&At<int64_t>(to + row_offset))[place] = static_cast<uint32_t>(ticket);
  } else {
    (&At<Ticket>(to))[run_start + place] = ticket;
  }
}

// Among the threads of a row, for the first of them.
template <typename Ticket>
__device__ Ticket Earliest(Ticket best) {
  __shared__ Ticket leaders[kMaxBlockThreads];
  Ticket* const own = &leaders[threadIdx.y * blockDim.x + threadIdx.x];
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) *own = best;
    __syncthreads();
    if (threadIdx.x < half && own[half] < best) best = own[half];
  }
  return best;
}

template <typename Ticket>
__global__ void __launch_bounds__(kMaxBlockThreads)
    FindBest(const std::byte* input, std::byte* to,
             const __grid_constant__ TopKParams params) {
  const int64_t row = RowIndex();
  int64_t offsets[TopKParams::kOperands];
  Locate(params.rows, row, offsets);
  AwaitPredecessor();

  constexpr int kLoadsInFlight = 4;
  const bool active = row < params.row_count;
  const int64_t begin = blockIdx.y * params.span;
  const int64_t end = active ? min(begin + params.span, params.length) : 0;
  Ticket best = kNoTicket<Ticket>;
#pragma unroll 1
  for (int64_t first = begin + threadIdx.x; first < end;
       first += kLoadsInFlight * blockDim.x) {
    Ticket tickets[kLoadsInFlight];
    LoadTickets(input + offsets[TopKParams::kInput], first, blockDim.x, end,
                params, tickets);
#pragma unroll
    for (const Ticket ticket : tickets) best = ticket < best ? ticket : best;
  }
  best = Earliest(best);
  if (active && threadIdx.x == 0) {
    Put(best, to, offsets[TopKParams::kOutput], row * params.parts + blockIdx.y,
        0, params);
  }
}

template <typename Ticket>
__global__ void FindBestRun(const std::byte* runs, std::byte* output,
                            const __grid_constant__ TopKParams params) {
  const int64_t row = RowIndex();
  int64_t offsets[TopKParams::kOperands];
  Locate(params.rows, row, offsets);
  AwaitPredecessor();

  const int64_t parts = row < params.row_count ? params.parts : 0;
  Ticket best = kNoTicket<Ticket>;
#pragma unroll 4
  for (int64_t part = threadIdx.x; part < parts; part += blockDim.x) {
    const Ticket ticket = (&At<Ticket>(runs))[row * parts + part];
    if (ticket < best) best = ticket;
  }
  best = Earliest(best);
  if (parts > 0 && threadIdx.x == 0)
    Put(best, output, offsets[TopKParams::kOutput], 0, 0, params);
}

template <typename Ticket>
__global__ void CountRanks(const std::byte* input, std::byte* output,
                           const __grid_constant__ TopKParams params) {
  int64_t row = GlobalThreadIndex();
  const int64_t position = TakeRemainder(row, params.length);
  int64_t offsets[TopKParams::kOperands];
  Locate(params.rows, row, offsets);
  AwaitPredecessor();
  if (row >= params.row_count) return;

  input += offsets[TopKParams::kInput];
  Ticket own[1];
  LoadTickets(input, position, 0, params.length, params, own);
  constexpr int kLoadsInFlight = 4;
  int64_t rank = 0;
#pragma unroll 1
  for (int64_t i = 0; i < params.length && rank < params.k;
       i += kLoadsInFlight) {
    Ticket others[kLoadsInFlight];
    LoadTickets(input, i, 1, params.length, params, others);
#pragma unroll
    for (const Ticket other : others) rank += other < own[0];
  }
  if (rank < params.k)
    Put(own[0], output, offsets[TopKParams::kOutput], 0, rank, params);
}

// A bitonic sort whose every exchange is ascending, so that the places between
// `count` and the next power of two can be left out. It has a barrier at each
// end.
template <typename Ticket>
__device__ void Sort(Ticket* tickets, int count) {
  for (int span = 2; span / 2 < count; span *= 2) {
    for (int distance = span / 2; distance > 0; distance /= 2) {
      __syncthreads();
      const int flip = distance == span / 2 ? span - 1 : distance;
#pragma unroll 1
      for (int pair = threadIdx.x;; pair += blockDim.x) {
        const int low = 2 * pair - (pair & (distance - 1));
        const int high = low ^ flip;
        if (low >= count) break;
        if (high >= count) continue;
        const Ticket first = tickets[low];
        const Ticket second = tickets[high];
        if (second < first) {
          tickets[low] = second;
          tickets[high] = first;
        }
      }
    }
  }
  __syncthreads();
}

template <typename Ticket>
__global__ void __launch_bounds__(kMaxSortingThreads)
    SortParts(const std::byte* input, std::byte* to,
              const __grid_constant__ TopKParams params) {
  extern __shared__ uint4 shared_tickets[];
  __shared__ int taken;
  Ticket* const sorted = reinterpret_cast<Ticket*>(shared_tickets);
  int64_t row = blockIdx.x;
  const int64_t begin = TakeRemainder(row, params.parts) * params.span;
  int64_t offsets[TopKParams::kOperands];
  Locate(params.rows, row, offsets);
  if (threadIdx.x == 0) taken = 0;
  AwaitPredecessor();

  int count = static_cast<int>(min(params.span, params.length - begin));
  Ticket tickets[kSortedPerThread];
  LoadTickets(input + offsets[TopKParams::kInput], begin + threadIdx.x,
              blockDim.x, begin + count, params, tickets);
  if (params.k <= blockDim.x) {
    // No winner is later than the k-th of the threads' best, and few others
    // are as early.
    Ticket best = kNoTicket<Ticket>;
#pragma unroll
    for (const Ticket ticket : tickets) best = ticket < best ? ticket : best;
    sorted[threadIdx.x] = best;
    Sort(sorted, blockDim.x);
    const Ticket threshold = sorted[params.k - 1];
    __syncthreads();
#pragma unroll
    for (const Ticket ticket : tickets) {
      if (ticket <= threshold && ticket != kNoTicket<Ticket>)
        sorted[atomicAdd(&taken, 1)] = ticket;
    }
    __syncthreads();
    count = taken;
  } else {
#pragma unroll
    for (int i = 0; i < kSortedPerThread; ++i)
      sorted[threadIdx.x + i * blockDim.x] = tickets[i];
  }
  Sort(sorted, count);

  const int64_t pitch = min(params.k, params.span);
  for (int i = threadIdx.x; i < count && i < pitch; i += blockDim.x) {
    Put(sorted[i], to, offsets[TopKParams::kOutput], blockIdx.x * pitch, i,
        params);
  }
}

// A ticket's place is the number of earlier ones in the runs that it joins.
template <typename Ticket>
__global__ void MergeRuns(const std::byte* from, std::byte* to,
                          const __grid_constant__ TopKParams params) {
  const int64_t pitch = min(params.k, params.span);
  int64_t row = GlobalThreadIndex();
  const int64_t place = TakeRemainder(row, pitch);
  const int64_t own_run = TakeRemainder(row, params.parts);
  int64_t offsets[TopKParams::kOperands];
  Locate(params.rows, row, offsets);
  const auto length_of = [&](int64_t run) {
    return static_cast<uint32_t>(
        max(min(pitch, params.length - run * params.span), int64_t{0}));
  };
  AwaitPredecessor();
  if (row >= params.row_count || place >= length_of(own_run)) return;

  const Ticket* const runs = &At<Ticket>(from) + row * params.parts * pitch;
  const Ticket ticket = runs[own_run * pitch + place];
  // The searches go in step, so that their loads overlap.
  constexpr int kOthers = kMergedRuns - 1;
  const Ticket* others[kOthers];
  uint32_t lengths[kOthers];
  uint32_t earlier[kOthers] = {};
#pragma unroll
  for (int i = 0; i < kOthers; ++i) {
    const int64_t run = own_run ^ (i + 1);
    others[i] = runs + run * pitch;
    lengths[i] = length_of(run);
  }
#pragma unroll 1
  for (uint32_t step = 0x80000000U >> __clz(static_cast<int>(pitch)); step > 0;
       step /= 2) {
    Ticket probes[kOthers];
#pragma unroll
    for (int i = 0; i < kOthers; ++i) {
      probes[i] = earlier[i] + step <= lengths[i]
                      ? others[i][earlier[i] + step - 1]
                      : kNoTicket<Ticket>;
    }
#pragma unroll
    for (int i = 0; i < kOthers; ++i)
      earlier[i] += probes[i] < ticket ? step : 0;
  }
  int64_t rank = place;
#pragma unroll
  for (const uint32_t count : earlier) rank += count;
  if (rank >= params.k) return;
  const int64_t merged_parts = (params.parts + kMergedRuns - 1) / kMergedRuns;
  Put(ticket, to, offsets[TopKParams::kOutput],
      (row * merged_parts + own_run / kMergedRuns) *
          min(params.k, params.span * kMergedRuns),
      rank, params);
}

template <typename Ticket>
TopKKernels KernelsOf() {
  return {FindBest<Ticket>, FindBestRun<Ticket>, CountRanks<Ticket>,
          SortParts<Ticket>, MergeRuns<Ticket>};
}

}  // namespace

TopKKernels TopKKernelsFor(DataType type) {
  return TicketBytes(type) == 8 ? KernelsOf<uint64_t>()
                                : KernelsOf<WideTicket>();
}

}  // namespace graphlease::kernels
