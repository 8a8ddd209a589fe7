#include "src/kernels/reduction/top_k.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/reduction/rows.h"
#include "src/kernels/reduction/top_k_kernel.h"

namespace graphlease::kernels {
namespace {

// Up to here, comparing every pair beats a block's sort.
constexpr int64_t kShortRow = 64;
constexpr int64_t kElementsPerThread = 4;

absl::Status Check(const Target& target, const TopK& top) {
  const Checker checker(target, "TopK");
  const View& input = top.in;
  const View& output = top.out;
  GL_RETURN_IF_ERROR(checker.Check("input", top.in, {.min_rank = 1}));
  Dims dims = input.dims;
  const int64_t length = dims.back();
  const int64_t k = dims.back() = output.dims.empty() ? 0 : output.dims.back();
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "positions", top.out, {.type = DataType::kInt64, .dims = dims}));
  if (k > length || length > std::numeric_limits<uint32_t>::max())
    return checker.Refuse(
        absl::StrCat("cannot pick ", k, " from a row of ", length));
  if (k > 1 && output.strides.back() != 1)
    return checker.Refuse("`positions` needs a last stride of one");
  return absl::OkStatus();
}

int64_t RowCount(const TopK& top) {
  return top.out.count() / top.out.dims.back();
}

TopKParams ParamsOf(const TopK& top, const Parts& parts) {
  const Traversal rows = RowsOf(top.in, top.out);
  TopKParams params = {.type = top.in.type,
                       .largest = top.largest,
                       .is_last = parts.count == 1,
                       .row_count = rows.count(),
                       .length = top.in.dims.back(),
                       .stride = ByteStride(top.in, -1),
                       .k = top.out.dims.back(),
                       .parts = parts.count,
                       .span = parts.span};
  rows.Fill(params.rows);
  return params;
}

absl::StatusOr<View> TicketScratch(Frame& frame, const TopK& top,
                                   int64_t tickets_of_row) {
  return frame.Scratch(DataType::kUInt8, {RowCount(top), tickets_of_row,
                                          TicketBytes(top.in.type)});
}

absl::Status LaunchPass(Frame& frame, TopKKernel kernel,
                        const LaunchShape& shape, const View& from,
                        const View& to, const TopKParams& params) {
  return frame.recorder().Launch("top_k", kernel, shape, frame.Read(from),
                                 frame.Write(to), params);
}

absl::Status LaunchBest(Frame& frame, const TopK& top) {
  // With rows enough, fewer threads spend less time comparing their bests.
  const bool has_many_rows =
      RowCount(top) >= kWarpSize * int64_t{frame.device().multiprocessors} / 2;
  const int64_t share = kElementsPerThread * (has_many_rows ? 8 : 1);
  GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                      RowShape(RowCount(top), ThreadsPerRow(top.in, share)));
  return LaunchPass(frame, TopKKernelsFor(top.in.type).find_best, shape, top.in,
                    top.out, ParamsOf(top, {1, top.in.dims.back()}));
}

absl::Status LaunchBestOfParts(Frame& frame, const TopK& top) {
  constexpr int kThreads = 256;
  const TopKKernels kernels = TopKKernelsFor(top.in.type);
  TopKParams params = ParamsOf(top, PartsOfRows(frame, top.in));
  GL_ASSIGN_OR_RETURN(const View runs, TicketScratch(frame, top, params.parts));
  GL_ASSIGN_OR_RETURN(LaunchShape shape, RowShape(params.row_count, kThreads));
  shape.grid.y = params.parts;
  GL_RETURN_IF_ERROR(
      LaunchPass(frame, kernels.find_best, shape, top.in, runs, params));
  params.is_last = true;
  shape.grid.y = 1;
  return LaunchPass(frame, kernels.find_best_run, shape, runs, top.out, params);
}

absl::Status LaunchRanks(Frame& frame, const TopK& top) {
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(top.in.count()));
  return LaunchPass(frame, TopKKernelsFor(top.in.type).count_ranks, shape,
                    top.in, top.out, ParamsOf(top, {1, top.in.dims.back()}));
}

// Sorts each part, and merges the runs until one is left. Every run is cut to
// k.
absl::Status LaunchMergeSort(Frame& frame, const TopK& top) {
  const TopKKernels kernels = TopKKernelsFor(top.in.type);
  const int64_t length = top.in.dims.back();
  const int64_t threads = std::clamp<int64_t>(
      std::bit_ceil<uint64_t>(DivideRoundingUp(length, kSortedPerThread)),
      kWarpSize, kMaxSortingThreads);
  const int64_t span = threads * kSortedPerThread;
  TopKParams params = ParamsOf(top, {DivideRoundingUp(length, span), span});
  const auto tickets_of_row = [&](int64_t of_span) {
    return DivideRoundingUp(length, of_span) * std::min(params.k, of_span);
  };
  // Merging more runs at once saves passes, which matters while they are short.
  const auto merged_runs = [&](int64_t of_span) {
    constexpr int64_t kManyPerMultiprocessor = 4096;
    return params.row_count * tickets_of_row(of_span) >=
                   kManyPerMultiprocessor * frame.device().multiprocessors
               ? 2
               : kMergedRuns;
  };
  // The passes take turns with two buffers.
  std::array<int64_t, 2> sizes = {};
  for (int64_t each = span, turn = 0; each < length;
       each *= merged_runs(each), turn = 1 - turn)
    sizes[turn] = std::max(sizes[turn], tickets_of_row(each));
  std::array<View, 2> runs;
  for (int turn = 0; turn < 2 && sizes[turn] > 0; ++turn) {
    GL_ASSIGN_OR_RETURN(runs[turn], TicketScratch(frame, top, sizes[turn]));
  }

  GL_ASSIGN_OR_RETURN(LaunchShape shape,
                      BlockShape(params.row_count * params.parts, threads));
  shape.shared_bytes = SharedTicketBytes(threads, params.type);
  GL_RETURN_IF_ERROR(LaunchPass(frame, kernels.sort_parts, shape, top.in,
                                params.is_last ? top.out : runs[0], params));
  while (!params.is_last) {
    const int ways = merged_runs(params.span);
    const int64_t merged_parts = DivideRoundingUp(params.parts, ways);
    params.is_last = merged_parts == 1;
    if (ways == 2) {
      const int64_t tiles =
          DivideRoundingUp(std::min(params.k, 2 * params.span),
                           int64_t{kMergingThreads} * kSortedPerThread);
      GL_ASSIGN_OR_RETURN(
          shape,
          BlockShape(params.row_count * merged_parts * tiles, kMergingThreads));
      shape.shared_bytes = SharedTicketBytes(kMergingThreads, params.type);
    } else {
      GL_ASSIGN_OR_RETURN(
          shape, FlatShape(params.row_count * tickets_of_row(params.span)));
    }
    GL_RETURN_IF_ERROR(
        LaunchPass(frame, ways == 2 ? kernels.merge_pairs : kernels.merge_runs,
                   shape, runs[0], params.is_last ? top.out : runs[1], params));
    std::swap(runs[0], runs[1]);
    params.parts = merged_parts;
    params.span *= ways;
  }
  return absl::OkStatus();
}

Offer OfferBestOfParts(const Target& target, const TopK& top) {
  if (top.out.dims.back() != 1 || top.in.dims.back() <= kLongRow ||
      PartsOfRows(target, top.in).count == 1)
    return Decline();
  return InScratchScope(Always<LaunchBestOfParts>(target, top));
}

Offer OfferBest(const Target& target, const TopK& top) {
  if (top.out.dims.back() != 1) return Decline("k is more than one");
  return Always<LaunchBest>(target, top);
}

Offer OfferRanks(const Target& target, const TopK& top) {
  if (top.in.dims.back() > kShortRow) return Decline("the rows are long");
  return Always<LaunchRanks>(target, top);
}

Offer OfferMergeSort(const Target& target, const TopK& top) {
  return InScratchScope(Always<LaunchMergeSort>(target, top));
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const TopK& top) {
  static constexpr Candidate<TopK> kCandidates[] = {
      {"two-pass argmax", OfferBestOfParts},
      {"argmax", OfferBest},
      {"top-k by ranks", OfferRanks},
      {"top-k by merge sort", OfferMergeSort}};
  GL_RETURN_IF_ERROR(Check(target, top));
  return FirstThatApplies(kCandidates, target, top);
}

}  // namespace graphlease::kernels
