// The filter is the first factor and the pixels are the second, whose registers
// one load then fills. A product does not care in which order it meets k, nor
// how its rows are numbered. So lane 4g + t takes quad t of each step, and ends
// with channels 4g to 4g + 3 of pixels 2t and 2t + 1 of each run.

#include "src/kernels/image/direct_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

using Params = DirectParams;
constexpr int kQuadBytes = Params::kQuadBytes;
constexpr int kRuns = 4;
constexpr int kRunPixels = 8;
// Of a thread.
constexpr int kPixels = 2 * kRuns;
using Values = float[4 * kPixels];

__device__ uint32_t FirstItem() {
  return threadIdx.y * Params::kTilePixels + threadIdx.x;
}
__device__ uint32_t ItemStep() { return blockDim.y * Params::kTilePixels; }

// Predicated by hand: after a branch, the compiler would wait for each load.
__device__ uint32_t LoadElementIf(bool wanted, const std::byte* address) {
  uint32_t bits = 0;
  asm volatile(
      "{ .reg .pred wanted;\n"
      "  setp.ne.u32 wanted, %2, 0;\n"
      "  @wanted ld.global.u16 %0, [%1]; }"
      : "+r"(bits)
      : "l"(address), "r"(uint32_t{wanted})
      : "memory");
  return bits;
}

__device__ uint2 QuadOf(const uint32_t (&elements)[4]) {
  return {LowHalves(elements[0], elements[1]),
          LowHalves(elements[2], elements[3])};
}

// As the lanes will load it. A warp takes one step of one slab at a time.
__device__ void StageFilter(const Params& params, const std::byte* filter,
                            std::byte* shared) {
  const int lane = threadIdx.x % kWarpSize;
  const int taps = params.rows.taps * params.columns.taps;
  const int row_bytes = 2 * taps * params.input_channels;
  const uint32_t items = params.slabs * params.steps;
  const auto for_items = [&](auto load_quads) {
#pragma unroll 2
    for (uint32_t item = FirstItem() / kWarpSize; item < items;
         item += ItemStep() / kWarpSize) {
      uint32_t slab = item;
      uint32_t tap = 4 * params.slab_steps.TakeRemainder(slab) + lane % 4;
      const int channel = 4 * params.pixel_quads.TakeRemainder(tap);
      const int n = slab * Params::kSlabChannels + lane / 4 * 4;
      uint2 quads[4];
      load_quads(filter + (n * row_bytes +
                           2 * (tap * params.input_channels + channel)),
                 n < params.output_channels && tap < taps
                     ? params.input_channels - channel
                     : 0,
                 quads);
      uint4* const to = &At<uint4>(shared + item * Params::kStepBytes) + lane;
      to[0] = {quads[0].x, quads[1].x, quads[0].y, quads[1].y};
      to[kWarpSize] = {quads[2].x, quads[3].x, quads[2].y, quads[3].y};
    }
  };
  if (params.filter_has_quads) {
    return for_items([&](const std::byte* first, int count, uint2(&quads)[4]) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint4 bits =
            LoadQuadBits(first + i * row_bytes, DataType::kFloat16, count > 0);
        quads[i] = {bits.x, bits.y};
      }
    });
  }
  for_items([&](const std::byte* first, int count, uint2(&quads)[4]) {
    uint32_t elements[4][4];
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      elements[i / 4][i % 4] =
          LoadElementIf(i % 4 < count, first + i / 4 * row_bytes + i % 4 * 2);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) quads[i] = QuadOf(elements[i]);
  });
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

// Of the output.
struct Tile {
  __device__ Tile(const Params& params, uint32_t index)
      : image(index),
        left(params.tiles_across.TakeRemainder(image) * params.tile_width),
        top(params.tiles_down.TakeRemainder(image) * params.tile_height) {}

  // Whether that one of the pixels under it lies inside the image, and where.
  __device__ bool Locate(const Params& params, uint32_t pixel,
                         int& offset) const {
    const int x = left * params.columns.stride - params.columns.pad +
                  params.patch_width.TakeRemainder(pixel);
    const int y = top * params.rows.stride - params.rows.pad + pixel;
    offset = static_cast<uint32_t>(y) * params.input.row +
             static_cast<uint32_t>(x) * params.input.column;
    return params.rows.Holds(y) & params.columns.Holds(x);
  }

  uint32_t image;
  int left;
  int top;
};

// Into the L2 cache, as shared memory has no room for a second patch.
__device__ void PrefetchPatch(const Params& params, const std::byte* input,
                              const Tile& tile) {
  // Pixels without chunks are small, and many share a sector.
  const int spacing = params.in_chunks ? 1 : 8;
  const int channel_step = params.in_chunks ? 32 : 1;
  input += params.input.StartOf(tile.image);
#pragma unroll 1
  for (uint32_t pixel = spacing * FirstItem(); pixel < params.patch_pixels;
       pixel += spacing * ItemStep()) {
    int offset;
    if (!tile.Locate(params, pixel, offset)) continue;
#pragma unroll 1
    for (int i = 0; i < params.input_channels; i += channel_step) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(
          input + (offset + i * params.input.channel)));
    }
  }
}

// The pixels under the tile, with zeros for the padding.
__device__ void StagePatch(const Params& params, const std::byte* input,
                           const Tile& tile, std::byte* patch) {
  const std::byte* image = input + params.input.StartOf(tile.image);
  if (params.in_chunks) {
    const uint32_t chunks = params.patch_pixels * params.pixel_chunks.value();
#pragma unroll 2
    for (uint32_t item = FirstItem(); item < chunks; item += ItemStep()) {
      uint32_t pixel = item;
      const int byte = kChunkBytes * params.pixel_chunks.TakeRemainder(pixel);
      int offset;
      const bool inside = tile.Locate(params, pixel, offset);
      StartChunkCopy(patch + pixel * params.pixel_bytes + byte,
                     image + offset + byte, inside);
    }
    return;
  }
  constexpr int kInFlight = 5;
  const int64_t stride = params.input.channel;
#pragma unroll 1
  for (int count = params.input_channels; count > 0;
       count -= 4, image += 4 * stride, patch += kQuadBytes) {
#pragma unroll 1
    for (uint32_t first = FirstItem(); first < params.patch_pixels;
         first += kInFlight * ItemStep()) {
      // A pixel past the last repeats it.
      const auto pixel_of = [&](int i) {
        return min(first + i * ItemStep(), params.patch_pixels - 1);
      };
      uint32_t elements[kInFlight][4];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        int offset;
        const bool inside = tile.Locate(params, pixel_of(i), offset);
        const std::byte* address = image + offset;
#pragma unroll
        for (int j = 0; j < 4; ++j, address += stride)
          elements[i][j] = LoadElementIf(inside & (j < count), address);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        At<uint2>(patch + pixel_of(i) * params.pixel_bytes) =
            QuadOf(elements[i]);
    }
  }
}

// Where a warp's runs lie in the tile.
struct Runs {
  __device__ explicit Runs(const Params& params) {
    const int warp = threadIdx.x / kWarpSize;
    const bool is_row = params.tile_height == 1;
    const int width = is_row ? kRuns * kRunPixels : kRunPixels;
    x = warp * width % params.tile_width;
    y = warp * width / params.tile_width * kRuns;
    x_step = is_row ? kRunPixels : 0;
    y_step = is_row ? 0 : 1;
  }

  int x;
  int y;
  int x_step;
  int y_step;
};

// The lane loads the windows that start at `window`, `window_step` apart.
template <MmaMode kMode>
__device__ void MultiplySlab(const Params& params, const std::byte* shared,
                             int slab, int window, int window_step,
                             Values& values) {
  const int lane = threadIdx.x % kWarpSize;
  const Quad bias = (&At<Quad>(
      shared +
      params.bias_copy_start))[slab * Params::kSlabChannels / 4 + lane / 4];
  float sums[kRuns][2][4];
#pragma unroll
  for (int i = 0; i < 8 * kRuns; ++i)
    sums[i / 8][i / 4 % 2][i % 4] = bias[i / 2 % 4];
  const int* const offsets = &At<int>(shared + params.offsets_start) + lane % 4;
  const uint4* const filter =
      &At<uint4>(shared + slab * params.steps * Params::kStepBytes) + lane;
  const auto multiply = [&](int step, bool may_lack_quads) {
    const int offset = offsets[4 * step];
    const uint4 halves[] = {filter[2 * step * kWarpSize],
                            filter[(2 * step + 1) * kWarpSize]};
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      uint2 quad = {};
      if (!may_lack_quads || offset >= 0)
        quad = At<uint2>(shared + (window + offset + run * window_step));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const uint4 a = halves[half];
        Multiply<kMode>({a.x, a.y, a.z, a.w}, quad.x, quad.y, sums[run][half]);
      }
    }
  };
#pragma unroll 2
  for (int step = 0; step + 1 < params.steps; ++step) multiply(step, false);
  multiply(params.steps - 1, true);
#pragma unroll
  for (int i = 0; i < 4 * kPixels; ++i)
    values[i] = sums[i / 8][i / 2 % 2][i % 2 * 2 + i / 4 % 2];
}

// The thread's pixels of one tile of the output.
template <DataType kType>
class Epilogue {
 public:
  __device__ Epilogue(const Params& params, const Runs& runs, const Tile& tile)
      : params_(params),
        runs_(runs),
        image_(tile.image),
        y_(tile.top + runs.y),
        x_(tile.left + runs.x + threadIdx.x % 4 * 2) {
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      const bool exists =
          (y_ + i / 2 * runs.y_step < params.rows.output_extent) &
          (x_ + i / 2 * runs.x_step + i % 2 < params.columns.output_extent);
      existing_ |= uint32_t{exists} << i;
    }
  }

  __device__ void Finish(int slab, Values& values, const std::byte* residual,
                         std::byte* output) const {
    const int channel =
        slab * Params::kSlabChannels + threadIdx.x % kWarpSize / 4 * 4;
    const uint32_t existing = channel < params_.output_channels ? existing_ : 0;
    if (params_.has_residual) {
      uint4 bits[kPixels];
      ForPixels(params_.residual, residual + 2 * channel,
                [&](int i, const std::byte* address) {
                  bits[i] = LoadQuadBits(address, kType, existing >> i & 1);
                });
#pragma unroll
      for (int i = 0; i < 4 * kPixels; ++i)
        values[i] += QuadFromBits(bits[i / 4], kType)[i % 4];
    }
    ApplyActivation<true>(params_.activation, values);
    if (params_.overflow != nullptr) {
#pragma unroll
      for (int i = 0; i < 4 * kPixels; ++i)
        values[i] = existing >> i / 4 & 1 ? values[i] : 0;
      CheckOverflow(values, params_.overflow);
    }
    ForPixels(
        params_.output, output + 2 * channel, [&](int i, std::byte* address) {
          const float* const x = values + 4 * i;
          asm volatile(
              "{ .reg .pred wanted;\n"
              "  setp.ne.u32 wanted, %3, 0;\n"
              "  @wanted st.global.v2.u32 [%0], {%1, %2}; }" ::"l"(address),
              "r"(PackPair(x[0], x[1], kType)),
              "r"(PackPair(x[2], x[3], kType)), "r"(existing & 1 << i)
              : "memory");
        });
  }

 private:
  template <typename Byte, typename Function>
  __device__ void ForPixels(const PlaneLayout& layout, Byte* buffer,
                            Function function) const {
    buffer += layout.StartOf(image_) + int64_t{y_} * layout.row +
              int64_t{x_} * layout.column;
    const int64_t step = int64_t{runs_.y_step} * layout.row +
                         int64_t{runs_.x_step} * layout.column;
#pragma unroll
    for (int run = 0; run < kRuns; ++run, buffer += step) {
      function(2 * run, buffer);
      function(2 * run + 1, buffer + layout.column);
    }
  }

  const Params& params_;
  const Runs& runs_;
  const uint32_t image_;
  const int y_;
  const int x_;
  // A bit for each pixel that lies inside the image.
  uint32_t existing_ = 0;
};

template <MmaMode kMode>
__global__ void __launch_bounds__(Params::kMaxSlabsAtOnce* Params::kTilePixels,
                                  Params::kMinBlocksPerMultiprocessor)
    ConvolveDirectly(const std::byte* input, const std::byte* filter,
                     const std::byte* bias, const std::byte* residual,
                     std::byte* output, const __grid_constant__ Params params) {
  constexpr DataType kType = ElementTypeOf(kMode);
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
  const Runs runs(params);
  const auto window_at = [&](int y, int x) -> int {
    return (y * params.rows.stride * params.patch_width.value() +
            x * params.columns.stride) *
           params.pixel_bytes;
  };
  const int window = params.patch_start +
                     window_at(runs.y, runs.x + threadIdx.x % kWarpSize / 4);
  AwaitPredecessorFirst();

#pragma unroll 1
  for (uint32_t index = blockIdx.x; index < params.tiles; index += gridDim.x) {
    const Tile tile(params, index);
    StagePatch(params, input, tile, shared + params.patch_start);
    if (params.prefetches && index + gridDim.x < params.tiles)
      PrefetchPatch(params, input, Tile(params, index + gridDim.x));
    const Epilogue<kType> epilogue(params, runs, tile);
    FinishChunkCopies();
    __syncthreads();
#pragma unroll 1
    for (int slab = threadIdx.y; slab < params.slabs; slab += blockDim.y) {
      Values values;
      MultiplySlab<kMode>(params, shared, slab, window,
                          window_at(runs.y_step, runs.x_step), values);
      epilogue.Finish(slab, values, residual, output);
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
