// Convolutions as products of their windows and their filter.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "src/base/status_macros.h"
#include "src/kernels/image/convolution_paths.h"
#include "src/kernels/image/convolution_sm80.h"
#include "src/kernels/image/im2col.h"
#include "src/kernels/launch/tensor_maps.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/paths.h"

namespace graphlease::kernels {
namespace {

constexpr double kMaxWindowMatrixBytes = 128 << 20;
// The kernel counts in ints, and may add two such numbers.
constexpr double kMaxCount = std::numeric_limits<int32_t>::max() / 2.0;

int64_t PaddedChannels(const Layout& image) {
  return WholeChunks(image.dims.back(), image.type);
}

int64_t PixelCount(const Layout& image) {
  return ElementCount(image.dims) / image.dims.back();
}

double PaddedBytes(const Layout& image) {
  return static_cast<double>(PixelCount(image)) * PaddedChannels(image) *
         SizeOf(image.type);
}

bool FitsInts(const Convolution& convolution) {
  const Layout& output = convolution.output.layout;
  double most = std::max({PaddedBytes(convolution.input.layout),
                          PaddedBytes(convolution.filter.layout),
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

// Whether the kernel can read it as it is: dense, and with whole aligned chunks
// for each pixel.
bool IsInChunks(Recorder& recorder, const Input& image) {
  return PaddedChannels(image.layout) == image.layout.dims.back() &&
         IsDense(image.layout) &&
         HasAlignedRows(recorder, image.buffer, image.layout, kChunkBytes);
}

absl::StatusOr<Input> InChunks(Recorder& recorder, const Input& image) {
  if (IsInChunks(recorder, image)) return image;
  const Dims& dims = image.layout.dims;
  return GatherWindows(recorder, image, Window(dims.size() - 2), dims);
}

// `input` is the convolution's, or its padded copy.
ImageWindows WindowsOf(const Convolution& convolution, const Input& input) {
  return WindowsOf(input.layout, convolution.form.window,
                   convolution.output.layout.dims);
}

// The same elements of a dense tensor.
template <typename Tensor>
Tensor Reshaped(const Tensor& tensor, const Dims& dims, const Dims& strides) {
  return {tensor.buffer,
          {tensor.layout.type, tensor.layout.offset, dims, strides}};
}

// Unless the windows are written out, only the start of its a is real.
struct WindowProduct {
  MatMul matmul;
  ops::internal::Product product;
};

// `input` and `filter` are the convolution's, or made by GatherWindows.
WindowProduct WindowProductOf(const Convolution& convolution,
                              const Input& input, const Input& filter) {
  const int64_t m = PixelCount(convolution.output.layout);
  const int64_t n = filter.layout.dims[0];
  const int64_t k = ElementCount(filter.layout.dims) / n;
  MatMul matmul = {.a = Reshaped(input, {m, k}, {k, 1}),
                   .b = Reshaped(filter, {k, n}, {1, k}),
                   .output = Reshaped(convolution.output, {m, n}, {n, 1}),
                   .bias = convolution.bias,
                   .activation = convolution.form.relu ? Activation::kRelu
                                                       : Activation::kNone,
                   .b_is_constant = convolution.filter_is_constant,
                   .upcoming = convolution.upcoming};
  if (convolution.residual.has_value())
    matmul.residual = Reshaped(*convolution.residual, {m, n}, {n, 1});
  return {matmul,
          {.type = filter.layout.type,
           .batch = 1,
           .m = m,
           .n = n,
           .k = k,
           .a_storage = {false, k, 0},
           .b_storage = {true, k, 0},
           .residual_storage = {false, n, 0},
           .out_storage = {false, n, 0},
           .allow_tf32 = true}};
}

}  // namespace

std::optional<MatMulProblem> WindowProblemOf(const Convolution& convolution) {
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
  GL_ASSIGN_OR_RETURN(const Input filter,
                      InChunks(recorder, convolution.filter));
  GL_ASSIGN_OR_RETURN(const Input input, InChunks(recorder, convolution.input));
  auto [matmul, product] = WindowProductOf(convolution, input, filter);
  if (!IsInChunks(recorder, convolution.filter)) matmul.b_is_constant = false;
  const auto [shape, params] = TiledLaunchOf(recorder, matmul, product, tiling);
  return recorder.Launch(
      "convolution", TiledConvolutionKernelFor(product.type, tiling.warp_rows),
      shape, input.buffer, filter.buffer, BufferOf(matmul.bias),
      BufferOf(matmul.residual), matmul.output.buffer, params,
      WindowsOf(convolution, input));
}

bool SuitsWarpgroups(Recorder& recorder, const Convolution& convolution) {
  const Layout& input = convolution.input.layout;
  const auto [matmul, product] =
      WindowProductOf(convolution, convolution.input, convolution.filter);
  return input.dims.back() % WarpgroupTiling::kStageDepth == 0 &&
         IsDense(input) && IsDense(convolution.filter.layout) &&
         CanMap(WindowsOf(convolution, convolution.input)) &&
         SuitsWarpgroups(recorder, matmul, product);
}

absl::Status LaunchOnWarpgroups(Recorder& recorder,
                                const Convolution& convolution,
                                const WarpgroupTiling& tiling) {
  const auto [matmul, product] =
      WindowProductOf(convolution, convolution.input, convolution.filter);
  return LaunchOnWarpgroups(recorder, matmul, product, tiling,
                            WindowsOf(convolution, convolution.input));
}

bool SuitsWindowMatrix(const Convolution& convolution) {
  const Layout& filter = convolution.filter.layout;
  const int size = SizeOf(filter.type);
  const double row_bytes =
      WholeChunks(ElementCount(filter.dims) / filter.dims[0], filter.type) *
      size;
  return filter.dims.back() * size < kChunkBytes &&
         row_bytes * PixelCount(convolution.output.layout) <=
             kMaxWindowMatrixBytes;
}

absl::Status LaunchOnWindowMatrix(Recorder& recorder,
                                  const Convolution& convolution) {
  const Window& window = convolution.form.window;
  // Each output channel's filter is an image of one window.
  Window whole;
  for (const WindowAxis& axis : window) whole.push_back({.taps = axis.taps});
  Dims one_each(window.size() + 2, 1);
  one_each[0] = convolution.filter.layout.dims[0];
  GL_ASSIGN_OR_RETURN(
      const Input filter,
      GatherWindows(recorder, convolution.filter, whole, one_each));
  GL_ASSIGN_OR_RETURN(const Input input,
                      GatherWindows(recorder, convolution.input, window,
                                    convolution.output.layout.dims));
  MatMul matmul = WindowProductOf(convolution, input, filter).matmul;
  matmul.allow_tf32 = convolution.allow_tf32;
  matmul.b_is_constant = false;
  return Launch(recorder, matmul);
}

}  // namespace graphlease::kernels
