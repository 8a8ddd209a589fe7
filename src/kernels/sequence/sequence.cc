#include "src/kernels/sequence/sequence.h"

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/sequence/fourier_kernel.h"
#include "src/kernels/sequence/recurrence_kernel.h"

namespace graphlease::kernels {
namespace {

constexpr DataType kWide = DataType::kFloat32;

Expected DenseOf(DataType type, const Dims& dims) {
  return {.type = type, .dims = dims, .dense = true};
}

absl::Status Check(const Target& target, const Recurrence& step) {
  const Checker checker(target, "Recurrence");
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", step.out, {.type = kWide, .rank = 4, .dense = true}));
  const int64_t steps = step.out.dims[0] - 2;
  const int64_t directions = step.out.dims[1];
  const int64_t batch = step.out.dims[2];
  const int64_t hidden = step.out.dims[3];
  const int64_t columns = GateCount(step.cell) * hidden;
  if (steps < 1) return checker.Refuse("it has no time step");
  if (step.quantizes && step.cell != Cell::kLstm)
    return checker.Refuse("only an LSTM quantizes its states");
  GL_RETURN_IF_ERROR(checker.Check(
      "input", step.in, DenseOf(kWide, {steps, batch, directions, columns})));
  GL_RETURN_IF_ERROR(checker.Check("weights", step.weights,
                                   {.kind = Expected::Kind::kFloat,
                                    .dims = Dims{directions, columns, hidden},
                                    .dense = true}));
  if (step.extra)
    GL_RETURN_IF_ERROR(checker.Check("extra", *step.extra,
                                     DenseOf(kWide, {directions, 3 * hidden})));
  if (step.lengths)
    GL_RETURN_IF_ERROR(checker.Check("lengths", *step.lengths,
                                     DenseOf(DataType::kInt32, {batch})));
  return checker.Check("initial", step.initial,
                       DenseOf(kWide, {2, directions, batch, hidden}));
}

absl::Status LaunchSteps(Frame& frame, const Recurrence& step) {
  const Dims& dims = step.out.dims;
  RecurrenceParams params = {
      .cell = step.cell,
      .weight_type = step.weights.type,
      .reversed = step.reversed,
      .has_extra = step.extra.has_value(),
      .has_lengths = step.lengths.has_value(),
      .warps = dims[1] * DivideRoundingUp(dims[2], kRecurrenceRows) * dims[3],
      .steps = dims[0] - 2,
      .directions = dims[1],
      .batch = dims[2],
      .hidden = dims[3],
      .input_start = ByteOffset(step.in),
      .weights_start = ByteOffset(step.weights),
      .extra_start = step.extra ? ByteOffset(*step.extra) : 0,
      .lengths_start = step.lengths ? ByteOffset(*step.lengths) : 0,
      .initial_start = ByteOffset(step.initial),
      .output_start = ByteOffset(step.out),
      .index_error = step.lengths ? frame.index_error() : nullptr};
  GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                      FlatShape(params.warps * kWarpSize));
  const auto launch = [&](bool only_resets) {
    params.only_resets = only_resets;
    return frame.recorder().Launch(
        "recurrence", RecurrenceKernelFor(step.cell, step.quantizes), shape,
        frame.Read(step.in), frame.Read(step.weights),
        step.extra ? frame.Read(*step.extra) : In<std::byte>(),
        step.lengths ? frame.Read(*step.lengths) : In<std::byte>(),
        frame.Read(step.initial), frame.Write(step.out), params);
  };
  for (; params.step < params.steps; ++params.step) {
    if (step.cell == Cell::kGru) GL_RETURN_IF_ERROR(launch(true));
    GL_RETURN_IF_ERROR(launch(false));
  }
  return absl::OkStatus();
}

// Prime factors, ascending, with the small ones joined to save passes.
Dims RadicesOf(int64_t length) {
  constexpr int64_t kMostJoined = 20;
  Dims radices = {1};
  for (int64_t factor = 2; length > 1; ++factor) {
    if (factor * factor > length) factor = length;
    for (; length % factor == 0; length /= factor) {
      if (radices.back() > 1 && radices.back() * factor > kMostJoined)
        radices.push_back(1);
      radices.back() *= factor;
    }
  }
  return radices;
}

absl::Status LaunchPasses(Frame& frame, const Fourier& step) {
  const int64_t length = step.out.dims[1];
  const Dims radices = RadicesOf(length);
  // The passes take turns at these, and end on the first.
  std::array targets = {step.out, step.out};
  if (radices.size() > 1) {
    GL_ASSIGN_OR_RETURN(targets[1], frame.Scratch(kWide, step.out.dims));
  }
  FourierParams params = {.count = step.out.count() / 2,
                          .length = length,
                          .span = 1,
                          .sign = step.inverse ? 1.0F : -1.0F};
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.count));
  const View* from = &step.in;
  for (size_t i = 0; i < radices.size(); ++i) {
    const View* to = &targets[(radices.size() - 1 - i) % 2];
    params.radix = radices[i];
    params.span *= radices[i];
    params.input_start = ByteOffset(*from);
    params.output_start = ByteOffset(*to);
    params.scale = step.inverse ? 1 / static_cast<float>(radices[i]) : 1;
    GL_RETURN_IF_ERROR(frame.recorder().Launch("fft", GetFourierKernel(), shape,
                                               frame.Read(*from),
                                               frame.Write(*to), params));
    from = to;
  }
  return absl::OkStatus();
}

Offer OfferSmallFactors(const Target& target, const Fourier& step) {
  constexpr int64_t kLargestQuickRadix = 1024;
  if (RadicesOf(step.out.dims[1]).back() > kLargestQuickRadix)
    return Decline("the FFT needs a length with no prime factor over 1024");
  return Always<LaunchPasses>(target, step);
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const Recurrence& step) {
  static constexpr Candidate<Recurrence> kCandidates[] = {
      {"recurrent cell for each time step", Always<LaunchSteps>}};
  GL_RETURN_IF_ERROR(Check(target, step));
  return FirstThatApplies(kCandidates, target, step);
}

absl::StatusOr<Choice> Choose(const Target& target, const Fourier& step) {
  static constexpr Candidate<Fourier> kCandidates[] = {
      {"Stockham FFT", OfferSmallFactors},
      {"direct DFT", Always<LaunchPasses>, Tier::kGeneral}};
  const Checker checker(target, "Fourier");
  GL_RETURN_IF_ERROR(checker.Check("input", step.in,
                                   {.type = kWide, .rank = 3, .dense = true}));
  if (step.in.dims[2] != 2) return checker.Refuse("`input` is not complex");
  GL_RETURN_IF_ERROR(
      checker.CheckOutput("output", step.out, DenseOf(kWide, step.in.dims)));
  return FirstThatApplies(kCandidates, target, step);
}

}  // namespace graphlease::kernels
