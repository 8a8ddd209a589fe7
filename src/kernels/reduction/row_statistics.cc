#include "src/kernels/reduction/row_statistics.h"

#include <algorithm>

#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/reduction/rows.h"

namespace graphlease::kernels {

absl::StatusOr<RowStatistics> LaunchRowStatistics(Frame& frame,
                                                  const View& input,
                                                  Statistic statistic,
                                                  float epsilon) {
  constexpr int kThreads = RowStatisticsParams::kThreads;
  Dims dims = Leading(input.dims, input.rank() - 1);
  Traversal rows(dims);
  rows.Set(0, input);
  rows.Merge();
  const Parts parts = PartsOfRows(frame, input);
  RowStatisticsParams params = {.statistic = statistic,

                                .epsilon = epsilon,
                                .length = input.dims.back(),
                                .stride = ByteStride(input, -1),
                                .parts = parts.count,
                                .span = parts.span};
  rows.Fill(params.rows);

  dims.push_back(2);
  GL_ASSIGN_OR_RETURN(const View results,
                      frame.Scratch(DataType::kFloat32, dims));
  View summaries = results;
  if (parts.count > 1) {
    GL_ASSIGN_OR_RETURN(summaries,
                        frame.Scratch(DataType::kFloat32,
                                      {rows.count(), parts.count,
                                       RowStatisticsParams::kSummaryFloats}));
  }
  const auto [summarize, merge] = RowStatisticsKernelsFor(
      statistic, input.type, HasWholeChunks(frame, input));
  GL_ASSIGN_OR_RETURN(LaunchShape shape, BlockShape(rows.count(), kThreads));
  shape.grid.y = parts.count;
  GL_RETURN_IF_ERROR(frame.recorder().Launch("row_statistics", summarize, shape,
                                             frame.Read(input),
                                             frame.Write(summaries), params));
  if (parts.count > 1) {
    shape.grid.y = 1;
    shape.block.x = std::min<int64_t>(
        DivideRoundingUp(parts.count, kWarpSize) * kWarpSize, kThreads);
    GL_RETURN_IF_ERROR(frame.recorder().Launch("merge_statistics", merge, shape,
                                               frame.Read(summaries),
                                               frame.Write(results), params));
  }

  View offset = results;
  offset.dims = input.dims;
  offset.strides.back() = 0;
  View factor = offset;
  factor.offset = 1;
  return RowStatistics{offset, factor};
}

}  // namespace graphlease::kernels
