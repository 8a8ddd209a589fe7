#include "src/kernels/norm/norm.h"

#include <array>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/recorder/library_support.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/norm/residual.h"

namespace graphlease::kernels {
namespace {

absl::Status Check(Recorder& recorder, const Norm& norm) {
  constexpr Expected::Kind kFloat = Expected::Kind::kFloat;
  const Checker checker(recorder, "Norm");
  GL_RETURN_IF_ERROR(
      checker.Check("output", norm.output, {.kind = kFloat, .min_rank = 1}));
  const Dims& dims = norm.output.layout.dims;
  if (norm.addends.empty() || norm.addends.size() > kMaxNormAddends) {
    return checker.Refuse(absl::StrCat("it takes 1 to ", kMaxNormAddends,
                                       " addends, not ", norm.addends.size()));
  }
  for (const NormAddend& addend : norm.addends) {
    if (!addend.indices.has_value()) {
      GL_RETURN_IF_ERROR(checker.Check("addend", addend.values,
                                       {.kind = kFloat, .dims = dims}));
      continue;
    }
    const Dims& table = addend.values.layout.dims;
    GL_RETURN_IF_ERROR(checker.Check(
        "table", addend.values,
        {.kind = kFloat,
         .dims = Dims{table.empty() ? 0 : table[0], dims.back()}}));
    GL_RETURN_IF_ERROR(checker.Check("indices", addend.indices,
                                     {.kind = Expected::Kind::kIndex,
                                      .dims = Leading(dims, dims.size() - 1)}));
  }
  GL_RETURN_IF_ERROR(checker.Check(
      "scale", norm.scale, {.kind = kFloat, .dims = Dims{dims.back()}}));
  GL_RETURN_IF_ERROR(checker.Check(
      "shift", norm.shift, {.kind = kFloat, .dims = Dims{dims.back()}}));
  return checker.Check("sum", norm.sum, {.kind = kFloat, .dims = dims});
}

int QuadsPerThread(const Recorder& recorder, const NormParams& params) {
  constexpr int64_t kThreadsThatFillAMultiprocessor = 512;
  const int64_t quads = params.width / 4;
  const bool fills_device = params.row_count * quads >
                            kThreadsThatFillAMultiprocessor *
                                internal::DeviceOf(recorder).multiprocessors;
  return fills_device || quads > MaxQuadNormThreads(1) ? kManyQuads : 1;
}

}  // namespace

absl::Status Launch(Recorder& recorder, const Norm& norm) {
  GL_RETURN_IF_ERROR(Check(recorder, norm));
  const Dims& dims = norm.output.layout.dims;
  if (ElementCount(dims) == 0) return absl::OkStatus();
  if (std::optional<absl::Status> status = LaunchIfResidual(recorder, norm))
    return *std::move(status);

  const int64_t width = dims.back();
  NormParams params = {.width = width,
                       .inverse_width = 1.0F / static_cast<float>(width),
                       .epsilon = norm.epsilon,
                       .subtract_mean = norm.subtract_mean,
                       .index_error = norm.index_error};
  Traversal rows(Leading(dims, dims.size() - 1));
  bool quads = width % 4 == 0 &&
               width / 4 <= kManyQuads * MaxQuadNormThreads(kManyQuads);
  std::array<In<std::byte>, NormParams::kOperands> buffers;
  // `walk` is what the rows step through: the tensor itself, or its indices.
  const auto add = [&](int operand, const auto& tensor, const Layout& walk) {
    const Layout& layout = tensor.layout;
    buffers[operand] = tensor.buffer;
    params.tensors[operand] = {true, layout.type, ByteStride(layout, -1)};
    rows.Set(operand, walk);
    quads = quads && HasAlignedRows(recorder, tensor.buffer, layout,
                                    4 * SizeOf(layout.type));
  };

  std::array<In<std::byte>, kMaxNormAddends> indices;
  for (int i = 0; i < std::ssize(norm.addends); ++i) {
    const NormAddend& addend = norm.addends[i];
    const Layout& values = addend.values.layout;
    add(i, addend.values,
        addend.indices.has_value() ? addend.indices->layout : values);
    if (!addend.indices.has_value()) continue;
    indices[i] = addend.indices->buffer;
    params.has_tables = true;
    params.tables[i] = {true, addend.indices->layout.type, ByteOffset(values),
                        values.dims[0], ByteStride(values, 0)};
  }
  if (norm.scale.has_value())
    add(NormParams::kScale, *norm.scale, RepeatRow(norm.scale->layout, dims));
  if (norm.shift.has_value())
    add(NormParams::kShift, *norm.shift, RepeatRow(norm.shift->layout, dims));
  if (norm.sum.has_value()) add(NormParams::kSum, *norm.sum, norm.sum->layout);
  add(NormParams::kOutput, norm.output, norm.output.layout);
  rows.Merge();
  rows.Fill(params.rows);
  params.row_count = rows.count();

  const int quads_per_thread = quads ? QuadsPerThread(recorder, params) : 1;
  GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                      RowShape(params.row_count,
                               DivideRoundingUp(width, 4 * quads_per_thread)));
  return recorder.Launch(
      "norm", quads ? QuadNormKernel(quads_per_thread) : GeneralNormKernel(),
      shape, buffers[0], buffers[1], buffers[2], buffers[3], indices[0],
      indices[1], indices[2], indices[3], buffers[NormParams::kScale],
      buffers[NormParams::kShift],
      norm.sum.has_value() ? norm.sum->buffer : Out<std::byte>(),
      norm.output.buffer, params);
}

}  // namespace graphlease::kernels
