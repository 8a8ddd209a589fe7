#include "src/ops/device/convolution_tiled.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "src/base/status_macros.h"
#include "src/ops/convolution_paths.h"
#include "src/ops/launch_shapes.h"
#include "src/ops/matmul_paths.h"
#include "src/ops/traversal.h"

namespace graphlease::kernels {
namespace {

constexpr int kChunkBytes = 16;
// The kernel counts in ints, and may add two such numbers.
constexpr double kMaxCount = std::numeric_limits<int32_t>::max() / 2.0;

int64_t PaddedChannels(const Layout& image) {
  const int64_t per_chunk = kChunkBytes / SizeOf(image.type);
  return DivideRoundingUp(image.dims.back(), per_chunk) * per_chunk;
}

int64_t PixelCount(const Layout& image) {
  return ElementCount(image.dims) / image.dims.back();
}

bool FitsInts(const Convolution& convolution) {
  const Layout& input = convolution.input.layout;
  const Layout& output = convolution.output.layout;
  const double pixel_bytes = PaddedChannels(input) * SizeOf(input.type);
  double most =
      std::max<double>(PixelCount(input) * pixel_bytes, PixelCount(output));
  for (size_t i = 0; i < convolution.form.window.size(); ++i) {
    const WindowAxis& axis = convolution.form.window[i];
    most =
        std::max(most, static_cast<double>(output.dims[i + 1]) * axis.stride +
                           static_cast<double>(axis.taps) * axis.dilation +
                           axis.pad_before);
  }
  return most <= kMaxCount;
}

// Whether the kernel can read it as it is: dense, and with whole aligned chunks
// for each pixel.
bool IsInChunks(Recorder& recorder, const Input& image) {
  return PaddedChannels(image.layout) == image.layout.dims.back() &&
         IsDense(image.layout) &&
         HasAlignedRows(recorder, image.buffer, image.layout, kChunkBytes);
}

absl::StatusOr<Input> InChunks(Recorder& recorder, const Input& image) {
  if (IsInChunks(recorder, image)) return image;
  return PadChannels(recorder, image, PaddedChannels(image.layout));
}

TiledWindows WindowsOf(const Convolution& convolution) {
  const Window& window = convolution.form.window;
  const Layout& input = convolution.input.layout;
  const auto axis_of = [&](size_t i) {
    return TiledWindows::Axis{
        static_cast<int>(input.dims[i + 1]),
        static_cast<int>(convolution.output.layout.dims[i + 1]),
        static_cast<int>(window[i].taps),
        static_cast<int>(window[i].stride),
        static_cast<int>(window[i].dilation),
        static_cast<int>(window[i].pad_before)};
  };
  return {window.size() == 2 ? axis_of(0) : TiledWindows::Axis(),
          axis_of(window.size() - 1),
          static_cast<int>(PaddedChannels(input) * SizeOf(input.type))};
}

// The same elements of a dense tensor.
template <typename Tensor>
Tensor Reshaped(const Tensor& tensor, const Dims& dims, const Dims& strides) {
  return {tensor.buffer,
          {tensor.layout.type, tensor.layout.offset, dims, strides}};
}

}  // namespace

std::optional<MatMulProblem> TiledProblemOf(const Convolution& convolution) {
  const ConvolutionForm& form = convolution.form;
  const Layout& filter = convolution.filter.layout;
  if (form.transposed || form.groups != 1 || form.window.size() > 2 ||
      (filter.type == DataType::kFloat32 && !convolution.allow_tf32) ||
      ElementCount(convolution.input.layout.dims) == 0 ||
      !HasDenseResults(convolution) || !FitsInts(convolution))
    return std::nullopt;
  const int64_t n = filter.dims[0];
  return MatMulProblem{.type = filter.type,
                       .b_transposed = true,
                       .m = PixelCount(convolution.output.layout),
                       .n = n,
                       .k = PixelCount(filter) / n * PaddedChannels(filter)};
}

bool TilesBeatCudnn(const MatMulProblem& problem,
                    const internal::DeviceTraits& device) {
  // In multiply-adds for each multiprocessor.
  const double work = static_cast<double>(problem.m) *
                      std::max<int64_t>(problem.n, MatMulTiling::kWarpColumns) *
                      problem.k / device.multiprocessors;
  return work <= 1.2e6;
}

absl::Status LaunchTiled(Recorder& recorder, const Convolution& convolution,
                         const MatMulTiling& tiling) {
  const std::optional<MatMulProblem> problem = TiledProblemOf(convolution);
  if (!problem.has_value())
    return absl::InternalError("this convolution is no tiled product");
  const int64_t m = problem->m;
  const int64_t n = problem->n;
  const int64_t k = problem->k;
  GL_ASSIGN_OR_RETURN(const Input filter,
                      InChunks(recorder, convolution.filter));
  GL_ASSIGN_OR_RETURN(const Input input, InChunks(recorder, convolution.input));

  MatMul matmul = {.a = Reshaped(input, {m, k}, {k, 1}),
                   .b = Reshaped(filter, {k, n}, {1, k}),
                   .output = Reshaped(convolution.output, {m, n}, {n, 1}),
                   .bias = convolution.bias,
                   .activation = convolution.form.relu ? Activation::kRelu
                                                       : Activation::kNone,
                   .b_is_constant = convolution.filter_is_constant &&
                                    IsInChunks(recorder, convolution.filter)};
  if (convolution.residual.has_value())
    matmul.residual = Reshaped(*convolution.residual, {m, n}, {n, 1});
  const ops::internal::Product product = {.type = problem->type,
                                          .batch = 1,
                                          .m = m,
                                          .n = n,
                                          .k = k,
                                          .a_storage = {false, k, 0},
                                          .b_storage = {true, k, 0},
                                          .residual_storage = {false, n, 0},
                                          .out_storage = {false, n, 0},
                                          .allow_tf32 = true};
  const auto [shape, params] = TiledLaunchOf(recorder, matmul, product, tiling);
  return recorder.Launch(
      "convolution", TiledConvolutionKernelFor(problem->type, tiling.warp_rows),
      shape, input.buffer, filter.buffer, BufferOf(matmul.bias),
      BufferOf(matmul.residual), matmul.output.buffer, params,
      WindowsOf(convolution));
}

}  // namespace graphlease::kernels
