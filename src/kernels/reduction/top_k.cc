#include "src/kernels/reduction/top_k.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/reduction/rows.h"
#include "src/kernels/reduction/top_k_kernel.h"

namespace graphlease::kernels {
namespace {

// Up to here, comparing every pair beats a block's passes over the row.
constexpr int64_t kShortRow = 64;
constexpr int64_t kElementsPerThread = 4;

}  // namespace

absl::Status Launch(Recorder& recorder, const TopK& top) {
  const Checker checker(recorder, "TopK");
  const Layout& input = top.input.layout;
  const Layout& output = top.positions.layout;
  GL_RETURN_IF_ERROR(checker.Check("input", top.input, {.min_rank = 1}));
  Dims dims = input.dims;
  const int64_t length = dims.back();
  const int64_t k = dims.back() = output.dims.empty() ? 0 : output.dims.back();
  GL_RETURN_IF_ERROR(checker.Check("positions", top.positions,
                                   {.type = DataType::kInt64, .dims = dims}));
  if (k > length || length > std::numeric_limits<uint32_t>::max())
    return checker.Refuse(
        absl::StrCat("cannot pick ", k, " from a row of ", length));
  if (k > 1 && output.strides.back() != 1)
    return checker.Refuse("`positions` needs a last stride of one");
  if (ElementCount(dims) == 0) return absl::OkStatus();

  const Traversal rows = RowsOf(input, output);
  TopKParams params = {.type = input.type,
                       .largest = top.largest,
                       .row_count = rows.count(),
                       .length = length,
                       .stride = ByteStride(input, -1),
                       .k = k};
  rows.Fill(params.rows);
  const auto launch = [&](TopKKernel kernel,
                          const absl::StatusOr<LaunchShape>& shape) {
    return shape.ok()
               ? recorder.Launch("top_k", kernel, *shape, top.input.buffer,
                                 top.positions.buffer, params)
               : shape.status();
  };
  if (k == 1)
    return launch(
        FindBestKernel(),
        RowShape(params.row_count, ThreadsPerRow(input, kElementsPerThread)));
  if (length <= kShortRow)
    return launch(CountRanksKernel(), FlatShape(params.row_count * length));
  const int64_t warps =
      DivideRoundingUp(length, kElementsPerThread * kWarpSize);
  return launch(
      SelectAndSortKernel(),
      BlockShape(params.row_count,
                 std::min<int64_t>(warps * kWarpSize, kMaxBlockThreads)));
}

}  // namespace graphlease::kernels
