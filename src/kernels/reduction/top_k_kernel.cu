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

// Tickets in shared memory, laid out as SharedTicketBytes() says.
template <typename Ticket>
class SpacedTickets {
 public:
  using Share = Ticket[kSortedPerThread];

  __device__ explicit SpacedTickets(Ticket* first) : first_(first) {}

  __device__ Ticket& operator[](unsigned i) const {
    return first_[i + i / kSortedPerThread];
  }

  // The block's shares take the place of all that was there.
  __device__ void Replace(const Share& share) const {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSortedPerThread; ++i)
      first_[threadIdx.x * (kSortedPerThread + 1) + i] = share[i];
    __syncthreads();
  }

  // Of the sorted runs that lie from `begin` to `middle` and on to `end`, the
  // tickets from `place` of their merger on.
  __device__ void Merge(int begin, int middle, int end, int place,
                        Share& share) const {
    int a = max(begin, begin + place - (end - middle));
    const int sum = begin + middle + place;
    for (int high = min(begin + place, middle); a < high;) {
      const int probe = (a + high) / 2;
      if ((*this)[probe] <= (*this)[sum - 1 - probe]) {
        a = probe + 1;
      } else {
        high = probe;
      }
    }
    int b = sum - a;
    const auto load = [this](int i, int limit) {
      return i < limit ? (*this)[i] : kNoTicket<Ticket>;
    };
    Ticket of_a = load(a, middle);
    Ticket of_b = load(b, end);
#pragma unroll
    for (Ticket& ticket : share) {
      const bool from_a = of_a <= of_b;
      ticket = from_a ? of_a : of_b;
      a += from_a;
      b += !from_a;
      const Ticket next = load(from_a ? a : b, from_a ? middle : end);
      of_a = from_a ? next : of_a;
      of_b = from_a ? of_b : next;
    }
  }

  // Leaves all of the block's tickets here, in order.
  __device__ void MergeSort(Share& share) const {
#pragma unroll
    for (int round = 0; round < kSortedPerThread; ++round) {
#pragma unroll
      for (int i = round % 2; i + 1 < kSortedPerThread; i += 2) {
        const Ticket first = share[i];
        const bool swaps = share[i + 1] < first;
        share[i] = swaps ? share[i + 1] : first;
        share[i + 1] = swaps ? first : share[i + 1];
      }
    }
    Replace(share);
    const int own = threadIdx.x * kSortedPerThread;
#pragma unroll 1
    for (int run = kSortedPerThread; run < blockDim.x * kSortedPerThread;
         run *= 2) {
      const int begin = own & -(2 * run);
      Merge(begin, begin + run, begin + 2 * run, own - begin, share);
      Replace(share);
    }
  }

 private:
  Ticket* first_;
};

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
  const SpacedTickets<Ticket> spaced(sorted);
  const bool wants_few = 4 * params.k <= blockDim.x;
  if (wants_few) {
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
    Sort(sorted, count);
  } else {
    spaced.MergeSort(tickets);
  }

  const int64_t pitch = min(params.k, params.span);
  for (int i = threadIdx.x; i < count && i < pitch; i += blockDim.x) {
    Put(wants_few ? sorted[i] : spaced[i], to, offsets[TopKParams::kOutput],
        blockIdx.x * pitch, i, params);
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

// How many of the first `place` tickets of the merger of two runs are of `a`. A
// whole warp calls it, and probes at 32 places at once.
template <typename Ticket>
__device__ int64_t SplitOf(const Ticket* a, int64_t a_length, const Ticket* b,
                           int64_t b_length, int64_t place) {
  int64_t low = max(int64_t{0}, place - b_length);
  int64_t high = min(place, a_length);
  while (low < high) {
    const int64_t step = (high - low + kWarpSize - 1) / kWarpSize;
    const int64_t probe = low + threadIdx.x % kWarpSize * step;
    const int earlier = __popc(__ballot_sync(
        kAllLanes, probe < high && a[probe] <= b[place - 1 - probe]));
    high = min(high, low + earlier * step);
    if (earlier > 0) low += (earlier - 1) * step + 1;
  }
  return low;
}

template <typename Ticket>
__global__ void __launch_bounds__(kMergingThreads)
    MergePairs(const std::byte* from, std::byte* to,
               const __grid_constant__ TopKParams params) {
  constexpr int kTile = kMergingThreads * kSortedPerThread;
  extern __shared__ uint4 shared_tickets[];
  __shared__ int64_t splits[2];
  const SpacedTickets<Ticket> spaced(reinterpret_cast<Ticket*>(shared_tickets));
  const int64_t pitch = min(params.k, params.span);
  const int64_t merged_pitch = min(params.k, 2 * params.span);
  const int64_t pairs = (params.parts + 1) / 2;
  int64_t row = blockIdx.x;
  const int64_t begin =
      kTile * TakeRemainder(row, (merged_pitch + kTile - 1) / kTile);
  const int64_t pair = TakeRemainder(row, pairs);
  int64_t offsets[TopKParams::kOperands];
  Locate(params.rows, row, offsets);
  const auto length_of = [&](int64_t run) {
    return max(min(pitch, params.length - run * params.span), int64_t{0});
  };
  const int64_t a_length = length_of(2 * pair);
  const int64_t b_length = length_of(2 * pair + 1);
  const int64_t end = min(begin + kTile, min(params.k, a_length + b_length));
  const Ticket* a = &At<Ticket>(from) + (row * params.parts + 2 * pair) * pitch;
  const Ticket* b = a + pitch;
  AwaitPredecessor();
  if (begin >= end) return;

  if (const int warp = threadIdx.x / kWarpSize; warp < 2)
    splits[warp] = SplitOf(a, a_length, b, b_length, warp == 0 ? begin : end);
  __syncthreads();
  const auto count = static_cast<int>(end - begin);
  const auto of_a = static_cast<int>(splits[1] - splits[0]);
  a += splits[0];
  b += begin - splits[0];
  Ticket share[kSortedPerThread];
#pragma unroll
  for (int i = 0; i < kSortedPerThread; ++i) {
    const int place = min(i * kMergingThreads + threadIdx.x, count - 1);
    share[i] = *(place < of_a ? a + place : b + (place - of_a));
  }
#pragma unroll
  for (int i = 0; i < kSortedPerThread; ++i)
    spaced[i * kMergingThreads + threadIdx.x] = share[i];
  __syncthreads();
  spaced.Merge(0, of_a, count, min(threadIdx.x * kSortedPerThread, count),
               share);
  spaced.Replace(share);
#pragma unroll 4
  for (int i = threadIdx.x; i < count; i += kMergingThreads) {
    Put(spaced[i], to, offsets[TopKParams::kOutput],
        (row * pairs + pair) * merged_pitch, begin + i, params);
  }
}

template <typename Ticket>
TopKKernels KernelsOf() {
  return {FindBest<Ticket>,  FindBestRun<Ticket>, CountRanks<Ticket>,
          SortParts<Ticket>, MergeRuns<Ticket>,   MergePairs<Ticket>};
}

}  // namespace

TopKKernels TopKKernelsFor(DataType type) {
  return TicketBytes(type) == 8 ? KernelsOf<uint64_t>()
                                : KernelsOf<WideTicket>();
}

}  // namespace graphlease::kernels
