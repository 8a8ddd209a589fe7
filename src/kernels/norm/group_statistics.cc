#include "src/kernels/norm/group_statistics.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/norm/group_statistics_kernel.h"

namespace graphlease::kernels {
namespace {

constexpr int kThreads = GroupStatisticsParams::kThreads;

absl::Status Check(const Target& target, const GroupStatistics& step) {
  constexpr Expected::Kind kFloat = Expected::Kind::kFloat;
  const Checker checker(target, "GroupStatistics");
  GL_RETURN_IF_ERROR(
      checker.Check("input", step.in, {.kind = kFloat, .rank = 3}));
  const int64_t batch = step.in.dims[0];
  const int64_t channels = step.in.dims[2];
  if (step.in.dims[1] == 0) return checker.Refuse("its images have no pixels");
  if (step.groups < 1 || channels % step.groups != 0) {
    return checker.Refuse(absl::StrCat(
        channels, " channels do not divide into ", step.groups, " groups"));
  }
  if (step.terms.size() > GroupStatistics::kMaxTerms) {
    return checker.Refuse(
        absl::StrCat("it takes up to ", GroupStatistics::kMaxTerms, " terms"));
  }
  for (const ChannelTerm& term : step.terms) {
    const bool of_groups = term.values.dims == Dims{batch, step.groups};
    GL_RETURN_IF_ERROR(checker.Check(
        "term", term.values,
        {.kind = kFloat,
         .dims = Dims{batch, of_groups ? step.groups : channels}}));
  }
  return checker.CheckOutput("output", step.out,
                             {.type = DataType::kFloat32,
                              .dims = Dims{3, batch, channels},
                              .dense = true});
}

// Enough blocks to fill the card, as long as a thread has a few pixels.
void Divide(const Card& card, int64_t vectors, GroupStatisticsParams& params) {
  constexpr int64_t kBlocksPerMultiprocessor = 4;
  constexpr int64_t kMinPixelsPerThread = 8;
  // Up to a warp's, which leaves a row of threads for each lane of a vector.
  params.slabs = DivideRoundingUp(vectors, kWarpSize);
  params.columns = static_cast<int>(DivideRoundingUp(vectors, params.slabs));
  const int64_t wanted =
      std::max<int64_t>(kBlocksPerMultiprocessor * card.multiprocessors /
                            (params.batch * params.slabs),
                        1);
  params.span = std::max(DivideRoundingUp(params.pixels, wanted),
                         kMinPixelsPerThread * (kThreads / params.columns));
  params.parts = DivideRoundingUp(params.pixels, params.span);
}

constexpr int kWordBytes = 4;

// Whether a block for each group is sooner done than two kernels. It wastes
// some of each sector that it reads, which matters for a large input.
bool SuitsWholeGroups(const Target& target, const View& input, int64_t groups) {
  constexpr int64_t kMaxGroupBytes =
      int64_t{kMaxBlockThreads} * kGroupWordsPerThread * kWordBytes;
  constexpr int64_t kMaxBytesPerMultiprocessor = 96 << 10;
  const int size = SizeOf(input.type);
  const int64_t bytes = input.dims[2] / groups * size;
  return bytes >= kChunkBytes && bytes % kWordBytes == 0 &&
         HasAlignedRows(target, input, kWordBytes) &&
         input.dims[1] * bytes <= kMaxGroupBytes &&
         input.count() * size <=
             kMaxBytesPerMultiprocessor * target.device().multiprocessors;
}

absl::Status LaunchStatistics(Frame& frame, const GroupStatistics& step) {
  View input = step.in;
  if (input.strides[2] != 1) {
    GL_ASSIGN_OR_RETURN(input, frame.Scratch(input.type, input.dims));
    GL_RETURN_IF_ERROR(Copy(frame, step.in, input));
  }
  GroupStatisticsParams params = {.batch = input.dims[0],
                                  .pixels = input.dims[1],
                                  .channels = input.dims[2],
                                  .groups = step.groups,
                                  .offset = ByteOffset(input),
                                  .image_stride = ByteStride(input, 0),
                                  .pixel_stride = ByteStride(input, 1),
                                  .output_offset = ByteOffset(step.out),
                                  .epsilon = step.epsilon};
  const int lanes = kChunkBytes / SizeOf(input.type);
  const bool in_chunks =
      params.channels % lanes == 0 && HasAlignedRows(frame, input, kChunkBytes);
  Divide(frame.device(), params.channels / (in_chunks ? lanes : 1), params);
  std::array<In<std::byte>, GroupStatistics::kMaxTerms> terms;
  for (size_t i = 0; i < step.terms.size(); ++i) {
    const View& values = step.terms[i].values;
    terms[i] = frame.Read(values);
    params.terms[i] = {.present = true,
                       .multiplies = step.terms[i].multiplies,
                       .type = values.type,
                       .channels = params.channels / values.dims[1],
                       .offset = ByteOffset(values),
                       .image_stride = ByteStride(values, 0),
                       .stride = ByteStride(values, 1)};
  }

  if (SuitsWholeGroups(frame, input, step.groups)) {
    params.group_words = Divisor(params.channels / params.groups *
                                 SizeOf(input.type) / kWordBytes);
    const int64_t warps =
        DivideRoundingUp(params.pixels * params.group_words.value(),
                         int64_t{kGroupWordsPerThread} * kWarpSize);
    GL_ASSIGN_OR_RETURN(
        const LaunchShape shape,
        BlockShape(params.batch * params.groups, warps * kWarpSize));
    return frame.recorder().Launch(
        "group_statistics", WholeGroupsKernelFor(input.type), shape,
        frame.Read(input), terms[0], terms[1], terms[2], terms[3],
        frame.Write(step.out), params);
  }

  GL_ASSIGN_OR_RETURN(
      const View summaries,
      frame.Scratch(DataType::kFloat32,
                    {params.batch, params.parts, params.channels, 2}));
  GL_ASSIGN_OR_RETURN(
      LaunchShape shape,
      BlockShape(params.batch * params.parts * params.slabs, kThreads));
  GL_RETURN_IF_ERROR(frame.recorder().Launch(
      "channel_statistics", SummarizeChannelsKernelFor(input.type, in_chunks),
      shape, frame.Read(input), frame.Write(summaries), params));
  const int64_t warps = DivideRoundingUp(
      params.parts * params.channels / params.groups, kWarpSize);
  GL_ASSIGN_OR_RETURN(
      shape, BlockShape(params.batch * params.groups,
                        std::min<int64_t>(warps * kWarpSize, kThreads)));
  return frame.recorder().Launch(
      "group_statistics", MergeGroupsKernelOf(), shape, frame.Read(summaries),
      terms[0], terms[1], terms[2], terms[3], frame.Write(step.out), params);
}

Offer OfferStatistics(const Target& target, const GroupStatistics& step) {
  return InScratchScope(Always<LaunchStatistics>(target, step));
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target,
                              const GroupStatistics& step) {
  static constexpr Candidate<GroupStatistics> kCandidates[] = {
      {"channels-last group statistics", OfferStatistics}};
  GL_RETURN_IF_ERROR(Check(target, step));
  return FirstThatApplies(kCandidates, target, step);
}

}  // namespace graphlease::kernels
