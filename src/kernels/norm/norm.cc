#include "src/kernels/norm/norm.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/chain.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/norm/clamped.h"
#include "src/kernels/norm/embedding.h"
#include "src/kernels/norm/norm_kernel.h"
#include "src/kernels/norm/residual.h"
#include "src/kernels/reduction/row_statistics.h"
#include "src/kernels/reduction/rows.h"
#include "src/tensor/step_limits.h"
#include "src/tensor/steps/clamp_limits.h"

namespace graphlease::kernels {
namespace {

absl::Status Check(const Target& target, const Norm& norm) {
  constexpr Expected::Kind kFloat = Expected::Kind::kFloat;
  const Checker checker(target, "Norm");
  GL_RETURN_IF_ERROR(
      checker.CheckOutput("output", norm.out, {.kind = kFloat, .min_rank = 1}));
  const Dims& dims = norm.out.dims;
  if (norm.addends.empty() || norm.addends.size() > kMaxNormAddends) {
    return checker.Refuse(absl::StrCat("it takes 1 to ", kMaxNormAddends,
                                       " addends, not ", norm.addends.size()));
  }
  for (const Addend& addend : norm.addends) {
    if (!addend.indices.has_value()) {
      GL_RETURN_IF_ERROR(checker.Check("addend", addend.values,
                                       {.kind = kFloat, .dims = dims}));
      continue;
    }
    const Dims& table = addend.values.dims;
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
  if (norm.clamp && !MayClamp(norm)) {
    return checker.Refuse(absl::StrCat(
        "a clamp takes one addend and a sum, in float16 rows whose width is a "
        "multiple of 8, up to ",
        kMaxClampedWidth));
  }
  return checker.CheckOutput("sum", norm.sum, {.kind = kFloat, .dims = dims});
}

int QuadsPerThread(const Target& target, const NormParams& params) {
  constexpr int64_t kThreadsThatFillAMultiprocessor = 512;
  const int64_t quads = params.width / 4;
  const bool fills_device =
      params.row_count * quads >
      kThreadsThatFillAMultiprocessor * target.device().multiprocessors;
  return fills_device || quads > MaxQuadNormThreads(1) ? kManyQuads : 1;
}

absl::Status LaunchRows(Frame& frame, const Norm& norm, bool quads) {
  const Dims& dims = norm.out.dims;
  const int64_t width = dims.back();
  NormParams params = {.width = width,
                       .inverse_width = 1.0F / static_cast<float>(width),
                       .epsilon = norm.epsilon,
                       .subtract_mean = norm.subtract_mean};
  Traversal rows(Leading(dims, dims.size() - 1));
  std::array<In<std::byte>, NormParams::kOperands> buffers;
  // `walk` is what the rows step through: the tensor itself, or its indices.
  const auto add = [&](int operand, const View& view, const View& walk) {
    buffers[operand] = frame.Read(view);
    params.tensors[operand] = {true, view.type, ByteStride(view, -1)};
    rows.Set(operand, walk);
  };

  std::array<In<std::byte>, kMaxNormAddends> indices;
  for (int i = 0; i < std::ssize(norm.addends); ++i) {
    const Addend& addend = norm.addends[i];
    const View& values = addend.values;
    add(i, addend.values,
        addend.indices.has_value() ? *addend.indices : values);
    if (!addend.indices.has_value()) continue;
    indices[i] = frame.Read(*addend.indices);
    params.has_tables = true;
    params.index_error = frame.index_error();
    params.tables[i] = {true, addend.indices->type, ByteOffset(values),
                        values.dims[0], ByteStride(values, 0)};
  }
  if (norm.scale.has_value())
    add(NormParams::kScale, *norm.scale, RepeatRow(*norm.scale, dims));
  if (norm.shift.has_value())
    add(NormParams::kShift, *norm.shift, RepeatRow(*norm.shift, dims));
  if (norm.sum.has_value()) add(NormParams::kSum, *norm.sum, *norm.sum);
  add(NormParams::kOutput, norm.out, norm.out);
  if (norm.sum.has_value())
    params.tensors[NormParams::kSum].overflow = frame.OverflowFlag(*norm.sum);
  params.tensors[NormParams::kOutput].overflow = frame.OverflowFlag(norm.out);
  rows.Merge();
  rows.Fill(params.rows);
  params.row_count = rows.count();

  const int quads_per_thread = quads ? QuadsPerThread(frame, params) : 1;
  GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                      RowShape(params.row_count,
                               DivideRoundingUp(width, 4 * quads_per_thread)));
  return frame.recorder().Launch(
      "norm", quads ? QuadNormKernel(quads_per_thread) : GeneralNormKernel(),
      shape, buffers[0], buffers[1], buffers[2], buffers[3], indices[0],
      indices[1], indices[2], indices[3], buffers[NormParams::kScale],
      buffers[NormParams::kShift], frame.Write(norm.sum), frame.Write(norm.out),
      params);
}

Offer OfferQuads(const Target& target, const Norm& norm) {
  const int64_t width = norm.out.dims.back();
  if (width % 4 != 0 || width / 4 > kManyQuads * MaxQuadNormThreads(kManyQuads))
    return Decline(
        "the vectorized norm needs a width that is a multiple of 4, up to "
        "8192");
  const auto in_quads = [&target](const std::optional<View>& view) {
    return !view.has_value() ||
           HasAlignedRows(target, *view, 4 * SizeOf(view->type));
  };
  if (!std::ranges::all_of(norm.addends, in_quads, &Addend::values) ||
      !in_quads(norm.scale) || !in_quads(norm.shift) || !in_quads(norm.sum) ||
      !in_quads(norm.out))
    return Decline("the vectorized norm needs contiguous, aligned rows");
  return {[&norm](Frame& frame) {
    return LaunchRows(frame, norm, /*quads=*/true);
  }};
}

bool LiesAcrossRows(const Addend& addend) {
  return !addend.indices.has_value() && addend.values.strides.back() != 1;
}

absl::Status LaunchOnCopies(Frame& frame, const Norm& given) {
  Norm norm = given;
  for (Addend& addend : norm.addends) {
    if (!LiesAcrossRows(addend)) continue;
    const View from = addend.values;
    GL_ASSIGN_OR_RETURN(addend.values, frame.Scratch(from.type, from.dims));
    GL_RETURN_IF_ERROR(Copy(frame, from, addend.values));
  }
  return Launch(frame, norm);
}

// The general kernel would fetch a sector for each element, three times.
Offer OfferCopies(const Target& target, const Norm& norm) {
  constexpr int64_t kMinElements = 1 << 14;
  if (norm.out.count() < kMinElements || norm.out.dims.back() % 4 != 0 ||
      std::ranges::none_of(norm.addends, LiesAcrossRows))
    return Decline();
  return InScratchScope(Always<LaunchOnCopies>(target, norm));
}

absl::Status LaunchLongRows(Frame& frame, const Norm& norm) {
  const Dims& dims = norm.out.dims;
  View x = norm.addends[0].values;
  if (norm.addends.size() > 1) {
    GL_ASSIGN_OR_RETURN(const View wide,
                        frame.Scratch(DataType::kFloat32, dims));
    Elementwise sum = MakeCopy(x, wide);
    for (const Addend& addend : std::span(norm.addends).subspan(1))
      Extend(sum, Opcode::kAdd, addend.values);
    GL_RETURN_IF_ERROR(Launch(frame, sum));
    x = wide;
  }
  if (norm.sum.has_value()) GL_RETURN_IF_ERROR(Copy(frame, x, *norm.sum));
  GL_ASSIGN_OR_RETURN(
      const RowStatistics rows,
      LaunchRowStatistics(
          frame, x,
          norm.subtract_mean ? Statistic::kLayerNorm : Statistic::kRmsNorm,
          norm.epsilon));
  Elementwise step = MakeCopy(x, norm.out);
  if (norm.subtract_mean) Extend(step, Opcode::kSub, rows.offset);
  Extend(step, Opcode::kMul, rows.factor);
  if (norm.scale) Extend(step, Opcode::kMul, RepeatRow(*norm.scale, dims));
  if (norm.shift) Extend(step, Opcode::kAdd, RepeatRow(*norm.shift, dims));
  return Launch(frame, step);
}

Offer OfferLongRows(const Target& target, const Norm& norm) {
  if (norm.out.dims.back() <= kLongRow) return Decline();
  if (std::ranges::any_of(norm.addends, [](const Addend& addend) {
        return addend.indices.has_value();
      }))
    return Decline("the two-pass norm looks up no embeddings");
  return InScratchScope(Always<LaunchLongRows>(target, norm));
}

absl::Status LaunchGeneral(Frame& frame, const Norm& norm) {
  return LaunchRows(frame, norm, /*quads=*/false);
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const Norm& norm) {
  static constexpr Candidate<Norm> kCandidates[] = {
      {"clamped norm", OfferClampedNorm},
      {"residual norm", OfferResidualNorm},
      {"embedding norm", OfferEmbeddingNorm},
      {"vectorized norm", OfferQuads},
      {"transpose and norm", OfferCopies},
      {"two-pass norm", OfferLongRows},
      {"general norm", Always<LaunchGeneral>, Tier::kGeneral}};
  GL_RETURN_IF_ERROR(Check(target, norm));
  return FirstThatApplies(kCandidates, target, norm);
}

}  // namespace graphlease::kernels
