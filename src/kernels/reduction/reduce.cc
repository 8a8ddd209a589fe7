#include "src/kernels/reduction/reduce.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/reduction/reduce_kernel.h"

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
Division Divide(const View& input) {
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
absl::Status LaunchPass(Frame& frame, const Reduce& reduce, int64_t parts,
                        int64_t divisor) {
  const View& input = reduce.in;
  const View& output = reduce.out;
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
  return frame.recorder().Launch("reduce", ReduceKernelFor(input.type), shape,
                                 frame.Read(reduce.in), frame.Write(reduce.out),
                                 params);
}

// A few long rows would leave most of the device idle, so they are reduced in
// parts first.
Offer OfferTwoPasses(const Target& target, const Reduce& reduce) {
  const int64_t length = reduce.in.dims.back();
  const Division division = Divide(reduce.in);
  const int64_t parts = std::min(
      length / (division.threads_per_row * kMinElementsPerThreadToSplit),
      kBlocksPerMultiprocessor * target.device().multiprocessors /
          division.blocks);
  if (parts <= 1) return Decline("the rows are short or many");
  return {[&reduce, parts](Frame& frame) -> absl::Status {
    Dims dims = reduce.out.dims;
    dims.push_back(parts);
    GL_ASSIGN_OR_RETURN(const View partials,
                        frame.Scratch(AccumulatorOf(reduce.in.type), dims));
    GL_RETURN_IF_ERROR(
        LaunchPass(frame, {reduce.reduction, reduce.in, partials}, parts, 1));
    return LaunchPass(frame, {reduce.reduction, partials, reduce.out}, 1,
                      reduce.in.dims.back());
  }};
}

absl::Status LaunchOnePass(Frame& frame, const Reduce& reduce) {
  return LaunchPass(frame, reduce, 1, reduce.in.dims.back());
}

absl::Status Check(const Target& target, const Reduce& reduce) {
  const Checker checker(target, "Reduce");
  const View& input = reduce.in;
  GL_RETURN_IF_ERROR(checker.Check("input", input, {.min_rank = 1}));
  return checker.CheckOutput(
      "output", reduce.out,
      {.type = input.type, .dims = Leading(input.dims, input.rank() - 1)});
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const Reduce& reduce) {
  static constexpr Candidate<Reduce> kCandidates[] = {
      {"two-pass reduction", OfferTwoPasses},
      {"row reduction", Always<LaunchOnePass>}};
  GL_RETURN_IF_ERROR(Check(target, reduce));
  return FirstThatApplies(kCandidates, target, reduce);
}

}  // namespace graphlease::kernels
