#include "src/kernels/reduction/reduce.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>

#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/reduction/reduce_kernel.h"
#include "src/kernels/reduction/rows.h"

namespace graphlease::kernels {
namespace {

constexpr int64_t kBlockThreads = 256;
constexpr int64_t kElementsPerThread = 4;
// Below this many for each thread, a second kernel costs more than it saves.
constexpr int64_t kMinElementsPerThreadToSplit = 64;
constexpr int64_t kMinChunksPerThreadToSplit = 8;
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
// `input` is `whole`, or its chunks.
Division Divide(const Target& target, const View& whole, const View& input) {
  // Many rows of single elements leave a thread more of each.
  const bool is_crowded =
      input.count() == whole.count() && FillsDevice(target, whole) &&
      input.dims.back() >= 4 * kElementsPerThread * kWarpSize;
  const int64_t threads_wanted = DivideRoundingUp(
      input.dims.back(), kElementsPerThread * (is_crowded ? 4 : 1));
  Traversal rows(Leading(input.dims, input.dims.size() - 1));
  rows.Set(0, input);
  rows.Merge();
  const int64_t row_count = rows.count();
  const Traversal::Axis next_row = rows.PopInnermost();

  Division division;
  division.rows_along_x =
      next_row.extent > 1 &&
      std::abs(next_row.strides[0]) < std::abs(ByteStride(input, -1));
  // A small input is done sooner on more multiprocessors.
  const int64_t side_by_side = FillsDevice(target, whole) ? kWarpSize : 8;
  const int64_t min_rows =
      division.rows_along_x ? PowerOfTwoFor(row_count, side_by_side) : 1;
  division.threads_per_row = PowerOfTwoFor(
      threads_wanted,
      division.rows_along_x ? kMaxBlockThreads / min_rows : kBlockThreads);
  division.rows_per_block =
      std::max(min_rows, kBlockThreads / division.threads_per_row);
  division.blocks = DivideRoundingUp(row_count, division.rows_per_block);
  return division;
}

// A large input of floats or bools with each aligned chunk as one element.
struct Chunks {
  View input;
  // Along which a chunk's elements lie.
  int axis;
};

std::optional<Chunks> InChunks(const Target& target, const View& input) {
  const bool has_bools = input.type == DataType::kBool;
  if ((!IsKernelFloat(input.type) && !has_bools) || !FillsDevice(target, input))
    return std::nullopt;
  const int lanes = kChunkBytes / SizeOf(input.type);
  const int last = input.rank() - 1;
  // A chunk of bools lies within one row.
  for (int axis = last; axis >= (has_bools ? last : 0); --axis) {
    View swapped = input;
    std::swap(swapped.dims[axis], swapped.dims[last]);
    std::swap(swapped.strides[axis], swapped.strides[last]);
    if (!HasWholeChunks(target, swapped)) continue;
    Chunks chunks = {input, axis};
    chunks.input.dims[axis] /= lanes;
    chunks.input.strides[axis] = lanes;
    return chunks;
  }
  return std::nullopt;
}

// With several parts, the output has one more dimension, which counts them.
absl::Status LaunchPass(Frame& frame, const Reduce& reduce, int64_t parts,
                        int64_t divisor) {
  const std::optional<Chunks> chunks = InChunks(frame, reduce.in);
  const View& input = chunks.has_value() ? chunks->input : reduce.in;
  const bool crosses = chunks.has_value() && chunks->axis + 1 < input.rank();
  const int results = crosses ? kChunkBytes / SizeOf(input.type) : 1;
  View output = reduce.out;
  if (crosses) output.strides[chunks->axis] *= results;
  Traversal rows(Leading(input.dims, input.dims.size() - 1));
  rows.Set(ReduceParams::kInput, input);
  rows.Set(ReduceParams::kOutput, output);
  rows.Merge();

  const Division division = Divide(frame, reduce.in, input);
  ReduceParams params = {
      .reduction = reduce.reduction,
      .output_type = output.type,
      .rows_along_x = division.rows_along_x,
      .row_count = rows.count(),
      .length = input.dims.back(),
      .stride = ByteStride(input, -1),
      .part_length = DivideRoundingUp(input.dims.back(), parts),
      .output_part_stride = parts > 1 ? ByteStride(output, -1) : 0,
      .divisor = divisor,
      .chunks_cross_rows = crosses,
      .output_lane_stride = crosses ? ByteStride(reduce.out, chunks->axis) : 0};
  rows.Fill(params.rows);
  const dim3 block =
      division.rows_along_x
          ? dim3(division.rows_per_block, division.threads_per_row)
          : dim3(division.threads_per_row, division.rows_per_block);
  GL_ASSIGN_OR_RETURN(LaunchShape shape, BlockShape(division.blocks, block));
  shape.grid.y = parts;
  if (chunks.has_value())
    shape.shared_bytes = sizeof(float) * results * block.x * block.y;
  return frame.recorder().Launch(
      "reduce",
      chunks.has_value() ? ChunkReduceKernelFor(input.type)
                         : ReduceKernelFor(input.type),
      shape, frame.Read(reduce.in), frame.Write(reduce.out), params);
}

// A few long rows would leave most of the device idle, so they are reduced in
// parts first.
Offer OfferTwoPasses(const Target& target, const Reduce& reduce) {
  const std::optional<Chunks> chunks = InChunks(target, reduce.in);
  const View& input = chunks.has_value() ? chunks->input : reduce.in;
  const Division division = Divide(target, reduce.in, input);
  int64_t least = kMinElementsPerThreadToSplit;
  if (FillsDevice(target, reduce.in))
    least = chunks.has_value() ? kMinChunksPerThreadToSplit : least / 4;
  const int64_t parts =
      std::min(input.dims.back() / (division.threads_per_row * least),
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
  const bool counts =
      input.type == DataType::kBool && !IsFloat(reduce.out.type);
  return checker.CheckOutput("output", reduce.out,
                             {.type = counts ? reduce.out.type : input.type,
                              .dims = Leading(input.dims, input.rank() - 1)});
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
