#include "src/kernels/elementwise/transpose.h"

#include <cstdint>
#include <optional>

#include "src/base/status_macros.h"
#include "src/kernels/elementwise/transpose_kernel.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

using enum TransposeParams::Operand;

constexpr int64_t kMinExtent = 16;

struct Matrices {
  // Adjacent in the destination, and in the source.
  Traversal::Axis rows;
  Traversal::Axis columns;
  Traversal batch;
};

std::optional<Matrices> MatricesOf(const View& from, const View& to) {
  Traversal all(to.dims);
  all.Set(kFrom, from);
  all.Set(kTo, to);
  all.SortBy(kTo);
  all.Merge();
  const int size = SizeOf(to.type);
  const Traversal::Axis rows = all.PopInnermost();
  const Traversal::Axis columns = all.PopWithStride(kFrom, size);
  if (rows.strides[kTo] != size || rows.strides[kFrom] == 0 ||
      rows.strides[kFrom] == size || rows.extent < kMinExtent ||
      columns.extent < kMinExtent)
    return std::nullopt;
  return Matrices{rows, columns, all};
}

}  // namespace

bool SuitsTiles(const View& from, const View& to) {
  return MatricesOf(from, to).has_value();
}

absl::Status LaunchTranspose(Frame& frame, const View& from, const View& to) {
  const auto [rows, columns, batch] = MatricesOf(from, to).value();
  TransposeParams params = {
      .rows = rows.extent,
      .columns = columns.extent,
      .pitches = {rows.strides[kFrom], columns.strides[kTo]}};
  batch.Fill(params.matrices);
  const int64_t tiles =
      DivideRoundingUp(rows.extent, TransposeParams::kTile) *
      DivideRoundingUp(columns.extent, TransposeParams::kTile);
  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      BlockShape(batch.count() * tiles, TransposeParams::kThreads));
  return frame.recorder().Launch("transpose",
                                 TransposeKernelFor(SizeOf(to.type)), shape,
                                 frame.Read(from), frame.Write(to), params);
}

}  // namespace graphlease::kernels
