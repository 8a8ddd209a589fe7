// A product does not care in which order it meets k, nor how the columns are
// numbered. So lane 4g + t takes quad t of each step with one load, and ends
// with channels 8t to 8t + 7 of its pixels, which it stores with one.

#include "src/kernels/image/direct_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/lanes.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

using Params = DirectParams;
constexpr int kQuadBytes = Params::kQuadBytes;
// Of a thread: two rows of each of two matrices.
constexpr int kPixels = 4;
constexpr int kChannels = 8;

__device__ uint32_t FirstItem() {
  return threadIdx.y * Params::kTilePixels + threadIdx.x;
}
__device__ uint32_t ItemStep() { return blockDim.y * Params::kTilePixels; }

// The first `count` channels, and then zeros.
__device__ uint2 GatherQuad(const std::byte* first, int stride, int count) {
  uint32_t bits[4];
#pragma unroll
  for (int i = 0; i < 4; ++i)
    bits[i] = i < count ? At<uint16_t>(first + i * stride) : 0;
  return {bits[0] | bits[1] << 16, bits[2] | bits[3] << 16};
}

__device__ void StartQuadCopy(std::byte* to, const std::byte* from, bool read) {
  asm volatile(
      "cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(SharedAddress(to)),
      "l"(__cvta_generic_to_global(from)), "r"(read ? kQuadBytes : 0)
      : "memory");
}

// In the order in which the lanes load it.
__device__ void StageFilter(const Params& params, const std::byte* filter,
                            std::byte* shared) {
  const int taps = params.rows.taps * params.columns.taps;
  const uint32_t items = params.slabs * params.steps * Params::kStepBytes / 8;
#pragma unroll 4
  for (uint32_t item = FirstItem(); item < items; item += ItemStep()) {
    uint32_t n = item;
    const uint32_t quad = params.padded_window_quads.TakeRemainder(n);
    uint32_t tap = quad;
    const int channel = 4 * params.pixel_quads.TakeRemainder(tap);
    const bool exists = n < params.output_channels && tap < taps;
    const std::byte* const from =
        filter + 2 * ((n * taps + tap) * params.input_channels + channel);
    const uint32_t lane = 4 * (n / 8 % 4 * 2 + n % 2) + quad % 4;
    std::byte* const to =
        shared +
        (n / Params::kSlabChannels * params.steps + quad / 4) *
            Params::kStepBytes +
        (n / 4 % 2 * kWarpSize + lane) * kChunkBytes + n / 2 % 2 * kQuadBytes;
    if (params.filter_has_quads) {
      StartQuadCopy(to, from, exists);
    } else {
      At<uint2>(to) =
          GatherQuad(from, 2, exists ? params.input_channels - channel : 0);
    }
  }
}

// Where each quad of a window lies from its first, or -1 past the last.
__device__ void ListOffsets(const Params& params, int* offsets) {
  for (uint32_t quad = FirstItem(); quad < 4 * params.steps;
       quad += ItemStep()) {
    uint32_t tap = quad;
    const int within = params.pixel_quads.TakeRemainder(tap);
    const int y = tap / params.columns.taps * params.rows.dilation;
    const int x = tap % params.columns.taps * params.columns.dilation;
    const int pixel = y * params.patch_width.value() + x;
    offsets[quad] = quad < params.window_quads
                        ? pixel * params.pixel_bytes + within * kQuadBytes
                        : -1;
  }
}

// The pixels from row `top` and column `left` on, with zeros for the padding.
__device__ void StagePatch(const Params& params, const std::byte* image,
                           int top, int left, std::byte* patch) {
  struct Piece {
    int from;
    int to;
    int index;
    bool inside;
  };
  const auto piece_of = [&](uint32_t item) {
    const int index = params.pixel_pieces.TakeRemainder(item);
    const int to = item * params.pixel_bytes;
    const int x = left + params.patch_width.TakeRemainder(item);
    const int y = top + item;
    const bool inside = params.rows.Holds(y) && params.columns.Holds(x);
    return Piece{inside ? params.input.OffsetOf(y, x) : 0, to, index, inside};
  };
  if (params.in_chunks) {
#pragma unroll 2
    for (uint32_t item = FirstItem(); item < params.pieces;
         item += ItemStep()) {
      const Piece piece = piece_of(item);
      const int byte = piece.index * kChunkBytes;
      StartChunkCopy(patch + piece.to + byte, image + (piece.from + byte),
                     piece.inside);
    }
    return;
  }
  constexpr int kInFlight = 5;
#pragma unroll 1
  for (uint32_t first = FirstItem(); first < params.pieces;
       first += kInFlight * ItemStep()) {
    uint2 quads[kInFlight];
    int places[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const uint32_t item = first + i * ItemStep();
      const Piece piece = piece_of(item);
      const int channel = 4 * piece.index;
      quads[i] = GatherQuad(
          image + (piece.from + channel * params.input.channel),
          params.input.channel,
          piece.inside && item < params.pieces ? params.input_channels - channel
                                               : 0);
      places[i] = piece.to + piece.index * kQuadBytes;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * ItemStep() < params.pieces)
        At<uint2>(patch + places[i]) = quads[i];
    }
  }
}

// `windows` are where those of the thread's pixels start.
template <MmaMode kMode>
__device__ void MultiplySlab(const Params& params, const std::byte* shared,
                             int slab, const int (&windows)[kPixels],
                             float (&values)[kPixels * kChannels]) {
  const int lane = threadIdx.x % kWarpSize;
  const float* const bias = &At<float>(shared + params.bias_copy_start) +
                            slab * Params::kSlabChannels + lane % 4 * kChannels;
  float sums[2][4][4];
#pragma unroll
  for (int i = 0; i < 32; ++i)
    sums[i / 16][i / 4 % 4][i % 4] = bias[i / 4 % 4 * 2 + i % 2];
  const int* const offsets = &At<int>(shared + params.offsets_start) + lane % 4;
  const std::byte* const filter =
      shared + slab * params.steps * Params::kStepBytes + lane * kChunkBytes;
  const auto multiply = [&](int step, bool may_lack_quads) {
    const int offset = offsets[4 * step];
    uint2 quads[kPixels] = {};
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      if (!may_lack_quads || offset >= 0)
        quads[i] = At<uint2>(shared + windows[i] + offset);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint4 b = At<uint4>(filter + step * Params::kStepBytes +
                                half * kWarpSize * kChunkBytes);
#pragma unroll
      for (int m = 0; m < 2; ++m) {
        const uint32_t a[] = {quads[2 * m].x, quads[2 * m + 1].x,
                              quads[2 * m].y, quads[2 * m + 1].y};
        Multiply<kMode>(a, b.x, b.y, sums[m][2 * half]);
        Multiply<kMode>(a, b.z, b.w, sums[m][2 * half + 1]);
      }
    }
  };
#pragma unroll 2
  for (int step = 0; step + 1 < params.steps; ++step) multiply(step, false);
  multiply(params.steps - 1, true);
#pragma unroll
  for (int i = 0; i < kPixels * kChannels; ++i)
    values[i] = sums[i / 16][i % 8 / 2][i / 8 % 2 * 2 + i % 2];
}

template <MmaMode kMode>
__global__ void __launch_bounds__(Params::kMaxSlabsAtOnce* Params::kTilePixels,
                                  Params::kMinBlocksPerMultiprocessor)
    ConvolveDirectly(const std::byte* input, const std::byte* filter,
                     const std::byte* bias, const std::byte* residual,
                     std::byte* output, const __grid_constant__ Params params) {
  constexpr DataType kType = ElementTypeOf(kMode);
  using Chunk = Lanes<kType, kChannels>;
  extern __shared__ __align__(16) std::byte direct_shared[];
  std::byte* const shared = direct_shared;
  ListOffsets(params, &At<int>(shared + params.offsets_start));
  if (!params.weights_are_constant) AwaitEarlierWork();
  StageFilter(params, filter + params.filter_start, shared);
  for (int n = FirstItem(); n < params.slabs * Params::kSlabChannels;
       n += ItemStep()) {
    (&At<float>(shared + params.bias_copy_start))[n] =
        params.has_bias && n < params.output_channels
            ? LoadFloat(bias + params.bias_start + 2 * n, kType)
            : 0;
  }
  const auto place_of = [&](int i) {
    uint32_t y = threadIdx.x / kWarpSize * kWarpSize + 8 * i +
                 threadIdx.x % kWarpSize / 4;
    const uint32_t x = params.tile_width.TakeRemainder(y);
    return int2{static_cast<int>(x), static_cast<int>(y)};
  };
  int windows[kPixels];
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    const auto [x, y] = place_of(i);
    windows[i] = params.patch_start +
                 (y * params.rows.stride * params.patch_width.value() +
                  x * params.columns.stride) *
                     params.pixel_bytes;
  }
  AwaitPredecessorFirst();

#pragma unroll 1
  for (uint32_t tile = blockIdx.x; tile < params.tiles; tile += gridDim.x) {
    uint32_t image = tile;
    const int left =
        params.tiles_across.TakeRemainder(image) * params.tile_width.value();
    const int top = params.tiles_down.TakeRemainder(image) * params.tile_height;
    StagePatch(params, input + params.input.StartOf(image),
               top * params.rows.stride - params.rows.pad,
               left * params.columns.stride - params.columns.pad,
               shared + params.patch_start);
    FinishChunkCopies();
    __syncthreads();
#pragma unroll 1
    for (int slab = threadIdx.y; slab < params.slabs; slab += blockDim.y) {
      float values[kPixels * kChannels];
      MultiplySlab<kMode>(params, shared, slab, windows, values);
      const int channel =
          slab * Params::kSlabChannels + threadIdx.x % 4 * kChannels;
      const auto for_pixels = [&](const PlaneLayout& layout, auto function) {
#pragma unroll
        for (int i = 0; i < kPixels; ++i) {
          const int x = left + place_of(i).x;
          const int y = top + place_of(i).y;
          if (y < params.rows.output_extent &&
              x < params.columns.output_extent &&
              channel < params.output_channels) {
            function(
                values + i * kChannels,
                layout.StartOf(image) + layout.OffsetOf(y, x) + 2 * channel);
          }
        }
      };
      if (params.has_residual) {
        for_pixels(params.residual, [&](float* pixel, int64_t offset) {
          const Chunk more = Chunk::Load(residual + offset);
#pragma unroll
          for (int j = 0; j < kChannels; ++j) pixel[j] += more[j];
        });
      }
      ApplyActivation<true>(params.activation, values);
      for_pixels(params.output, [&](const float* pixel, int64_t offset) {
        float chunk[kChannels];
#pragma unroll
        for (int j = 0; j < kChannels; ++j) chunk[j] = pixel[j];
        CheckOverflow(chunk, params.overflow);
        Chunk::Store(output + offset, chunk);
      });
    }
    __syncthreads();
  }
}

}  // namespace

DirectKernel DirectKernelFor(DataType type) {
  return type == DataType::kFloat16 ? ConvolveDirectly<MmaMode::kFloat16>
                                    : ConvolveDirectly<MmaMode::kBFloat16>;
}

}  // namespace graphlease::kernels
