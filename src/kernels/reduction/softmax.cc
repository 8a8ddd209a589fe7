#include "src/kernels/reduction/softmax.h"

#include "src/base/status_macros.h"
#include "src/kernels/elementwise/chain.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/reduction/row_statistics.h"
#include "src/kernels/reduction/rows.h"
#include "src/kernels/reduction/softmax_kernel.h"

namespace graphlease::kernels {
namespace {

absl::Status Check(const Target& target, const Softmax& softmax) {
  const Checker checker(target, "Softmax");
  const View& input = softmax.in;
  GL_RETURN_IF_ERROR(checker.Check(
      "input", softmax.in, {.kind = Expected::Kind::kFloat, .min_rank = 1}));
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", softmax.out, {.type = input.type, .dims = input.dims}));
  return absl::OkStatus();
}

absl::Status LaunchRows(Frame& frame, const Softmax& softmax) {
  const View& input = softmax.in;
  const View& output = softmax.out;
  Traversal rows(Leading(input.dims, input.dims.size() - 1));
  rows.Set(SoftmaxParams::kInput, input);
  rows.Set(SoftmaxParams::kOutput, output);
  rows.Merge();
  SoftmaxParams params = {.row_count = rows.count(),
                          .width = input.dims.back(),
                          .input_stride = ByteStride(input, -1),
                          .output_stride = ByteStride(output, -1)};
  rows.Fill(params.rows);
  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      RowShape(params.row_count,
               DivideRoundingUp(params.width, kSoftmaxCachedElements)));
  return frame.recorder().Launch("softmax", SoftmaxKernelFor(input.type), shape,
                                 frame.Read(softmax.in),
                                 frame.Write(softmax.out), params);
}

absl::Status LaunchLongRows(Frame& frame, const Softmax& softmax) {
  GL_ASSIGN_OR_RETURN(
      const RowStatistics rows,
      LaunchRowStatistics(frame, softmax.in, Statistic::kSoftmax));
  Elementwise step = MakeCopy(softmax.in, softmax.out);
  Extend(step, Opcode::kSub, rows.offset);
  Extend(step, Opcode::kExp);
  Extend(step, Opcode::kMul, rows.factor);
  return Launch(frame, step);
}

Offer OfferLongRows(const Target& target, const Softmax& softmax) {
  static_assert(kLongRow == kSoftmaxCachedElements * kMaxBlockThreads);
  if (softmax.in.dims.back() <= kLongRow) return Decline();
  return InScratchScope(Always<LaunchLongRows>(target, softmax));
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const Softmax& softmax) {
  static constexpr Candidate<Softmax> kCandidates[] = {
      {"two-pass softmax", OfferLongRows}, {"row softmax", Always<LaunchRows>}};
  GL_RETURN_IF_ERROR(Check(target, softmax));
  return FirstThatApplies(kCandidates, target, softmax);
}

}  // namespace graphlease::kernels
