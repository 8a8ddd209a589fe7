#include "src/executor/launch_plan.h"

#include <algorithm>
#include <optional>
#include <string>
#include <variant>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/kernels/attention/attention.h"
#include "src/kernels/attention/decode.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/image/image.h"
#include "src/kernels/indexing/gather.h"
#include "src/kernels/indexing/scatter.h"
#include "src/kernels/matmul/gemv.h"
#include "src/kernels/matmul/matmul.h"
#include "src/kernels/norm/norm.h"
#include "src/kernels/reduction/reduce.h"
#include "src/kernels/reduction/scan.h"
#include "src/kernels/reduction/softmax.h"
#include "src/kernels/reduction/top_k.h"

namespace graphlease::executor {
namespace {

using model::BufferKind;
using model::View;

kernels::Layout LayoutOf(const View& view) {
  return {view.type, view.offset, view.dims, view.strides};
}

// Turns one step into the argument of its launcher.
struct StepTranslator {
  kernels::Elementwise operator()(const model::Elementwise& step) const {
    kernels::Elementwise result = {.expression = step.expression,
                                   .output = Write(step.out)};
    for (const View& input : step.inputs) result.inputs.push_back(Read(input));
    return result;
  }

  kernels::Gather operator()(const model::Gather& step) const {
    return {.data = Read(step.data),
            .indices = Read(step.indices),
            .axis = step.axis,
            .output = Write(step.out),
            .index_error = index_errors.FlagFor(name)};
  }

  kernels::Reduce operator()(const model::Reduce& step) const {
    return {.reduction = step.reduction,
            .input = Read(step.in),
            .output = Write(step.out)};
  }

  kernels::Scan operator()(const model::Scan& step) const {
    return {.input = Read(step.in),
            .output = Write(step.out),
            .multiplies = step.multiplies,
            .exclusive = step.exclusive};
  }

  kernels::TopK operator()(const model::TopK& step) const {
    return {.input = Read(step.in),
            .positions = Write(step.out),
            .largest = step.largest};
  }

  kernels::GatherElements operator()(const model::GatherElements& step) const {
    return {.data = Read(step.data),
            .indices = Read(step.indices),
            .axis = step.axis,
            .output = Write(step.out),
            .index_error = index_errors.FlagFor(name)};
  }

  kernels::Scatter operator()(const model::Scatter& step) const {
    kernels::Scatter result = {.data = Read(step.data),
                               .indices = Read(step.indices),
                               .updates = Read(step.updates),
                               .axis = step.axis,
                               .output = Write(step.out),
                               .index_error = index_errors.FlagFor(name)};
    if (IsInPlace(step.out)) result.data.reset();
    if (step.reduction) result.reduction = *step.reduction;
    return result;
  }

  kernels::Softmax operator()(const model::Softmax& step) const {
    return {.input = Read(step.in), .output = Write(step.out)};
  }

  kernels::MatMul operator()(const model::MatMul& step) const {
    return {.a = Read(step.a),
            .b = Read(step.b),
            .output = Write(step.out),
            .alpha = step.alpha,
            .bias = Read(step.bias),
            .residual = Read(step.residual),
            .activation = step.activation,
            .allow_tf32 = loaded.allow_tf32,
            .may_approximate_gelu = step.may_approximate_gelu,
            .b_is_constant = IsWeight(step.b),
            .upcoming = NextProductsWeights()};
  }

  kernels::Norm operator()(const model::Norm& step) const {
    kernels::Norm result = {
        .subtract_mean = step.subtract_mean,
        .epsilon = step.epsilon,
        .scale = Read(step.scale),
        .shift = Read(step.shift),
        .output = Write(step.out),
        .affine_is_constant = (!step.scale || IsWeight(*step.scale)) &&
                              (!step.shift || IsWeight(*step.shift))};
    if (step.sum) result.sum = Write(*step.sum);
    for (const model::Addend& addend : step.addends) {
      result.addends.push_back(
          {Read(addend.values), Read(addend.indices), IsWeight(addend.values)});
      if (addend.indices) result.index_error = index_errors.FlagFor(name);
    }
    return result;
  }

  kernels::Attention operator()(const model::Attention& step) const {
    return {.query = Read(step.q),
            .key = Read(step.k),
            .value = Read(step.v),
            .output = Write(step.out),
            .mask = Read(step.mask),
            .scale = step.scale,
            .causal = step.causal,
            .zero_masked_rows = step.zero_masked_rows,
            .allow_tf32 = loaded.allow_tf32};
  }

  kernels::RowProduct operator()(const model::RowProduct& step) const {
    kernels::RowProduct result = {.a = Read(step.a),
                                  .b = Read(step.b),
                                  .alpha = step.alpha,
                                  .bias = Read(step.bias),
                                  .residual = Read(step.residual),
                                  .activation = step.activation,
                                  .gating = step.gating,
                                  .output = Write(step.out)};
    if (const auto& norm = step.norm) {
      result.norm = {norm->subtract_mean, norm->epsilon, Read(norm->scale),
                     Read(norm->shift)};
    }
    return result;
  }

  kernels::CachedAttention operator()(
      const model::CachedAttention& step) const {
    kernels::CachedAttention result = {
        .query = Read(step.q),
        .keys = CacheOf(*step.keys),
        .values = CacheOf(*step.values),
        .position = Read(step.position),
        .index_error = step.position ? index_errors.FlagFor(name) : nullptr,
        .mask = Read(step.mask),
        .scale = step.scale,
        .zero_masked_rows = step.zero_masked_rows,
        .caches_are_idle = step.caches_are_idle,
        .output = Write(step.out)};
    if (const auto& rotation = step.rotation) {
      result.rotation = {Read(rotation->cos), Read(rotation->sin),
                         rotation->pairing};
    }
    return result;
  }

  kernels::Convolution operator()(const model::Convolution& step) const {
    return {.form = step.form,
            .input = Read(step.in),
            .filter = Read(step.filter),
            .bias = Read(step.bias),
            .residual = Read(step.residual),
            .output = Write(step.out),
            .allow_tf32 = loaded.allow_tf32,
            .cudnn_plans = loaded.allow_cudnn ? &loaded.cudnn_plans : nullptr,
            .filter_is_constant = IsWeight(step.filter),
            .upcoming = NextProductsWeights()};
  }

  kernels::Pool operator()(const model::Pool& step) const {
    return {step.pooling, step.window, Read(step.in), Write(step.out)};
  }

  kernels::Resample operator()(const model::Resample& step) const {
    kernels::Resample result = {.input = Read(step.in),
                                .outside = step.outside,
                                .output = Write(step.out)};
    for (const model::Taps& taps : step.axes)
      result.axes.push_back({Read(taps.sources), Read(taps.weights)});
    return result;
  }

  kernels::CachedAttention::Cache CacheOf(
      const model::CacheUpdate& update) const {
    kernels::CachedAttention::Cache cache = {.entry = Read(update.entry),
                                             .present = Write(update.present)};
    if (!IsInPlace(update.present)) cache.past = Read(update.past);
    return cache;
  }

  // Whether this run has the output at the address of the input it updates.
  bool IsInPlace(const View& view) const {
    const model::Buffer& buffer = loaded.plan.buffers[view.buffer];
    return buffer.kind == BufferKind::kOutput &&
           std::ranges::count(outputs_in_place,
                              static_cast<size_t>(buffer.index)) > 0;
  }

  bool IsWeight(const View& view) const {
    return loaded.plan.buffers[view.buffer].kind == BufferKind::kWeight;
  }

  // For the product before to bring into the cache.
  std::span<const std::byte> NextProductsWeights() const {
    for (const model::Step& step : later_steps) {
      const View* b = nullptr;
      if (const auto* product = std::get_if<model::MatMul>(&step.operation))
        b = &product->b;
      if (const auto* image = std::get_if<model::Convolution>(&step.operation))
        b = &image->filter;
      if (b == nullptr) continue;
      if (!IsWeight(*b)) break;
      const model::Buffer& buffer = loaded.plan.buffers[b->buffer];
      return {loaded.weights[buffer.index].get(), buffer.bytes};
    }
    return {};
  }

  kernels::Input Read(const View& view) const {
    const model::Buffer& buffer = loaded.plan.buffers[view.buffer];
    if (buffer.kind == BufferKind::kInput) {
      return {inputs[buffer.index], LayoutOf(view)};
    }
    if (buffer.kind == BufferKind::kWeight) {
      return {{loaded.weights[buffer.index].get(), buffer.bytes},
              LayoutOf(view)};
    }
    return {Write(view).buffer, LayoutOf(view)};
  }

  std::optional<kernels::Input> Read(const std::optional<View>& view) const {
    if (!view) return std::nullopt;
    return Read(*view);
  }

  kernels::Output Write(const View& view) const {
    const model::Buffer& buffer = loaded.plan.buffers[view.buffer];
    if (buffer.kind == BufferKind::kOutput) {
      return {outputs[buffer.index], LayoutOf(view)};
    }
    return {{scratch + buffer.scratch_offset, buffer.bytes}, LayoutOf(view)};
  }

  const LoadedPlan& loaded;
  std::span<const In<std::byte>> inputs;
  std::span<const Out<std::byte>> outputs;
  std::span<const size_t> outputs_in_place;
  std::byte* scratch;
  IndexErrors& index_errors;
  const std::string& name;
  std::span<const model::Step> later_steps;
};

}  // namespace

absl::Status LaunchPlan(Recorder& recorder, const LoadedPlan& plan,
                        std::span<const In<std::byte>> inputs,
                        std::span<const Out<std::byte>> outputs,
                        std::span<const size_t> outputs_in_place,
                        IndexErrors& index_errors) {
  GL_ASSIGN_OR_RETURN(std::byte* const scratch,
                      recorder.Scratch<std::byte>(plan.plan.scratch_bytes));
  std::span<const model::Step> later_steps = plan.plan.steps;
  for (const model::Step& step : plan.plan.steps) {
    later_steps = later_steps.subspan(1);
    const StepTranslator translate = {
        plan,    inputs,       outputs,   outputs_in_place,
        scratch, index_errors, step.name, later_steps};
    const absl::Status launched = std::visit(
        [&](const auto& operation) {
          return kernels::Launch(recorder, translate(operation));
        },
        step.operation);
    if (!launched.ok()) {
      return {launched.code(),
              absl::StrCat("at node '", step.name, "': ", launched.message())};
    }
  }
  return absl::OkStatus();
}

}  // namespace graphlease::executor
