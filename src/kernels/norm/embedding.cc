#include "src/kernels/norm/embedding.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/norm/embedding_kernel.h"
#include "src/kernels/norm/shares.h"

namespace graphlease::kernels {
namespace {

using Params = EmbeddingNormParams;

// Whether they are all aligned, and their rows form sequences of tokens.
bool DescribeAddends(const Target& target, const Norm& norm, Params& params) {
  Traversal walk(Leading(norm.out.dims, norm.out.rank() - 1));
  params.addend_count = static_cast<int>(norm.addends.size());
  for (int i = 0; i < params.addend_count; ++i) {
    const auto& [values, indices] = norm.addends[i];
    if (values.type != norm.out.type ||
        !HasAlignedRows(target, values, kChunkBytes))
      return false;
    walk.Set(i, indices.has_value() ? *indices : values);
    params.addends[i].start =
        ByteOffset(indices.has_value() ? *indices : values);
    if (!indices.has_value()) continue;
    params.addends[i].table = {true, indices->type, ByteOffset(values),
                               values.dims[0], ByteStride(values, 0)};
  }
  walk.Merge();
  const Traversal::Axis tokens = walk.PopInnermost();
  const Traversal::Axis sequences = walk.PopInnermost();
  params.tokens = Divisor(tokens.extent);
  for (int i = 0; i < params.addend_count; ++i) {
    params.addends[i].sequence_stride = sequences.strides[i];
    params.addends[i].token_stride = tokens.strides[i];
  }
  return walk.count() == 1;
}

absl::Status LaunchEmbeddings(Frame& frame, const Norm& norm, Params params) {
  const ResidualNormParams& rows = params.rows;
  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      RowShape(rows.row_count,
               DivideRoundingUp(rows.row_chunks, Params::kThreadChunks)));
  std::array<In<std::byte>, kMaxNormAddends> values;
  std::array<In<std::byte>, kMaxNormAddends> indices;
  for (int i = 0; i < params.addend_count; ++i) {
    values[i] = frame.Read(norm.addends[i].values);
    indices[i] = frame.Read(norm.addends[i].indices);
    if (params.addends[i].table.present)
      params.index_error = frame.index_error();
  }
  return frame.recorder().Launch(
      "norm", EmbeddingNormKernelFor(norm.out.type), shape, values[0],
      values[1], values[2], values[3], indices[0], indices[1], indices[2],
      indices[3], frame.Read(norm.scale), frame.Read(norm.shift),
      frame.Write(norm.sum), frame.Write(norm.out), params);
}

}  // namespace

Offer OfferEmbeddingNorm(const Target& target, const Norm& norm) {
  constexpr int kChunk = ResidualNormParams::kChunkElements;
  constexpr int kMaxWidth =
      kChunk * Params::kThreadChunks * ResidualNormParams::kMaxThreads;
  const DataType type = norm.out.type;
  const int64_t width = norm.out.dims.back();
  const auto is_narrowed = [&](const View* view) {
    return view != nullptr && target.FactsOf(*view).is_narrowed;
  };
  if (SizeOf(type) != 2 || width % kChunk != 0 || width > kMaxWidth ||
      !std::in_range<int32_t>(norm.out.count() / width) ||
      is_narrowed(&norm.out) || is_narrowed(PointerTo(norm.sum)))
    return Decline();
  Params params = {.rows = RowParamsOf(norm)};
  ResidualNormParams& rows = params.rows;
  if (!DescribeAddends(target, norm, params) ||
      !Describe(target, PointerTo(norm.scale), type, rows.scale) ||
      !Describe(target, PointerTo(norm.shift), type, rows.shift) ||
      !Describe(target, PointerTo(norm.sum), type, rows.sum) ||
      !Describe(target, &norm.out, type, rows.output))
    return Decline();
  return {[&norm, params](Frame& frame) {
    return LaunchEmbeddings(frame, norm, params);
  }};
}

}  // namespace graphlease::kernels
