#include "src/kernels/norm/residual.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "src/base/status_macros.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/norm/residual_kernel.h"

namespace graphlease::kernels {
namespace {

using Params = ResidualNormParams;

// The addends by their parts in the kernel.
struct Terms {
  const Input* first = nullptr;
  const Input* second = nullptr;
  const Input* bias = nullptr;
};

bool RepeatsOneRow(const Layout& layout) {
  for (size_t axis = 0; axis + 1 < layout.dims.size(); ++axis) {
    if (layout.dims[axis] > 1 && layout.strides[axis] != 0) return false;
  }
  return true;
}

std::optional<Terms> TermsOf(const Norm& norm) {
  Terms terms;
  for (const NormAddend& addend : norm.addends) {
    const bool is_bias = terms.bias == nullptr && addend.is_constant &&
                         RepeatsOneRow(addend.values.layout);
    const Input*& term = is_bias                  ? terms.bias
                         : terms.first == nullptr ? terms.first
                                                  : terms.second;
    if (term != nullptr || addend.indices.has_value()) return std::nullopt;
    term = &addend.values;
  }
  if (terms.first == nullptr) return std::nullopt;
  return terms;
}

template <typename T>
const T* PointerTo(const std::optional<T>& tensor) {
  return tensor.has_value() ? &*tensor : nullptr;
}

template <typename Tensor>
decltype(Tensor::buffer) BufferOf(const Tensor* tensor) {
  return tensor != nullptr ? tensor->buffer : decltype(Tensor::buffer)();
}

// Whether the tensor is absent, or of `type` with evenly spaced rows of chunks.
template <typename Tensor>
bool Describe(Recorder& recorder, const Tensor* tensor, DataType type,
              Params::Rows& rows) {
  if (tensor == nullptr) return true;
  const Layout& layout = tensor->layout;
  Traversal walk(Dims(layout.dims.begin(), layout.dims.end() - 1));
  walk.Set(0, layout);
  walk.Merge();
  rows = {true, ByteOffset(layout), walk.PopInnermost().strides[0]};
  return layout.type == type && walk.count() == 1 &&
         HasAlignedRows(recorder, tensor->buffer, layout, kChunkBytes);
}

// A warp for each row needs no barrier.
int ThreadChunks(const Params& params) {
  return static_cast<int>(
      std::min<int64_t>(DivideRoundingUp(params.row_chunks, kWarpSize),
                        Params::kMaxThreadChunks));
}

}  // namespace

std::optional<absl::Status> LaunchIfResidual(Recorder& recorder,
                                             const Norm& norm) {
  const Layout& output = norm.output.layout;
  const int64_t width = output.dims.back();
  const int64_t row_chunks = width / Params::kChunkElements;
  const std::optional<Terms> terms = TermsOf(norm);
  if (SizeOf(output.type) != 2 || width % Params::kChunkElements != 0 ||
      row_chunks > Params::kMaxThreadChunks * Params::kMaxThreads ||
      !norm.scale.has_value() || !norm.affine_is_constant || !terms.has_value())
    return std::nullopt;

  Params params = {.row_count = ElementCount(output.dims) / width,
                   .row_chunks = static_cast<int>(row_chunks),
                   .inverse_width = 1.0F / static_cast<float>(width),
                   .epsilon = norm.epsilon,
                   .subtract_mean = norm.subtract_mean};
  const DataType type = output.type;
  const bool fp32_constants = norm.scale->layout.type == DataType::kFloat32;
  const DataType constants = fp32_constants ? DataType::kFloat32 : type;
  if (!Describe(recorder, terms->first, type, params.first) ||
      !Describe(recorder, terms->second, type, params.second) ||
      !Describe(recorder, terms->bias, constants, params.bias) ||
      !Describe(recorder, PointerTo(norm.scale), constants, params.scale) ||
      !Describe(recorder, PointerTo(norm.shift), constants, params.shift) ||
      !Describe(recorder, PointerTo(norm.sum), type, params.sum) ||
      !Describe(recorder, &norm.output, type, params.output))
    return std::nullopt;

  const int thread_chunks = ThreadChunks(params);
  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      RowShape(params.row_count, DivideRoundingUp(row_chunks, thread_chunks)));
  const ResidualNormKernel kernel =
      ResidualNormKernelFor(type, fp32_constants, thread_chunks);
  return recorder.Launch("norm", kernel, shape, BufferOf(terms->first),
                         BufferOf(terms->second), BufferOf(terms->bias),
                         norm.scale->buffer, BufferOf(PointerTo(norm.shift)),
                         BufferOf(PointerTo(norm.sum)), norm.output.buffer,
                         params);
}

}  // namespace graphlease::kernels
