#include "src/kernels/norm/clamped.h"

#include <algorithm>
#include <optional>

#include "src/base/status_macros.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/norm/clamped_kernel.h"
#include "src/kernels/norm/shares.h"
#include "src/tensor/steps/clamp_limits.h"

namespace graphlease::kernels {
namespace {

static_assert(kMaxClampedWidth == ResidualNormParams::kChunkElements *
                                      ResidualNormParams::kMaxThreadChunks *
                                      ResidualNormParams::kMaxThreads);

// Empty unless all rows are aligned and evenly spaced.
std::optional<ClampedNormParams> ParamsOf(const Target& target,
                                          const Norm& norm) {
  const auto& [usual, after_overflow] = *norm.clamp;
  ClampedNormParams params = {
      .rows = RowParamsOf(norm),
      .lows = {usual.low, after_overflow.low},
      .highs = {usual.high, after_overflow.high},
      .moderate = std::min(
          {-usual.low, usual.high, -after_overflow.low, after_overflow.high})};
  ResidualNormParams& rows = params.rows;
  const DataType type = norm.out.type;
  if (!Describe(target, &norm.addends[0].values, type, rows.first) ||
      !Describe(target, PointerTo(norm.scale), type, rows.scale) ||
      !Describe(target, PointerTo(norm.shift), type, rows.shift) ||
      !Describe(target, PointerTo(norm.sum), type, rows.sum) ||
      !Describe(target, &norm.out, type, rows.output))
    return std::nullopt;
  return params;
}

absl::Status LaunchClamped(Frame& frame, const Norm& norm,
                           ClampedNormParams params) {
  const int thread_chunks =
      ThreadChunks(params.rows, HasManyRows(params.rows, frame.device()));
  GL_ASSIGN_OR_RETURN(
      LaunchShape shape,
      RowShape(params.rows.row_count,
               DivideRoundingUp(params.rows.row_chunks, thread_chunks)));
  params.groups = static_cast<int>(shape.grid.x);
  if (params.groups > 1 && norm.clamp->usual != norm.clamp->after_overflow) {
    GL_ASSIGN_OR_RETURN(params.found,
                        frame.recorder().Scratch<Magnitude>(params.groups));
  }
  const auto launch = [&](const char* name, ClampedNormKernel kernel) {
    return frame.recorder().Launch(
        name, kernel, shape, frame.Read(norm.addends[0].values),
        frame.Read(norm.scale), frame.Read(norm.shift), frame.Write(norm.sum),
        frame.Write(norm.out), params);
  };
  GL_RETURN_IF_ERROR(launch("norm", ClampingKernelFor(thread_chunks)));
  if (params.found == nullptr) return absl::OkStatus();
  shape.grid.x = std::min(params.groups, frame.device().multiprocessors);
  return launch("reclamp", ReclampingKernelFor(thread_chunks));
}

absl::Status LaunchOnCopies(Frame& frame, const Norm& given) {
  Norm norm = given;
  for (View* view : {&norm.addends[0].values,
                     norm.scale.has_value() ? &*norm.scale : nullptr,
                     norm.shift.has_value() ? &*norm.shift : nullptr}) {
    if (view == nullptr) continue;
    const View from = *view;
    GL_ASSIGN_OR_RETURN(*view, frame.Scratch(from.type, from.dims));
    GL_RETURN_IF_ERROR(Copy(frame, from, *view));
  }
  GL_ASSIGN_OR_RETURN(norm.sum, frame.Scratch(norm.out.type, norm.out.dims));
  GL_ASSIGN_OR_RETURN(norm.out, frame.Scratch(norm.out.type, norm.out.dims));
  GL_RETURN_IF_ERROR(LaunchClamped(frame, norm, ParamsOf(frame, norm).value()));
  GL_RETURN_IF_ERROR(Copy(frame, *norm.sum, *given.sum));
  return Copy(frame, norm.out, given.out);
}

}  // namespace

Offer OfferClampedNorm(const Target& target, const Norm& norm) {
  if (!norm.clamp) return Decline();
  const std::optional<ClampedNormParams> params = ParamsOf(target, norm);
  if (!params.has_value())
    return InScratchScope(Always<LaunchOnCopies>(target, norm));
  return InScratchScope({[&norm, params = *params](Frame& frame) {
    return LaunchClamped(frame, norm, params);
  }});
}

}  // namespace graphlease::kernels
