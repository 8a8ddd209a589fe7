#include "src/kernels/reduction/softmax.h"

#include <type_traits>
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

template <typename Step>
constexpr bool kIsLogarithm = std::is_same_v<Step, LogSoftmax>;

template <typename Step>
absl::Status Check(const Target& target, const Step& softmax) {
  const Checker checker(target, Step::kName);
  const View& input = softmax.in;
  GL_RETURN_IF_ERROR(checker.Check(
      "input", softmax.in, {.kind = Expected::Kind::kFloat, .min_rank = 1}));
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", softmax.out, {.type = input.type, .dims = input.dims}));
  return absl::OkStatus();
}

template <typename Step>
absl::Status LaunchRows(Frame& frame, const Step& softmax) {
  const View& input = softmax.in;
  const View& output = softmax.out;
  Traversal rows(Leading(input.dims, input.dims.size() - 1));
  rows.Set(SoftmaxParams::kInput, input);
  rows.Set(SoftmaxParams::kOutput, output);
  rows.Merge();
  SoftmaxParams params = {.gives_logarithms = kIsLogarithm<Step>,
                          .row_count = rows.count(),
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

template <typename Step>
absl::Status LaunchLongRows(Frame& frame, const Step& softmax) {
  GL_ASSIGN_OR_RETURN(
      const RowStatistics rows,
      LaunchRowStatistics(frame, softmax.in, Statistic::kSoftmax));
  Elementwise step = MakeCopy(softmax.in, softmax.out);
  Extend(step, Opcode::kSub, rows.offset);
  if constexpr (kIsLogarithm<Step>) {
    // Of each row's one factor, in place.
    View factors = rows.factor;
    factors.dims.back() = 1;
    Elementwise logarithms = MakeCopy(factors, factors);
    Extend(logarithms, Opcode::kLog);
    GL_RETURN_IF_ERROR(Launch(frame, logarithms));
    Extend(step, Opcode::kAdd, rows.factor);
  } else {
    Extend(step, Opcode::kExp);
    Extend(step, Opcode::kMul, rows.factor);
  }
  return Launch(frame, step);
}

template <typename Step>
Offer OfferLongRows(const Target& target, const Step& softmax) {
  static_assert(kLongRow == kSoftmaxCachedElements * kMaxBlockThreads);
  if (softmax.in.dims.back() <= kLongRow) return Decline();
  return InScratchScope(Always<LaunchLongRows<Step>>(target, softmax));
}

template <typename Step>
absl::StatusOr<Choice> ChooseFor(const Target& target, const Step& softmax) {
  static constexpr Candidate<Step> kCandidates[] = {
      {"two-pass softmax", OfferLongRows<Step>},
      {"row softmax", Always<LaunchRows<Step>>}};
  GL_RETURN_IF_ERROR(Check(target, softmax));
  return FirstThatApplies(kCandidates, target, softmax);
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const Softmax& softmax) {
  return ChooseFor(target, softmax);
}

absl::StatusOr<Choice> Choose(const Target& target, const LogSoftmax& softmax) {
  return ChooseFor(target, softmax);
}

}  // namespace graphlease::kernels
