#include "src/kernels/image/image.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/image/convolution_paths.h"
#include "src/kernels/image/image_kernels.h"
#include "src/kernels/image/pooling.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

// The output has the input's type, rank and batch.
absl::Status CheckImages(const Checker& checker, const View& input,
                         const View& output, size_t spatial_axes) {
  if (spatial_axes < 1 || spatial_axes > kMaxSpatialAxes) {
    return checker.Refuse(absl::StrCat("it takes 1 to ", kMaxSpatialAxes,
                                       " spatial axes, not ", spatial_axes));
  }
  const size_t rank = spatial_axes + 2;
  GL_RETURN_IF_ERROR(checker.Check(
      "input", input, {.kind = Expected::Kind::kFloat, .rank = rank}));
  GL_RETURN_IF_ERROR(checker.CheckOutput("output", output,
                                         {.type = input.type, .rank = rank}));
  return input.dims[0] == output.dims[0]
             ? absl::OkStatus()
             : checker.Refuse("its input and output differ in batch size");
}

absl::Status CheckSameChannels(const Checker& checker, const View& input,
                               const View& output) {
  return input.dims.back() == output.dims.back()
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

absl::Status Check(const Target& target, const Convolution& convolution) {
  const Checker checker(target, "Convolution");
  const ConvolutionForm& form = convolution.form;
  GL_RETURN_IF_ERROR(CheckImages(checker, convolution.in, convolution.out,
                                 form.window.size()));
  GL_RETURN_IF_ERROR(CheckWindow(checker, form.window));
  const View& output = convolution.out;
  const int64_t from = convolution.in.dims.back();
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
ImageLayout ImageLayoutOf(const View& view) {
  ImageLayout image = {.offset = ByteOffset(view)};
  std::ranges::fill(image.extents, 1);
  const int rank = static_cast<int>(view.dims.size());
  for (int axis = 0; axis < rank; ++axis) {
    const int place = axis == 0 ? 0 : axis + kImageAxes - rank;
    image.extents[place] = view.dims[axis];
    image.strides[place] = ByteStride(view, axis);
  }
  return image;
}

void SetWindow(const Window& window, WindowAxis (&axes)[kMaxSpatialAxes]) {
  std::ranges::copy_backward(window, std::end(axes));
}

absl::Status LaunchGeneral(Frame& frame, const Convolution& convolution) {
  const ConvolutionForm& form = convolution.form;
  const View& output = convolution.out;
  ConvolutionParams params = {
      .count = ElementCount(output.dims),
      .group_inputs = convolution.in.dims.back() / form.groups,
      .group_outputs = output.dims.back() / form.groups,
      .overflow = frame.OverflowFlag(output),
      .activation = form.activation,
      .input = ImageLayoutOf(convolution.in),
      .filter = ImageLayoutOf(convolution.filter),
      .output = ImageLayoutOf(output)};
  SetWindow(form.window, params.window);
  if (convolution.bias.has_value()) {
    params.has_bias = true;
    params.bias = ImageLayoutOf(RepeatRow(*convolution.bias, output.dims));
  }
  if (convolution.residual.has_value()) {
    params.has_residual = true;
    params.residual = ImageLayoutOf(*convolution.residual);
  }
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.count));
  return frame.recorder().Launch(
      "convolution", ConvolutionKernelFor(output.type, form.transposed), shape,
      frame.Read(convolution.in), frame.Read(convolution.filter),
      frame.Read(convolution.bias), frame.Read(convolution.residual),
      frame.Write(convolution.out), params);
}

// Makes four channels one element where the layouts allow, and returns how many
// an element has.
template <typename Params>
int GroupChannels(const Target& target, const View& input, const View& output,
                  Params& params) {
  const int bytes = 4 * SizeOf(output.type);
  const bool in_quads = output.dims.back() % 4 == 0 &&
                        HasAlignedRows(target, input, bytes) &&
                        HasAlignedRows(target, output, bytes);
  const int lanes = in_quads ? 4 : 1;
  params.count /= lanes;
  for (ImageLayout* image : {&params.input, &params.output}) {
    image->extents[kImageAxes - 1] /= lanes;
    image->strides[kImageAxes - 1] *= lanes;
  }
  return lanes;
}

absl::Status Check(const Target& target, const Pool& pool) {
  const Checker checker(target, "Pool");
  GL_RETURN_IF_ERROR(
      CheckImages(checker, pool.in, pool.out, pool.window.size()));
  GL_RETURN_IF_ERROR(CheckSameChannels(checker, pool.in, pool.out));
  return CheckWindow(checker, pool.window);
}

absl::Status LaunchPool(Frame& frame, const Pool& pool) {
  const View& output = pool.out;
  PoolParams params = {.count = ElementCount(output.dims),
                       .pooling = pool.pooling,
                       .input = ImageLayoutOf(pool.in),
                       .output = ImageLayoutOf(output)};

  SetWindow(pool.window, params.window);
  const int lanes = GroupChannels(frame, pool.in, output, params);
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.count));
  return frame.recorder().Launch("pool", PoolKernelFor(output.type, lanes),
                                 shape, frame.Read(pool.in),
                                 frame.Write(pool.out), params);
}

absl::Status Check(const Target& target, const Resample& resample) {
  const Checker checker(target, "Resample");
  const size_t axes = resample.axes.size();
  GL_RETURN_IF_ERROR(CheckImages(checker, resample.in, resample.out, axes));
  GL_RETURN_IF_ERROR(CheckSameChannels(checker, resample.in, resample.out));
  for (size_t i = 0; i < axes; ++i) {
    const Taps& taps = resample.axes[i];
    const Dims& given = taps.sources.dims;
    const Dims dims = {resample.out.dims[i + 1],
                       given.empty() ? 0 : given.back()};
    GL_RETURN_IF_ERROR(checker.Check("sources", taps.sources,
                                     {.type = DataType::kInt32, .dims = dims}));
    GL_RETURN_IF_ERROR(checker.Check(
        "weights", taps.weights, {.type = DataType::kFloat32, .dims = dims}));
  }
  return absl::OkStatus();
}

absl::Status LaunchResample(Frame& frame, const Resample& resample) {
  const size_t axes = resample.axes.size();
  const View& output = resample.out;
  ResampleParams params = {.count = ElementCount(output.dims),
                           .outside = resample.outside,
                           .overflow = frame.OverflowFlag(output),
                           .input = ImageLayoutOf(resample.in),
                           .output = ImageLayoutOf(output)};
  std::array<In<std::byte>, kMaxSpatialAxes> sources;
  std::array<In<std::byte>, kMaxSpatialAxes> weights;
  const auto table_of = [](const View& view) {
    return TableLayout{ByteOffset(view), ByteStride(view, 0),
                       ByteStride(view, 1)};
  };
  for (size_t i = 0; i < axes; ++i) {
    const Taps& taps = resample.axes[i];
    const size_t place = kMaxSpatialAxes - axes + i;
    sources[place] = frame.Read(taps.sources);
    weights[place] = frame.Read(taps.weights);
    params.axes[place] = {true, taps.sources.dims[1], table_of(taps.sources),
                          table_of(taps.weights)};
  }

  const int lanes = GroupChannels(frame, resample.in, output, params);
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.count));
  return frame.recorder().Launch(
      "resample", ResampleKernelFor(output.type, lanes), shape,
      frame.Read(resample.in), sources[0], weights[0], sources[1], weights[1],
      sources[2], weights[2], frame.Write(resample.out), params);
}

// Where adjacent threads have adjacent channels, a large image is transposed
// first.
template <auto kOffer, auto kLaunch, typename Step>
Offer OfferInOrderOfOutput(const Target& target, const Step& given) {
  if (given.in.strides.back() == 1 || given.out.strides.back() != 1 ||
      given.in.dims.back() % 4 != 0 || !FillsDevice(target, given.in)) {
    const Offer offer = kOffer(target, given);
    return offer.launch ? offer : Always<kLaunch>(target, given);
  }
  return InScratchScope({[&given](Frame& frame) -> absl::Status {
    Step step = given;
    GL_ASSIGN_OR_RETURN(step.in, frame.Scratch(given.in.type, given.in.dims));
    GL_RETURN_IF_ERROR(Copy(frame, given.in, step.in));
    return OfferInOrderOfOutput<kOffer, kLaunch>(frame, step).launch(frame);
  }});
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target,
                              const Convolution& convolution) {
  static constexpr Candidate<Convolution> kCandidates[] = {
      {"depthwise convolution", OfferDepthwise},
      {"direct convolution with mma.sync", OfferFewChannels},
      {"im2col and GEMM", OfferIm2col},
      {"implicit GEMM with WGMMA and TMA", OfferWarpgroups},
      {"implicit GEMM with mma.sync", OfferSmallTiles},
      {"implicit GEMM with WGMMA and TMA", OfferPaddedWarpgroups},
      {"cuDNN", OfferCudnn, Tier::kLibrary},
      {"implicit GEMM with mma.sync", OfferTiles},
      {"general convolution", Always<LaunchGeneral>, Tier::kGeneral}};
  GL_RETURN_IF_ERROR(Check(target, convolution));
  return FirstThatApplies(kCandidates, target, convolution);
}

absl::StatusOr<Choice> Choose(const Target& target, const Pool& pool) {
  static constexpr Candidate<Pool> kCandidates[] = {
      {"pooling", OfferInOrderOfOutput<OfferPixelPool, LaunchPool>}};
  GL_RETURN_IF_ERROR(Check(target, pool));
  return FirstThatApplies(kCandidates, target, pool);
}

absl::StatusOr<Choice> Choose(const Target& target, const Resample& resample) {
  static constexpr Candidate<Resample> kCandidates[] = {
      {"resampling", OfferInOrderOfOutput<OfferPixelResample, LaunchResample>}};
  GL_RETURN_IF_ERROR(Check(target, resample));
  return FirstThatApplies(kCandidates, target, resample);
}

}  // namespace graphlease::kernels
