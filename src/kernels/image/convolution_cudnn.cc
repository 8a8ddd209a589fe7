#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "graphlease/internal/binding.h"
#include "src/base/status_macros.h"
#include "src/kernels/cudnn/library.h"
#include "src/kernels/cudnn/plan_store.h"
#include "src/kernels/cudnn/problem.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/image/convolution_paths.h"
#include "src/kernels/launch/traversal.h"
#include "src/tensor/expression.h"

namespace graphlease::kernels {
namespace {

// Given some of these in three dimensions, cuDNN 9.14 divides by zero on the
// host, hangs, or launches a kernel that kills the context.
bool IsUnsafeOnCudnn(const ConvolutionForm& form) {
  const auto above_one = [](int64_t step) { return step > 1; };
  return form.transposed &&
         std::ranges::any_of(form.window, above_one, &WindowAxis::stride) &&
         std::ranges::any_of(form.window, above_one, &WindowAxis::dilation);
}

bool SuitsCudnn(const Convolution& convolution) {
  const Layout& input = convolution.input.layout;
  const int64_t groups = convolution.form.groups;
  // Too little arithmetic for tensor cores, so our kernel's epilogue decides.
  const bool depthwise = groups > 1 && groups == input.dims.back();
  return !depthwise && !IsUnsafeOnCudnn(convolution.form) &&
         ElementCount(input.dims) > 0 && IsDense(input) &&
         IsDense(convolution.filter.layout) && HasDenseResults(convolution);
}

// Without the epilogue. Empty if cuDNN's rule for the number of
// windows cannot be met.
std::optional<cudnn::Problem> ProblemOf(const Convolution& convolution) {
  const ConvolutionForm& form = convolution.form;
  Dims fine = convolution.input.layout.dims;
  Dims coarse = convolution.output.layout.dims;
  if (form.transposed) std::swap(fine, coarse);
  cudnn::Problem problem = {.type = convolution.output.layout.type,
                            .transposed = form.transposed,
                            .allow_tf32 = convolution.allow_tf32,
                            .fine = fine,
                            .coarse = coarse,
                            .filter = convolution.filter.layout.dims};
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

// The output itself, or scratch if it is bound: staging it would copy its whole
// buffer back.
absl::StatusOr<Output> FixedOutput(Recorder& recorder, const Output& output,
                                   bool bound) {
  if (!bound) return output;
  const Layout dense = DenseLayout(output.layout.type, output.layout.dims);
  const size_t bytes = ElementCount(dense.dims) * SizeOf(dense.type);
  GL_ASSIGN_OR_RETURN(std::byte* const scratch,
                      recorder.Scratch<std::byte>(bytes));
  return Output{{scratch, bytes}, dense};
}

absl::Status LaunchEpilogue(Recorder& recorder, const Convolution& convolution,
                            const Input& linear) {
  const DataType type = linear.layout.type;
  Elementwise epilogue = {
      {linear}, {{Opcode::kInput, type}}, convolution.output};
  Expression& expression = epilogue.expression;
  const auto last = [&] { return static_cast<uint8_t>(expression.size() - 1); };
  const auto add = [&](const Input& term) {
    const uint8_t sum = last();
    expression.push_back(
        {Opcode::kInput, type, {static_cast<uint8_t>(epilogue.inputs.size())}});
    epilogue.inputs.push_back(term);
    expression.push_back({Opcode::kAdd, type, {sum, last()}});
  };
  if (const std::optional<Input>& bias = convolution.bias)
    add({bias->buffer, RepeatRow(bias->layout, linear.layout.dims)});
  if (convolution.residual.has_value()) add(*convolution.residual);
  if (convolution.form.relu)
    expression.push_back({Opcode::kRelu, type, {last()}});
  return Launch(recorder, epilogue);
}

}  // namespace

absl::StatusOr<bool> TryOnCudnn(Recorder& recorder,
                                const Convolution& convolution) {
  cudnn::PlanStore* const plans = convolution.cudnn_plans;
  if (plans == nullptr || !SuitsCudnn(convolution)) return false;
  std::optional<cudnn::Problem> problem = ProblemOf(convolution);
  if (!problem.has_value() || !cudnn::Library().ok()) return false;

  const bool bound =
      internal::BindingAccess::Of(convolution.output.buffer).slot !=
      internal::Binding::kUnbound;
  GL_ASSIGN_OR_RETURN(const Output result,
                      FixedOutput(recorder, convolution.output, bound));
  GL_ASSIGN_OR_RETURN(std::byte* const buffer, recorder.Stage(result.buffer));
  cudnn::Addresses at = {};
  at[cudnn::kOutput] = buffer + ByteOffset(result.layout);
  GL_ASSIGN_OR_RETURN(at[cudnn::kInput], Stage(recorder, convolution.input));
  GL_ASSIGN_OR_RETURN(at[cudnn::kFilter], Stage(recorder, convolution.filter));
  const Input computed = {result.buffer, result.layout};

  if (convolution.bias.has_value() && !problem->transposed) {
    cudnn::Addresses all = at;
    GL_ASSIGN_OR_RETURN(all[cudnn::kBias], Stage(recorder, convolution.bias));
    GL_ASSIGN_OR_RETURN(all[cudnn::kResidual],
                        Stage(recorder, convolution.residual));
    cudnn::Problem fused = *problem;

    fused.bias = true;
    fused.residual = convolution.residual.has_value();
    fused.relu = convolution.form.relu;
    GL_ASSIGN_OR_RETURN(const bool launched,
                        plans->TryLaunch(recorder, fused, all));
    if (launched && bound)
      GL_RETURN_IF_ERROR(Copy(recorder, computed, convolution.output));
    if (launched) return true;
  }

  GL_ASSIGN_OR_RETURN(const bool launched,
                      plans->TryLaunch(recorder, *problem, at));
  if (launched && (bound || convolution.bias || convolution.residual ||
                   convolution.form.relu))
    GL_RETURN_IF_ERROR(LaunchEpilogue(recorder, convolution, computed));
  return launched;
}

}  // namespace graphlease::kernels
