#include "src/kernels/quantized/quantized.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/quantized/product_kernel.h"
#include "src/kernels/quantized/quantize_kernel.h"

namespace graphlease::kernels {
namespace {

constexpr DataType kWide = DataType::kFloat32;

bool StartsAligned(const Target& target, const View& view, int bytes) {
  return ByteOffset(view) % bytes == 0 && target.IsAligned(view, bytes);
}

absl::Status LaunchQuantize(Frame& frame, const DynamicQuantize& step,
                            int64_t quads) {
  const int64_t count = step.in.count();
  const int64_t blocks = std::min<int64_t>(
      {DivideRoundingUp(count, int64_t{4} * kQuantizeThreads),
       int64_t{4} * frame.device().multiprocessors, kQuantizeThreads});
  GL_ASSIGN_OR_RETURN(const View ranges, frame.Scratch(kWide, {blocks, 2}));
  const QuantizeParams params = {.count = count,
                                 .quads = quads,
                                 .ranges = static_cast<int>(blocks),
                                 .input_start = ByteOffset(step.in),
                                 .ranges_start = ByteOffset(ranges),
                                 .output_start = ByteOffset(step.out),
                                 .scale_start = ByteOffset(step.scale),
                                 .zero_start = ByteOffset(step.zero)};
  GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                      BlockShape(blocks, kQuantizeThreads));
  GL_RETURN_IF_ERROR(frame.recorder().Launch("value range", GetRangeKernel(),
                                             shape, frame.Read(step.in),
                                             frame.Write(ranges), params));
  return frame.recorder().Launch("quantize", GetQuantizeKernel(), shape,
                                 frame.Read(step.in), frame.Read(ranges),
                                 frame.Write(step.out), frame.Write(step.scale),
                                 frame.Write(step.zero), params);
}

Offer OfferQuantize(const Target& target, const DynamicQuantize& step) {
  const bool is_aligned =
      StartsAligned(target, step.in, 16) && StartsAligned(target, step.out, 4);
  return {[&step, quads = is_aligned ? step.in.count() / 4 : 0](Frame& frame) {
    return LaunchQuantize(frame, step, quads);
  }};
}

absl::Status Check(const Target& target, const IntegerProduct& step) {
  // The kernel counts in 32 bits, and up to a tile past the end.
  constexpr int64_t kMaxExtent = (int64_t{1} << 31) - 256;
  const Checker checker(target, "IntegerProduct");
  GL_RETURN_IF_ERROR(checker.Check("a", step.a, {.rank = 7}));
  GL_RETURN_IF_ERROR(checker.Check("b", step.b, {.rank = 3}));
  const Dims& dims = step.a.dims;
  const int64_t m = dims[1] * dims[2] * dims[3];
  const int64_t k = dims[4] * dims[5] * dims[6];
  const int64_t n = step.b.dims[1];
  if (SizeOf(step.a.type) != 1 || SizeOf(step.b.type) != 1 || !step.zeros)
    return checker.Refuse("it needs operands of 8 bits with zero points");
  if (step.b.dims != Dims{dims[0], n, k} || k == 0)
    return checker.Refuse("its operands do not fit each other");
  if (std::max({m, n, k}) > kMaxExtent)
    return checker.Refuse("a matrix has 2^31 rows or columns");
  GL_RETURN_IF_ERROR(
      checker.Check("zero of a", step.zeros->a,
                    {.type = step.a.type, .dims = Dims{dims[0], m}}));
  GL_RETURN_IF_ERROR(
      checker.Check("zero of b", step.zeros->b,
                    {.type = step.b.type, .dims = Dims{dims[0], n}}));
  if (const Boxed<Rescaling>& rest = step.rescaling) {
    const Expected row = {.type = kWide, .dims = Dims{n}};
    GL_RETURN_IF_ERROR(checker.Check("scale", rest->scale, row));
    GL_RETURN_IF_ERROR(checker.Check("other scale", rest->other_scale, row));
    GL_RETURN_IF_ERROR(checker.Check("bias", rest->bias, row));
  }
  return checker.CheckOutput("output", step.out,
                             {.type = step.rescaling ? kWide : DataType::kInt32,
                              .dims = Dims{dims[0], m, n},
                              .dense = true});
}

// The `count` axes of `view` that end with `last`.
JoinedAxes Join(const View& view, int last, int count) {
  JoinedAxes axes = {};
  for (int i = 0; i < count; ++i) {
    // With fewer axes, the last takes all of the index.
    const int place = i + 3 - count;
    if (place < 2) axes.extents[place] = Divisor(view.dims[last - i]);
    axes.strides[place] = view.strides[last - i];
  }
  return axes;
}

IntegerOperand OperandOf(const Target& target, const View& view,
                         const View& zero) {
  constexpr int kChunk = 16;
  const int axes = view.rank() / 2;
  bool in_chunks = view.strides.back() == 1 && view.dims.back() % kChunk == 0;
  for (int i = 0; i + 1 < view.rank(); ++i)
    in_chunks &= view.dims[i] == 1 || view.strides[i] % kChunk == 0;
  return {.start = view.offset,
          .batch_stride = view.strides[0],
          .rows = Join(view, axes, axes),
          .terms = Join(view, 2 * axes, axes),
          .row_count = static_cast<uint32_t>(zero.dims[1]),
          .is_unsigned = view.type == DataType::kUInt8,
          .in_chunks = in_chunks && StartsAligned(target, view, kChunk),
          .zero_start = zero.offset,
          .zero_strides = {zero.strides[0], zero.strides[1]}};
}

ColumnVector VectorOf(const std::optional<View>& view) {
  if (!view.has_value()) return {};
  return {true, ByteOffset(*view), view->strides[0] * SizeOf(kWide)};
}

int64_t TileCount(const IntegerProduct& step, int tile) {
  const Dims& dims = step.out.dims;
  return dims[0] * DivideRoundingUp(dims[1], tile) *
         DivideRoundingUp(dims[2], tile);
}

absl::Status LaunchProduct(Frame& frame, const IntegerProduct& step,
                           const IntegerProductKernel& kernel,
                           const IntegerProductParams& params) {
  GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                      BlockShape(TileCount(step, kernel.tile), kernel.threads));
  const Boxed<Rescaling>& rest = step.rescaling;
  const In<std::byte> none;
  return frame.recorder().Launch(
      "int8 gemm", kernel.function, shape, frame.Read(step.a),
      frame.Read(step.b), frame.Read(step.zeros->a), frame.Read(step.zeros->b),
      rest ? frame.Read(rest->scale) : none,
      rest ? frame.Read(rest->other_scale) : none,
      rest ? frame.Read(rest->bias) : none, frame.Write(step.out), params);
}

Offer OfferProduct(const Target& target, const IntegerProduct& step) {
  const int64_t m = step.out.dims[1];
  const int64_t n = step.out.dims[2];
  IntegerProductKernel kernel = LargeIntegerProductKernel();
  if (std::min(m, n) < kernel.tile / 2 ||
      2 * TileCount(step, kernel.tile) < target.device().multiprocessors)
    kernel = SmallIntegerProductKernel();
  IntegerProductParams params = {
      .a = OperandOf(target, step.a, step.zeros->a),
      .b = OperandOf(target, step.b, step.zeros->b),
      .b_is_constant = target.IsConstant(step.b),
      .term_count = static_cast<uint32_t>(step.b.dims[2]),
      .column_tiles = Divisor(DivideRoundingUp(n, kernel.tile)),
      .row_tiles = Divisor(DivideRoundingUp(m, kernel.tile)),
      .output_start = ByteOffset(step.out),
      .stores_pairs = n % 2 == 0 && StartsAligned(target, step.out, 8)};
  if (step.rescaling) {
    params.scale = VectorOf(step.rescaling->scale);
    params.other_scale = VectorOf(step.rescaling->other_scale);
    params.bias = VectorOf(step.rescaling->bias);
    params.activation = step.rescaling->activation;
  }
  return {[&step, kernel, params](Frame& frame) {
            return LaunchProduct(frame, step, kernel, params);
          },
          params.a.in_chunks && params.b.in_chunks ? "" : "byte loads"};
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target,
                              const DynamicQuantize& step) {
  static constexpr Candidate<DynamicQuantize> kCandidates[] = {
      {"two-pass quantization", OfferQuantize}};
  const Checker checker(target, "DynamicQuantize");
  GL_RETURN_IF_ERROR(
      checker.Check("input", step.in, {.type = kWide, .dense = true}));
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", step.out,
      {.type = DataType::kUInt8, .dims = step.in.dims, .dense = true}));
  GL_RETURN_IF_ERROR(
      checker.CheckOutput("scale", step.scale, {.type = kWide, .rank = 0}));
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "zero", step.zero, {.type = DataType::kUInt8, .rank = 0}));
  return FirstThatApplies(kCandidates, target, step);
}

absl::StatusOr<Choice> Choose(const Target& target,
                              const IntegerProduct& step) {
  static constexpr Candidate<IntegerProduct> kCandidates[] = {
      {"int8 mma.sync GEMM", OfferProduct}};
  GL_RETURN_IF_ERROR(Check(target, step));
  return FirstThatApplies(kCandidates, target, step);
}

}  // namespace graphlease::kernels
