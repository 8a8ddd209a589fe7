// Convolutions as products of their windows and their filter.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "src/base/status_macros.h"
#include "src/kernels/image/convolution_paths.h"
#include "src/kernels/image/convolution_sm80.h"
#include "src/kernels/image/im2col.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/launch/tensor_maps.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/paths.h"
#include "src/tensor/row_pitch.h"

namespace graphlease::kernels {
namespace {

constexpr double kMaxWindowMatrixBytes = 128 << 20;
// The kernel counts in ints, and may add two such numbers.
constexpr double kMaxCount = std::numeric_limits<int32_t>::max() / 2.0;

int64_t PaddedChannels(const View& image) {
  return WholeChunks(image.dims.back(), image.type);
}

int64_t PixelCount(const View& image) {
  return ElementCount(image.dims) / image.dims.back();
}

double PaddedBytes(const View& image) {
  return static_cast<double>(PixelCount(image)) *
         std::max(PaddedChannels(image), RowPitch(image).value_or(0)) *
         SizeOf(image.type);
}

bool FitsInts(const Convolution& convolution) {
  const View& output = convolution.out;
  double most =
      std::max({PaddedBytes(convolution.in), PaddedBytes(convolution.filter),
                static_cast<double>(PixelCount(output))});
  for (size_t i = 0; i < convolution.form.window.size(); ++i) {
    const WindowAxis& axis = convolution.form.window[i];
    most =
        std::max(most, static_cast<double>(output.dims[i + 1]) * axis.stride +
                           static_cast<double>(axis.taps) * axis.dilation +
                           axis.pad_before);
  }
  return most <= kMaxCount;
}

// Whether the kernel can read it as it is: with evenly spaced pixels of whole
// aligned chunks.
bool IsInChunks(const Target& target, const View& image) {
  return PaddedChannels(image) == image.dims.back() && RowPitch(image) &&
         HasAlignedRows(target, image, kChunkBytes);
}

// A dense copy, with zeros up to whole chunks and a `multiple` of channels.
absl::StatusOr<View> Padded(Frame& frame, const View& image,
                            int64_t multiple = 1) {
  const Dims& dims = image.dims;
  return GatherWindows(frame, image, Window(dims.size() - 2), dims, multiple);
}

// `input` is the convolution's, or its padded copy.
ImageWindows WindowsOf(const Convolution& convolution, const View& input) {
  return kernels::WindowsOf(input, convolution.form.window,
                            convolution.out.dims);
}

// From the same first element on.
View Reshaped(const View& view, const Dims& dims, const Dims& strides) {
  return {view.buffer, view.type, view.offset, dims, strides};
}

// Unless the windows are written out, only the start of its a is real.
struct WindowProduct {
  MatMul matmul;
  ops::internal::Product product;
};

// `input` and `filter` are the convolution's, or made by GatherWindows.
WindowProduct WindowProductOf(const Convolution& convolution, const View& input,
                              const View& filter) {
  const int64_t m = PixelCount(convolution.out);
  const int64_t n = filter.dims[0];
  const int64_t k = ElementCount(filter.dims) / n;
  const int64_t out_pitch = RowPitch(convolution.out).value();
  const int64_t residual_pitch =
      RowPitch(convolution.residual.value_or(convolution.out)).value();
  MatMul matmul = {.a = Reshaped(input, {m, k}, {k, 1}),
                   .b = Reshaped(filter, {k, n}, {1, k}),
                   .bias = convolution.bias,
                   .activation = convolution.form.activation,
                   .out = Reshaped(convolution.out, {m, n}, {out_pitch, 1})};
  if (convolution.residual.has_value())
    matmul.residual =
        Reshaped(*convolution.residual, {m, n}, {residual_pitch, 1});
  return {matmul,
          {.type = filter.type,
           .batch = 1,
           .m = m,
           .n = n,
           .k = k,
           .a_storage = {false, k, 0},
           .b_storage = {true, k, 0},
           .residual_storage = {false, residual_pitch, 0},
           .out_storage = {false, out_pitch, 0},
           .allow_tf32 = true}};
}

// Null if it can be computed as a GEMM of its windows and its filter.
const char* ObstacleToGemm(const Target& target,
                           const Convolution& convolution) {
  const ConvolutionForm& form = convolution.form;
  if (form.transposed) return "implicit GEMM takes no transposed convolution";
  if (form.groups != 1) return "implicit GEMM takes no groups";
  if (form.window.size() > 2)
    return "implicit GEMM takes one or two spatial axes";
  if (convolution.filter.type == DataType::kFloat32 &&
      !target.options().allow_tf32)
    return "implicit GEMM in float32 needs use_tf32";
  if (convolution.in.count() == 0) return "the input is empty";
  if (!RowPitch(convolution.out) ||
      (convolution.residual && !RowPitch(*convolution.residual)) ||
      (convolution.bias && !IsDense(*convolution.bias)))
    return "implicit GEMM needs an output with its channels last";
  if (!FitsInts(convolution))
    return "implicit GEMM takes tensors of up to 1 GiB";
  return nullptr;
}

MatMulProblem ProblemOf(const Convolution& convolution) {
  const View& filter = convolution.filter;
  const int64_t n = filter.dims[0];
  MatMulProblem problem = {.type = filter.type,
                           .b_transposed = true,
                           .second_pass = !IsOnePassOnCudnn(convolution),
                           .m = PixelCount(convolution.out),
                           .n = n,
                           .k = PixelCount(filter) / n * PaddedChannels(filter),
                           .activation = convolution.form.activation,
                           .has_residual = convolution.residual.has_value()};
  if (problem.type == DataType::kFloat32)
    problem.allow_tf32 = Tf32Pays(problem);
  return problem;
}

bool TilesBeatCudnn(const MatMulProblem& problem, const Card& device) {
  // In multiply-adds for each multiprocessor.
  const double work = static_cast<double>(problem.m) *
                      std::max<int64_t>(problem.n, MatMulTiling::kWarpColumns) *
                      problem.k / device.multiprocessors;
  return work <= 1.2e6;
}

// Whether its pixels are too small to be read in place, as those of RGB are,
// and its windows few enough to be written out.
bool SuitsWindowMatrix(const Convolution& convolution) {
  const View& filter = convolution.filter;
  const int size = SizeOf(filter.type);
  const double row_bytes =
      WholeChunks(ElementCount(filter.dims) / filter.dims[0], filter.type) *
      size;
  return filter.dims.back() * size < kChunkBytes &&
         row_bytes * PixelCount(convolution.out) <= kMaxWindowMatrixBytes;
}

absl::Status LaunchOnWindowMatrix(Frame& frame,
                                  const Convolution& convolution) {
  const Window& window = convolution.form.window;
  // Each output channel's filter is an image of one window.
  Window whole;
  for (const WindowAxis& axis : window) whole.push_back({.taps = axis.taps});
  Dims one_each(window.size() + 2, 1);
  one_each[0] = convolution.filter.dims[0];
  GL_ASSIGN_OR_RETURN(
      const View filter,
      GatherWindows(frame, convolution.filter, whole, one_each));
  GL_ASSIGN_OR_RETURN(
      const View input,
      GatherWindows(frame, convolution.in, window, convolution.out.dims));
  return Launch(frame, WindowProductOf(convolution, input, filter).matmul);
}

constexpr int64_t kStageDepth = WarpgroupTiling::kStageDepth;

// Whatever the number of channels.
bool CanMapOperands(const Target& target, const Convolution& convolution) {
  const auto [matmul, product] =
      WindowProductOf(convolution, convolution.in, convolution.filter);
  return IsInChunks(target, convolution.in) && IsDense(convolution.filter) &&
         CanMap(WindowsOf(convolution, convolution.in)) &&
         SuitsWarpgroups(target, matmul, product);
}

// The tensor map pads each pixel to whole stages, and the filter is copied to
// match.
absl::Status LaunchPadded(Frame& frame, const Convolution& convolution,
                          const WarpgroupTiling& tiling) {
  GL_ASSIGN_OR_RETURN(const View filter,
                      Padded(frame, convolution.filter, kStageDepth));
  const auto [matmul, product] =
      WindowProductOf(convolution, convolution.in, filter);
  ImageWindows windows = WindowsOf(convolution, convolution.in);
  windows.pixel_bytes =
      static_cast<int>(filter.dims.back() * SizeOf(filter.type));
  return LaunchOnWarpgroups(frame, matmul, product, tiling, windows);
}

}  // namespace

absl::Status LaunchTiled(Frame& frame, const Convolution& convolution,
                         const MatMulTiling& tiling) {
  View filter = convolution.filter;
  if (!IsInChunks(frame, filter) || !IsDense(filter)) {
    GL_ASSIGN_OR_RETURN(filter, Padded(frame, filter));
  }
  View input = convolution.in;
  if (!IsInChunks(frame, input)) {
    GL_ASSIGN_OR_RETURN(input, Padded(frame, input));
  }
  const auto [matmul, product] = WindowProductOf(convolution, input, filter);
  const auto [shape, params] = TiledLaunchOf(frame, matmul, product, tiling);
  return frame.recorder().Launch(
      "convolution",
      TiledConvolutionKernelFor(product.type, ProblemOf(convolution).allow_tf32,
                                tiling.warp_rows),
      shape, frame.Read(input), frame.Read(filter), frame.Read(matmul.bias),
      frame.Read(matmul.residual), frame.Write(matmul.out), params,
      WindowsOf(convolution, input));
}

bool SuitsWarpgroups(const Target& target, const Convolution& convolution) {
  return convolution.in.dims.back() % kStageDepth == 0 &&
         CanMapOperands(target, convolution);
}

absl::Status LaunchOnWarpgroups(Frame& frame, const Convolution& convolution,
                                const WarpgroupTiling& tiling) {
  const auto [matmul, product] =
      WindowProductOf(convolution, convolution.in, convolution.filter);
  return LaunchOnWarpgroups(frame, matmul, product, tiling,
                            WindowsOf(convolution, convolution.in));
}

Offer OfferFewChannels(const Target& target, const Convolution& convolution) {
  const int64_t channels = convolution.in.dims.back();
  if (channels >= kStageDepth ||
      (channels * SizeOf(convolution.in.type) >= kChunkBytes &&
       TilesBeatCudnn(ProblemOf(convolution), target.device())))
    return Decline();
  return OfferDirect(target, convolution);
}

Offer OfferIm2col(const Target& target, const Convolution& convolution) {
  if (const char* obstacle = ObstacleToGemm(target, convolution))
    return Decline(obstacle);
  if (!SuitsWindowMatrix(convolution)) return Decline();
  return Always<LaunchOnWindowMatrix>(target, convolution);
}

Offer OfferWarpgroups(const Target& target, const Convolution& convolution) {
  if (const char* obstacle = ObstacleToGemm(target, convolution))
    return Decline(obstacle);
  if (!SuitsWarpgroups(target, convolution)) return Decline();
  const std::optional<WarpgroupTiling> tiling =
      ChooseWarpgroupTiling(ProblemOf(convolution), target.device());
  if (!tiling.has_value()) return Decline();
  return {[=, &convolution](Frame& frame) {
            return LaunchOnWarpgroups(frame, convolution, *tiling);
          },
          VariantOf(*tiling)};
}

Offer OfferPaddedWarpgroups(const Target& target,
                            const Convolution& convolution) {
  if (const char* obstacle = ObstacleToGemm(target, convolution))
    return Decline(obstacle);
  const int64_t channels = convolution.in.dims.back();
  const int64_t padded = DivideRoundingUp(channels, kStageDepth) * kStageDepth;
  // More zeros are worth it where cuDNN would need a second pass.
  const int64_t least_eighths = IsOnePassOnCudnn(convolution) ? 6 : 5;
  if (8 * channels < least_eighths * padded ||
      !CanMapOperands(target, convolution))
    return Decline();
  MatMulProblem problem = ProblemOf(convolution);
  problem.k = problem.k / channels * padded;
  const std::optional<WarpgroupTiling> tiling =
      ChooseWarpgroupTiling(problem, target.device());
  if (!tiling.has_value()) return Decline();
  return InScratchScope({[=, &convolution](Frame& frame) {
                           return LaunchPadded(frame, convolution, *tiling);
                         },
                         "padded channels"});
}

Offer OfferSmallTiles(const Target& target, const Convolution& convolution) {
  if (const char* obstacle = ObstacleToGemm(target, convolution))
    return Decline(obstacle);
  MatMulProblem problem = ProblemOf(convolution);
  // A sequence has a new length at nearly every run, and cuDNN takes longer to
  // set one up than these tiles lose in ten runs.
  constexpr int64_t kSequenceAllowance = 16;
  if (convolution.form.window.size() == 1 && problem.type == DataType::kFloat32)
    problem.m /= kSequenceAllowance;
  if (!TilesBeatCudnn(problem, target.device())) return Decline();
  return OfferTiles(target, convolution);
}

Offer OfferTiles(const Target& target, const Convolution& convolution) {
  if (const char* obstacle = ObstacleToGemm(target, convolution))
    return Decline(obstacle);
  const std::optional<MatMulTiling> tiling =
      ChooseTiling(ProblemOf(convolution), target.device());
  if (!tiling.has_value())
    return Decline("implicit GEMM does not take these sizes");
  return {[=, &convolution](Frame& frame) {
            return LaunchTiled(frame, convolution, *tiling);
          },
          tiling->k_blocks > 1 ? "split-K" : ""};
}

}  // namespace graphlease::kernels
