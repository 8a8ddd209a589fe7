#include "src/kernels/image/image.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/recorder/library_support.h"
#include "src/kernels/image/convolution_paths.h"
#include "src/kernels/image/image_kernels.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

// The output has the input's type, rank and batch.
absl::Status CheckImages(const Checker& checker, const Input& input,
                         const Output& output, size_t spatial_axes) {
  if (spatial_axes < 1 || spatial_axes > kMaxSpatialAxes) {
    return checker.Refuse(absl::StrCat("it takes 1 to ", kMaxSpatialAxes,
                                       " spatial axes, not ", spatial_axes));
  }
  const size_t rank = spatial_axes + 2;
  GL_RETURN_IF_ERROR(checker.Check(
      "input", input, {.kind = Expected::Kind::kFloat, .rank = rank}));
  GL_RETURN_IF_ERROR(checker.Check("output", output,
                                   {.type = input.layout.type, .rank = rank}));
  return input.layout.dims[0] == output.layout.dims[0]
             ? absl::OkStatus()
             : checker.Refuse("its input and output differ in batch size");
}

absl::Status CheckSameChannels(const Checker& checker, const Input& input,
                               const Output& output) {
  return input.layout.dims.back() == output.layout.dims.back()
             ? absl::OkStatus()
             : checker.Refuse("its input and output differ in channels");
}

absl::Status CheckWindow(const Checker& checker, const Window& window) {
  for (const WindowAxis& axis : window) {
    if (std::min({axis.taps, axis.stride, axis.dilation}) < 1 ||
        std::max({axis.taps, axis.stride, axis.dilation}) > kMaxWindowValue ||
        std::min(axis.pad_before, axis.pad_after) < 0) {
      return checker.Refuse(
          absl::StrCat("taps, strides and dilations must be from 1 to ",
                       kMaxWindowValue, ", and pads must not be negative"));
    }
  }
  return absl::OkStatus();
}

absl::Status Check(Recorder& recorder, const Convolution& convolution) {
  const Checker checker(recorder, "Convolution");
  const ConvolutionForm& form = convolution.form;
  GL_RETURN_IF_ERROR(CheckImages(checker, convolution.input, convolution.output,
                                 form.window.size()));
  GL_RETURN_IF_ERROR(CheckWindow(checker, form.window));
  const Layout& output = convolution.output.layout;
  const int64_t from = convolution.input.layout.dims.back();
  const int64_t to = output.dims.back();
  if (form.groups < 1 || from % form.groups != 0 || to % form.groups != 0) {
    return checker.Refuse(absl::StrCat(from, " and ", to,
                                       " channels do not divide into ",
                                       form.groups, " groups"));
  }
  Dims filter = {form.transposed ? from : to};
  for (const WindowAxis& axis : form.window) filter.push_back(axis.taps);
  filter.push_back((form.transposed ? to : from) / form.groups);
  GL_RETURN_IF_ERROR(checker.Check("filter", convolution.filter,
                                   {.type = output.type, .dims = filter}));
  GL_RETURN_IF_ERROR(checker.Check("bias", convolution.bias,
                                   {.type = output.type, .dims = Dims{to}}));
  return checker.Check("residual", convolution.residual,
                       {.type = output.type, .dims = output.dims});
}

// The spatial axes that a tensor lacks come first, with an extent of one.
ImageLayout ImageLayoutOf(const Layout& layout) {
  ImageLayout image = {.offset = ByteOffset(layout)};
  std::ranges::fill(image.extents, 1);
  const int rank = static_cast<int>(layout.dims.size());
  for (int axis = 0; axis < rank; ++axis) {
    const int place = axis == 0 ? 0 : axis + kImageAxes - rank;
    image.extents[place] = layout.dims[axis];
    image.strides[place] = ByteStride(layout, axis);
  }
  return image;
}

void SetWindow(const Window& window, WindowAxis (&axes)[kMaxSpatialAxes]) {
  std::ranges::copy_backward(window, std::end(axes));
}

absl::Status LaunchGeneral(Recorder& recorder, const Convolution& convolution) {
  const ConvolutionForm& form = convolution.form;
  const Layout& output = convolution.output.layout;
  ConvolutionParams params = {
      .count = ElementCount(output.dims),
      .group_inputs = convolution.input.layout.dims.back() / form.groups,
      .group_outputs = output.dims.back() / form.groups,
      .relu = form.relu,
      .input = ImageLayoutOf(convolution.input.layout),
      .filter = ImageLayoutOf(convolution.filter.layout),
      .output = ImageLayoutOf(output)};
  SetWindow(form.window, params.window);
  In<std::byte> bias;
  if (convolution.bias.has_value()) {
    bias = convolution.bias->buffer;
    params.has_bias = true;
    params.bias =
        ImageLayoutOf(RepeatRow(convolution.bias->layout, output.dims));
  }
  In<std::byte> residual;
  if (convolution.residual.has_value()) {
    residual = convolution.residual->buffer;
    params.has_residual = true;
    params.residual = ImageLayoutOf(convolution.residual->layout);
  }
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.count));
  return recorder.Launch(
      "convolution", ConvolutionKernelFor(output.type, form.transposed), shape,
      convolution.input.buffer, convolution.filter.buffer, bias, residual,
      convolution.output.buffer, params);
}

// Makes each four channels one element.
void GroupInQuads(ImageLayout& image) {
  image.extents[kImageAxes - 1] /= 4;
  image.strides[kImageAxes - 1] *= 4;
}

}  // namespace

bool IsDense(const Layout& layout) {
  const Dims dense = DenseLayout(layout.type, layout.dims).strides;
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (layout.dims[axis] != 1 && layout.strides[axis] != dense[axis])
      return false;
  }
  return true;
}

bool HasDenseResults(const Convolution& convolution) {
  return IsDense(convolution.output.layout) &&
         (!convolution.bias || IsDense(convolution.bias->layout)) &&
         (!convolution.residual || IsDense(convolution.residual->layout));
}

absl::Status Launch(Recorder& recorder, const Convolution& convolution) {
  GL_RETURN_IF_ERROR(Check(recorder, convolution));
  if (ElementCount(convolution.output.layout.dims) == 0)
    return absl::OkStatus();
  const internal::DeviceTraits& device = internal::DeviceOf(recorder);
  const std::optional<MatMulProblem> problem = WindowProblemOf(convolution);
  if (problem.has_value()) {
    if (SuitsWindowMatrix(convolution))
      return LaunchOnWindowMatrix(recorder, convolution);
    const std::optional<WarpgroupTiling> tiling =
        ChooseWarpgroupTiling(*problem, device);
    if (tiling.has_value() && SuitsWarpgroups(recorder, convolution))
      return LaunchOnWarpgroups(recorder, convolution, *tiling);
  }
  if (!problem.has_value() || !TilesBeatCudnn(*problem, device)) {
    GL_ASSIGN_OR_RETURN(const bool launched, TryOnCudnn(recorder, convolution));
    if (launched) return absl::OkStatus();
  }
  const std::optional<MatMulTiling> tiling =
      problem.has_value() ? ChooseTiling(*problem, device) : std::nullopt;
  return tiling.has_value() ? LaunchTiled(recorder, convolution, *tiling)
                            : LaunchGeneral(recorder, convolution);
}

absl::Status Launch(Recorder& recorder, const Pool& pool) {
  const Checker checker(recorder, "Pool");
  GL_RETURN_IF_ERROR(
      CheckImages(checker, pool.input, pool.output, pool.window.size()));
  GL_RETURN_IF_ERROR(CheckSameChannels(checker, pool.input, pool.output));
  GL_RETURN_IF_ERROR(CheckWindow(checker, pool.window));
  const Layout& output = pool.output.layout;
  PoolParams params = {.count = ElementCount(output.dims),
                       .pooling = pool.pooling,
                       .input = ImageLayoutOf(pool.input.layout),
                       .output = ImageLayoutOf(output)};
  if (params.count == 0) return absl::OkStatus();
  SetWindow(pool.window, params.window);
  const int quad_bytes = 4 * SizeOf(output.type);
  const bool in_quads =
      output.dims.back() % 4 == 0 &&
      HasAlignedRows(recorder, pool.input.buffer, pool.input.layout,
                     quad_bytes) &&
      HasAlignedRows(recorder, pool.output.buffer, output, quad_bytes);
  if (in_quads) {
    params.count /= 4;
    GroupInQuads(params.input);
    GroupInQuads(params.output);
  }
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.count));
  return recorder.Launch("pool", PoolKernelFor(output.type, in_quads), shape,
                         pool.input.buffer, pool.output.buffer, params);
}

absl::Status Launch(Recorder& recorder, const Resample& resample) {
  const Checker checker(recorder, "Resample");
  const size_t axes = resample.axes.size();
  GL_RETURN_IF_ERROR(
      CheckImages(checker, resample.input, resample.output, axes));
  GL_RETURN_IF_ERROR(
      CheckSameChannels(checker, resample.input, resample.output));
  const Layout& output = resample.output.layout;
  ResampleParams params = {.count = ElementCount(output.dims),
                           .outside = resample.outside,
                           .input = ImageLayoutOf(resample.input.layout),
                           .output = ImageLayoutOf(output)};
  std::array<In<std::byte>, kMaxSpatialAxes> sources;
  std::array<In<std::byte>, kMaxSpatialAxes> weights;
  const auto table_of = [](const Layout& layout) {
    return TableLayout{ByteOffset(layout), ByteStride(layout, 0),
                       ByteStride(layout, 1)};
  };
  for (size_t i = 0; i < axes; ++i) {
    const Taps& taps = resample.axes[i];
    const Dims& given = taps.sources.layout.dims;
    const Dims dims = {output.dims[i + 1], given.empty() ? 0 : given.back()};
    GL_RETURN_IF_ERROR(checker.Check("sources", taps.sources,
                                     {.type = DataType::kInt32, .dims = dims}));
    GL_RETURN_IF_ERROR(checker.Check(
        "weights", taps.weights, {.type = DataType::kFloat32, .dims = dims}));
    const size_t place = kMaxSpatialAxes - axes + i;
    sources[place] = taps.sources.buffer;
    weights[place] = taps.weights.buffer;
    params.axes[place] = {true, dims[1], table_of(taps.sources.layout),
                          table_of(taps.weights.layout)};
  }
  if (params.count == 0) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.count));
  return recorder.Launch("resample", ResampleKernelFor(output.type), shape,
                         resample.input.buffer, sources[0], weights[0],
                         sources[1], weights[1], sources[2], weights[2],
                         resample.output.buffer, params);
}

}  // namespace graphlease::kernels
