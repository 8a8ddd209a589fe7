#include "src/kernels/reduction/reduce.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "src/base/status_macros.h"
#include "src/core/recorder/library_support.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

constexpr int64_t kBlockThreads = 256;
constexpr int64_t kElementsPerThread = 4;
// Below this many for each thread, a second kernel costs more than it saves.
constexpr int64_t kMinElementsPerThreadToSplit = 64;
constexpr int64_t kBlocksPerMultiprocessor = 8;

int64_t PowerOfTwoFor(int64_t count, int64_t limit) {
  return std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, 1, limit));
}

// How one kernel divides the input.
struct Division {
  bool rows_along_x = false;
  int64_t threads_per_row = 1;
  int64_t rows_per_block = 1;
  int64_t blocks = 1;
};

// Adjacent threads read whichever lie closer: elements of a row, or rows.
Division Divide(const Layout& input) {
  const int64_t threads_wanted =
      DivideRoundingUp(input.dims.back(), kElementsPerThread);
  Traversal rows(Leading(input.dims, input.dims.size() - 1));
  rows.Set(0, input);
  rows.Merge();
  const int64_t row_count = rows.count();
  const Traversal::Axis next_row = rows.PopInnermost();

  Division division;
  division.rows_along_x =
      next_row.extent > 1 &&
      std::abs(next_row.strides[0]) < std::abs(ByteStride(input, -1));
  const int64_t min_rows =
      division.rows_along_x ? PowerOfTwoFor(row_count, kWarpSize) : 1;
  division.threads_per_row = PowerOfTwoFor(
      threads_wanted,
      division.rows_along_x ? kMaxBlockThreads / min_rows : kBlockThreads);
  division.rows_per_block =
      std::max(min_rows, kBlockThreads / division.threads_per_row);
  division.blocks = DivideRoundingUp(row_count, division.rows_per_block);
  return division;
}

// With several parts, the output has one more dimension, which counts them.
absl::Status LaunchPass(Recorder& recorder, const Reduce& reduce, int64_t parts,
                        int64_t divisor) {
  const Layout& input = reduce.input.layout;
  const Layout& output = reduce.output.layout;
  Traversal rows(Leading(input.dims, input.dims.size() - 1));
  rows.Set(ReduceParams::kInput, input);
  rows.Set(ReduceParams::kOutput, output);
  rows.Merge();

  const Division division = Divide(input);
  ReduceParams params = {
      .reduction = reduce.reduction,
      .output_type = output.type,
      .rows_along_x = division.rows_along_x,
      .row_count = rows.count(),
      .length = input.dims.back(),
      .stride = ByteStride(input, -1),
      .part_length = DivideRoundingUp(input.dims.back(), parts),
      .output_part_stride = parts > 1 ? ByteStride(output, -1) : 0,
      .divisor = divisor};
  rows.Fill(params.rows);
  const dim3 block =
      division.rows_along_x
          ? dim3(division.rows_per_block, division.threads_per_row)
          : dim3(division.threads_per_row, division.rows_per_block);
  GL_ASSIGN_OR_RETURN(LaunchShape shape, BlockShape(division.blocks, block));
  shape.grid.y = parts;
  return recorder.Launch("reduce", ReduceKernelFor(input.type), shape,
                         reduce.input.buffer, reduce.output.buffer, params);
}

}  // namespace

absl::Status Launch(Recorder& recorder, const Reduce& reduce) {
  const Checker checker(recorder, "Reduce");
  const Layout& input = reduce.input.layout;
  GL_RETURN_IF_ERROR(checker.Check("input", reduce.input, {.min_rank = 1}));
  Dims dims = Leading(input.dims, input.dims.size() - 1);
  GL_RETURN_IF_ERROR(checker.Check("output", reduce.output,
                                   {.type = input.type, .dims = dims}));
  if (ElementCount(dims) == 0) return absl::OkStatus();

  // A few long rows would leave most of the device idle, so they are reduced in
  // parts first.
  const int64_t length = input.dims.back();
  const Division division = Divide(input);
  const int64_t parts = std::min(
      length / (division.threads_per_row * kMinElementsPerThreadToSplit),
      kBlocksPerMultiprocessor * internal::DeviceOf(recorder).multiprocessors /
          division.blocks);
  if (parts <= 1) return LaunchPass(recorder, reduce, 1, length);

  dims.push_back(parts);
  const Layout layout = DenseLayout(AccumulatorOf(input.type), dims);
  const size_t bytes = ElementCount(dims) * SizeOf(layout.type);
  GL_ASSIGN_OR_RETURN(std::byte* const scratch,
                      recorder.Scratch<std::byte>(bytes));
  const Out<std::byte> partials(scratch, bytes);
  GL_RETURN_IF_ERROR(
      LaunchPass(recorder, {reduce.reduction, reduce.input, {partials, layout}},
                 parts, 1));
  return LaunchPass(recorder,
                    {reduce.reduction, {partials, layout}, reduce.output}, 1,
                    length);
}

}  // namespace graphlease::kernels
