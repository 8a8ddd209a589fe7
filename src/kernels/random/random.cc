#include "src/kernels/random/random.h"

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/random/random_kernel.h"

namespace graphlease::kernels {
namespace {

absl::Status LaunchPhilox(Frame& frame, const Random& step) {
  GL_ASSIGN_OR_RETURN(uint64_t* const run,
                      frame.recorder().Scratch<uint64_t>(1));
  GL_ASSIGN_OR_RETURN(LaunchShape shape, BlockShape(1, 1));
  GL_RETURN_IF_ERROR(frame.recorder().Launch("count_run", GetCountRunKernel(),
                                             shape, frame.Read(step.runs),
                                             ByteOffset(step.runs), run));
  const RandomParams params = {step.out.count(), ByteOffset(step.out),
                               step.seed, step.normal};
  GL_ASSIGN_OR_RETURN(shape, FlatShape(DivideRoundingUp(params.count, 4)));
  return frame.recorder().Launch("random", GetRandomKernel(), shape, run,
                                 frame.Write(step.out), params);
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const Random& step) {
  static constexpr Candidate<Random> kCandidates[] = {
      {"Philox", Always<LaunchPhilox>}};
  const Checker checker(target, "Random");
  GL_RETURN_IF_ERROR(
      checker.Check("runs", step.runs, {.type = DataType::kUInt64, .rank = 0}));
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", step.out, {.type = DataType::kFloat32, .dense = true}));
  return FirstThatApplies(kCandidates, target, step);
}

}  // namespace graphlease::kernels
