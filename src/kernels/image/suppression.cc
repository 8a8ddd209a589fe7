#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/kernels/image/image.h"
#include "src/kernels/image/suppression_kernel.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

absl::Status Check(const Target& target, const Suppression& step) {
  constexpr DataType kWide = DataType::kFloat32;
  const Checker checker(target, "Suppression");
  GL_RETURN_IF_ERROR(checker.Check("scores", step.scores,
                                   {.type = kWide, .rank = 3, .dense = true}));
  const Dims& dims = step.scores.dims;
  if (!std::in_range<int32_t>(dims[2]))
    return checker.Refuse("it takes fewer than 2^31 boxes");
  GL_RETURN_IF_ERROR(checker.Check(
      "boxes", step.boxes,
      {.type = kWide, .dims = Dims{dims[0], dims[2], 4}, .dense = true}));
  const Expected scalar = {.type = kWide, .rank = 0};
  GL_RETURN_IF_ERROR(checker.Check("overlap", step.most_overlap, scalar));
  GL_RETURN_IF_ERROR(checker.Check("threshold", step.score_to_exceed, scalar));
  const int64_t most = step.out.dims.empty() ? 0 : step.out.dims.back();
  return checker.CheckOutput("output", step.out,
                             {.type = DataType::kInt64,
                              .dims = Dims{dims[0], dims[1], most},
                              .dense = true});
}

absl::Status LaunchGreedy(Frame& frame, const Suppression& step) {
  const Dims& dims = step.scores.dims;
  SuppressionParams params = {
      .classes = dims[1],
      .boxes = dims[2],
      .most = step.out.dims[2],
      .boxes_start = ByteOffset(step.boxes),
      .scores_start = ByteOffset(step.scores),
      .overlap_start = ByteOffset(step.most_overlap),
      .threshold_start =
          step.score_to_exceed ? ByteOffset(*step.score_to_exceed) : 0,
      .output_start = ByteOffset(step.out),
      .centered = step.centered,
      .has_threshold = step.score_to_exceed.has_value()};
  GL_ASSIGN_OR_RETURN(params.ranks,
                      frame.recorder().Scratch<uint32_t>(step.scores.count()));
  GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                      BlockShape(dims[0] * dims[1], kSuppressionThreads));
  return frame.recorder().Launch(
      "suppression", GetSuppressionKernel(), shape, frame.Read(step.boxes),
      frame.Read(step.scores), frame.Read(step.most_overlap),
      frame.Read(step.score_to_exceed), frame.Write(step.out), params);
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const Suppression& step) {
  static constexpr Candidate<Suppression> kCandidates[] = {
      {"greedy NMS", Always<LaunchGreedy>}};
  GL_RETURN_IF_ERROR(Check(target, step));
  return FirstThatApplies(kCandidates, target, step);
}

}  // namespace graphlease::kernels
