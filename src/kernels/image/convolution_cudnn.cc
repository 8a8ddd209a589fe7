#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "src/base/status_macros.h"
#include "src/kernels/cudnn/library.h"
#include "src/kernels/cudnn/plan_store.h"
#include "src/kernels/cudnn/problem.h"
#include "src/kernels/elementwise/chain.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/elementwise/overflow.h"
#include "src/kernels/image/convolution_paths.h"
#include "src/kernels/launch/traversal.h"
#include "src/tensor/expression.h"

namespace graphlease::kernels {
namespace {

constexpr const char* kTurnedOff = "cuDNN is turned off";

// Given some of these in three dimensions, cuDNN 9.14 divides by zero on the
// host, hangs, or launches a kernel that kills the context.
bool IsUnsafeOnCudnn(const ConvolutionForm& form) {
  const auto above_one = [](int64_t step) { return step > 1; };
  return form.transposed &&
         std::ranges::any_of(form.window, above_one, &WindowAxis::stride) &&
         std::ranges::any_of(form.window, above_one, &WindowAxis::dilation);
}

// Without the epilogue. Empty if cuDNN's rule for the number of
// windows cannot be met.
std::optional<cudnn::Problem> ProblemOf(const Target& target,
                                        const Convolution& convolution) {
  const ConvolutionForm& form = convolution.form;
  Dims fine = convolution.in.dims;
  Dims coarse = convolution.out.dims;
  if (form.transposed) std::swap(fine, coarse);
  cudnn::Problem problem = {.type = convolution.out.type,
                            .transposed = form.transposed,
                            .allow_tf32 = target.options().allow_tf32,
                            .fine = fine,
                            .coarse = coarse,
                            .filter = convolution.filter.dims};
  for (size_t i = 0; i < form.window.size(); ++i) {
    const WindowAxis& axis = form.window[i];
    // Any pad from this one on, for the length of a stride, gives as many
    // windows. More engines take equal pads than unequal ones.
    const int64_t least = (coarse[i + 1] - 1) * axis.stride + axis.span() -
                          axis.pad_before - fine[i + 1];
    const int64_t after =
        std::clamp(axis.pad_before, least, least + axis.stride - 1);
    if (after < 0) return std::nullopt;
    problem.strides.push_back(axis.stride);
    problem.dilations.push_back(axis.dilation);
    problem.pads_before.push_back(axis.pad_before);
    problem.pads_after.push_back(after);
  }
  if (form.window.size() == 1) {
    // cuDNN wants two spatial axes at least.
    for (Dims* dims : {&problem.fine, &problem.coarse, &problem.filter})
      dims->insert(dims->begin() + 1, 1);
    for (Dims* steps : {&problem.strides, &problem.dilations})
      steps->insert(steps->begin(), 1);
    for (Dims* pads : {&problem.pads_before, &problem.pads_after})
      pads->insert(pads->begin(), 0);
  }
  return problem;
}

absl::Status LaunchEpilogue(Frame& frame, const Convolution& convolution,
                            const View& linear) {
  Elementwise epilogue = MakeCopy(linear, convolution.out);
  if (const std::optional<View>& bias = convolution.bias)
    Extend(epilogue, Opcode::kAdd, RepeatRow(*bias, linear.dims));
  if (convolution.residual.has_value())
    Extend(epilogue, Opcode::kAdd, *convolution.residual);
  Extend(epilogue, convolution.form.activation);
  return Launch(frame, epilogue);
}

// For any other, cuDNN would have to compile an engine.
bool HasEngineFor(Activation activation) {
  return activation == Activation::kNone || activation == Activation::kRelu;
}

absl::StatusOr<View> Dense(Frame& frame, const View& view) {
  if (IsDense(view)) return view;
  GL_ASSIGN_OR_RETURN(View copy, frame.Scratch(view.type, view.dims));
  GL_RETURN_IF_ERROR(Copy(frame, view, copy));
  return copy;
}

absl::Status LaunchOnCudnn(Frame& frame, Convolution convolution,
                           const cudnn::Problem& problem) {
  cudnn::PlanStore* const plans = frame.cudnn_plans;
  if (plans == nullptr) return absl::UnimplementedError(kTurnedOff);
  if (!cudnn::Library().ok())
    return absl::UnimplementedError("cuDNN cannot be loaded");

  GL_ASSIGN_OR_RETURN(convolution.in, Dense(frame, convolution.in));
  GL_ASSIGN_OR_RETURN(convolution.filter, Dense(frame, convolution.filter));
  const View& out = convolution.out;
  const bool is_apart = frame.IsBound(out) || !IsDense(out);
  View result = out;
  if (is_apart) {
    GL_ASSIGN_OR_RETURN(result, frame.Scratch(out.type, out.dims));
    if (frame.FactsOf(out).is_narrowed) frame.MarkNarrowed(result.buffer);
  }
  cudnn::Addresses at = {};
  GL_ASSIGN_OR_RETURN(at[cudnn::kOutput], frame.AddressOf(result));
  GL_ASSIGN_OR_RETURN(at[cudnn::kInput], frame.Stage(convolution.in));
  GL_ASSIGN_OR_RETURN(at[cudnn::kFilter], frame.Stage(convolution.filter));

  const auto check = [&] {
    return CheckLibraryResult(frame, result,
                              {convolution.in, convolution.filter,
                               convolution.bias, convolution.residual});
  };
  const Activation activation = convolution.form.activation;
  if (convolution.bias.has_value() && IsDense(*convolution.bias) &&
      (!convolution.residual || IsDense(*convolution.residual)) &&
      !problem.transposed && HasEngineFor(activation)) {
    cudnn::Addresses all = at;
    GL_ASSIGN_OR_RETURN(all[cudnn::kBias], frame.Stage(convolution.bias));
    GL_ASSIGN_OR_RETURN(all[cudnn::kResidual],
                        frame.Stage(convolution.residual));
    cudnn::Problem fused = problem;
    fused.bias = true;
    fused.residual = convolution.residual.has_value();
    fused.relu = activation == Activation::kRelu;
    GL_ASSIGN_OR_RETURN(const bool launched,
                        plans->TryLaunch(frame.recorder(), fused, all));
    if (launched) {
      GL_RETURN_IF_ERROR(check());
      return is_apart ? Copy(frame, result, out) : absl::OkStatus();
    }
  }

  GL_ASSIGN_OR_RETURN(const bool launched,
                      plans->TryLaunch(frame.recorder(), problem, at));
  if (!launched) return absl::UnimplementedError("cuDNN has no engine for it");
  GL_RETURN_IF_ERROR(check());
  if (is_apart || convolution.bias || convolution.residual ||
      activation != Activation::kNone)
    return LaunchEpilogue(frame, convolution, result);
  return absl::OkStatus();
}

}  // namespace

bool IsOnePassOnCudnn(const Convolution& convolution) {
  return HasEngineFor(convolution.form.activation) && IsDense(convolution.in) &&
         IsDense(convolution.out) &&
         (!convolution.residual || IsDense(*convolution.residual));
}

Offer OfferCudnn(const Target& target, const Convolution& convolution) {
  // Too little arithmetic for tensor cores, so our kernel's epilogue decides.
  if (IsDepthwise(convolution))
    return Decline("cuDNN is not used for depthwise convolutions");
  if (!target.options().allow_cudnn) return Decline(kTurnedOff);
  if (IsUnsafeOnCudnn(convolution.form))
    return Decline(
        "cuDNN can crash on a transposed convolution with strides and "
        "dilations");
  if (convolution.in.count() == 0) return Decline("the input is empty");
  const std::optional<cudnn::Problem> problem = ProblemOf(target, convolution);
  if (!problem.has_value()) return Decline("cuDNN cannot express the padding");
  const auto is_staged = [&target](const std::optional<View>& view) {
    return view.has_value() && IsDense(*view) && target.IsBound(*view);
  };
  const bool stages =
      is_staged(convolution.in) || is_staged(convolution.filter) ||
      is_staged(convolution.bias) || is_staged(convolution.residual);
  return {[=, &convolution](Frame& frame) -> absl::Status {
    if (stages) return LaunchOnCudnn(frame, convolution, *problem);
    // A refusal leads to the next kernel, so it must not fail the scope.
    absl::Status refusal;
    GL_RETURN_IF_ERROR(frame.recorder().ScratchScope([&](Recorder& /*scope*/) {
      absl::Status status = LaunchOnCudnn(frame, convolution, *problem);
      if (absl::IsUnimplemented(status)) std::swap(status, refusal);
      return status;
    }));
    return refusal;
  }};
}

}  // namespace graphlease::kernels
