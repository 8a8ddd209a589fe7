#include "src/kernels/norm/shares.h"

#include <bit>
#include <cstdint>

#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {

using Params = ResidualNormParams;

Params RowParamsOf(const Norm& norm) {
  const int64_t width = norm.out.dims.back();
  return {.row_count = norm.out.count() / width,
          .row_chunks = static_cast<int>(width / Params::kChunkElements),
          .inverse_width = 1.0F / static_cast<float>(width),
          .epsilon = norm.epsilon,
          .subtract_mean = norm.subtract_mean};
}

bool Describe(const Target& target, const View* tensor, DataType type,
              Params::Rows& rows) {
  if (tensor == nullptr) return true;
  const View& view = *tensor;
  Traversal walk(Dims(view.dims.begin(), view.dims.end() - 1));
  walk.Set(0, view);
  walk.Merge();
  rows = {true, ByteOffset(view), walk.PopInnermost().strides[0]};
  return view.type == type && walk.count() == 1 &&
         HasAlignedRows(target, view, kChunkBytes);
}

bool HasManyRows(const Params& params, const Card& device) {
  constexpr int64_t kChunksPerMultiprocessor = 1536;
  return params.row_chunks >= 3 &&
         params.row_count * params.row_chunks >
             kChunksPerMultiprocessor * device.multiprocessors;
}

int ThreadChunks(const Params& params, bool many_rows) {
  const auto chunks_with = [&](int threads) {
    return static_cast<int>(DivideRoundingUp(params.row_chunks, threads));
  };
  if (many_rows) {
    // With the idle ones, as RowShape() rounds the threads up.
    const auto places = [&](int chunks) {
      const auto threads = static_cast<unsigned>(chunks_with(chunks));
      return chunks * (threads > kWarpSize
                           ? DivideRoundingUp(threads, kWarpSize) * kWarpSize
                           : std::bit_ceil(threads));
    };
    return chunks_with(Params::kMaxThreads) <= 3 && places(3) < places(4) ? 3
                                                                          : 4;
  }
  // A warp for each row needs no barrier. Past that, more threads are quicker.
  return chunks_with(kWarpSize) <= Params::kMaxThreadChunks
             ? chunks_with(kWarpSize)
             : chunks_with(Params::kMaxThreads);
}

}  // namespace graphlease::kernels
