// Products and convolutions of 8-bit integers, whose sums are exact.

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/image_steps.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/indexing.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/quantization.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/model/operators/window.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;
constexpr DataType kSum = DataType::kInt32;

// Where an operator has its operands. Without scales, the result is the sum.
struct Inputs {
  int a_zero;
  int b;
  int b_zero;
  bool has_scales;
};
constexpr Inputs kInteger = {2, 1, 3, false};
constexpr Inputs kLinear = {2, 3, 5, true};
enum LinearInput : uint8_t {
  kScaleOfA = 1,
  kScaleOfB = 4,
  kScaleOfY = 6,
  kZeroOfY,
  kBias
};

// A scale or zero point. A vector lies `from_end` axes from the last.
View Spread(const Lowering& op, int input, int from_end) {
  View view = op.Input(input);
  if (view.count() == 1) return Reshape(view, {}).value();
  if (view.rank() == 1) {
    for (int i = 0; i < from_end; ++i) view = InsertAxis(view, 1);
  }
  return view;
}

Term Parameter(Lowering& op, int input, int from_end = 0) {
  return Term(op, Spread(op, input, from_end)).As(kWide);
}

View ZeroPoint(Lowering& op, const View& operand, int input, int from_end = 0) {
  return op.HasInput(input) ? Spread(op, input, from_end)
                            : op.Scalar(operand.type, 0);
}

// The zero point of each row of `x`, whose last axis has the terms.
absl::StatusOr<View> ZeroOfRows(const View& zero, const View& x) {
  Dims dims = x.dims;
  dims.back() = 1;
  const std::optional<View> spread = Broadcast(zero, dims);
  if (zero.type == x.type && spread.has_value())
    return Select(*spread, x.rank() - 1, 0);
  return absl::InvalidArgumentError(absl::StrCat(
      "a zero point of ", FormatDims(zero.dims), " does not fit its operand"));
}

// With its last axis along memory, as the kernel reads fastest. A weight is
// rearranged once.
absl::StatusOr<View> WithTermsInOrder(Lowering& op, const View& x) {
  if (x.strides.back() == 1 || x.dims.back() == 1 || x.count() == 0) return x;
  if (const auto weight = op.draft().StackWeights({&x, 1}, x.type))
    return DenseView(weight->buffer, x.type, x.dims);
  return op.Emit(MakeCopy(x, op.draft().AddScratch(x.type, x.dims)));
}

// The operands are those of IntegerProduct.
absl::StatusOr<View> EmitProduct(Lowering& op, const View& a, const View& b,
                                 const ZeroPoints& zeros) {
  GL_ASSIGN_OR_RETURN(
      const View out,
      op.Allocate(kSum, {b.dims[0], zeros.a.dims[1], b.dims[1]}));
  if (b.dims[2] == 0) return Broadcast(op.Scalar(kSum, 0), out.dims).value();
  return op.Emit(IntegerProduct{.a = a, .b = b, .zeros = zeros, .out = out});
}

// Also takes vectors, as NumPy's matmul does. `finish` sees the sums while they
// are matrices.
template <typename Finish>
absl::Status LowerProduct(Lowering& op, const View& a, const View& a_zero,
                          int b_input, int b_zero, Finish finish) {
  const View& b = op.Input(b_input);
  if (a.rank() == 0 || b.rank() == 0)
    return absl::InvalidArgumentError("it cannot multiply a scalar");
  const Term sum(
      op, MultiplyIntegers(op, a.rank() == 1 ? InsertAxis(a, 0) : a, a_zero,
                           b.rank() == 1 ? InsertAxis(b, 1) : b,
                           ZeroPoint(op, b, b_zero)));
  GL_ASSIGN_OR_RETURN(View out, finish(sum).view());
  if (a.rank() == 1) out = Select(out, out.rank() - 2, 0);
  if (b.rank() == 1) out = Select(out, out.rank() - 1, 0);
  return op.SetOutput(out);
}

Term Requantize(Lowering& op, const Term& sum) {
  const Term factor = Parameter(op, kScaleOfA, 1) * Parameter(op, kScaleOfB) /
                      Parameter(op, kScaleOfY, 1);
  return Saturate(
      Map(Opcode::kRound, sum.As(kWide) * factor) + Parameter(op, kZeroOfY, 1),
      op.Input(kZeroOfY).type);
}

template <const Inputs& kInputs>
absl::Status CheckBytes(const Graph& graph, const Node& node) {
  for (const int input : {0, kInputs.b}) {
    if (SizeOf(graph.values[node.inputs[input]].type.value()) != 1)
      return absl::UnimplementedError("its operands are not of 8 bits");
  }
  return absl::OkStatus();
}

template <const Inputs& kInputs>
absl::Status LowerMatMul(Lowering& op) {
  const View& a = op.Input(0);
  return LowerProduct(op, a, ZeroPoint(op, a, kInputs.a_zero, 1), kInputs.b,
                      kInputs.b_zero, [&op](const Term& sum) {
                        return kInputs.has_scales ? Requantize(op, sum) : sum;
                      });
}

Term Rescale(Lowering& op, const Term& sum, const Term& scale, int bias) {
  const Term y = sum.As(kWide) * scale;
  return op.HasInput(bias) ? y + Parameter(op, bias) : y;
}

absl::Status LowerMatMulToFloat(Lowering& op) {
  enum : uint8_t { kA, kB, kAScale, kBScale, kAZero, kBZero, kShift };
  const View& a = op.Input(kA);
  return LowerProduct(
      op, a, ZeroPoint(op, a, kAZero, 1), kB, kBZero, [&op](const Term& sum) {
        const Term scale = Parameter(op, kAScale, 1) * Parameter(op, kBScale);
        return Rescale(op, sum, scale, kShift).As(op.Input(kAScale).type);
      });
}

absl::Status LowerDynamicMatMul(Lowering& op) {
  enum : uint8_t { kA, kB, kBScale, kBZero, kShift };
  GL_ASSIGN_OR_RETURN(const Quantized a, QuantizeDynamically(op, op.Input(kA)));
  return LowerProduct(op, a.levels, a.zero, kB, kBZero, [&](const Term& sum) {
    const Term scale = Term(op, a.scale) * Parameter(op, kBScale);
    return Rescale(op, sum, scale, kShift).As(op.Input(kA).type);
  });
}

absl::Status LowerGemm(Lowering& op) {
  enum : uint8_t { kAddend = 6, kYScale, kYZero };
  View a = op.Input(0);
  View b = op.Input(kLinear.b);
  if (a.rank() != 2 || b.rank() != 2)
    return absl::InvalidArgumentError("its operands are not matrices");
  if (op.Int("transA", 0) != 0) a = TransposeMatrix(a);
  if (op.Int("transB", 0) != 0) b = TransposeMatrix(b);
  Term sum(op, MultiplyIntegers(op, a, ZeroPoint(op, a, kLinear.a_zero, 1), b,
                                ZeroPoint(op, b, kLinear.b_zero)));
  if (op.HasInput(kAddend)) sum = sum + Term(op, op.Input(kAddend));
  const Term scale = Parameter(op, kScaleOfA, 1) *
                     AttributeOr(op.node(), "alpha", 1.0F) *
                     Parameter(op, kScaleOfB);
  if (!op.HasInput(kYScale))
    return op.SetOutput((sum.As(kWide) * scale).view());
  if (!op.HasInput(kYZero))
    return absl::InvalidArgumentError("it has y_scale without y_zero_point");
  const Term level =
      Map(Opcode::kRound, sum.As(kWide) * (scale / Parameter(op, kYScale)));
  return op.SetOutput(
      Saturate(level + Parameter(op, kYZero), op.Input(kYZero).type).view());
}

// The padding stands for zero.
absl::StatusOr<View> Pad(Lowering& op, const View& image, const View& zero,
                         int axis, const WindowAxis& window) {
  if (window.pad_before == 0 && window.pad_after == 0) return image;
  Dims dims = image.dims;
  dims[axis] += window.pad_before + window.pad_after;
  GL_RETURN_IF_ERROR(CheckDims(dims));
  View zeros = Broadcast(zero, dims).value();
  if (image.count() == 0) return zeros;
  return Concatenate(op,
                     {Slice(zeros, axis, 0, window.pad_before), image,
                      Slice(zeros, axis, 0, window.pad_after)},
                     axis);
}

// As IntegerProduct::a, with a matrix for each group.
absl::StatusOr<View> Windows(Lowering& op, View image, const View& zero,
                             const Window& window, const Dims& result,
                             int64_t groups) {
  const int axes = static_cast<int>(window.size());
  for (int i = 0; i < axes; ++i) {
    GL_ASSIGN_OR_RETURN(image, Pad(op, image, zero, 1 + i, window[i]));
  }
  GL_ASSIGN_OR_RETURN(image, WithTermsInOrder(op, image));
  const int64_t channels = image.dims.back() / groups;
  View windows = {image.buffer,
                  image.type,
                  image.offset,
                  {groups, image.dims[0]},
                  {channels * image.strides.back(), image.strides[0]}};
  const auto add = [&windows](int64_t extent, int64_t stride) {
    windows.dims.push_back(extent);
    windows.strides.push_back(extent > 1 ? stride : 0);
  };
  if (axes == 1) add(1, 0);
  for (int i = 0; i < axes; ++i)
    add(result[1 + i], window[i].stride * image.strides[1 + i]);
  if (axes == 1) add(1, 0);
  for (int i = 0; i < axes; ++i)
    add(window[i].taps, window[i].dilation * image.strides[1 + i]);
  add(channels, image.strides.back());
  GL_RETURN_IF_ERROR(CheckDims(windows.dims));
  return windows;
}

template <const Inputs& kInputs>
absl::Status LowerConvolution(Lowering& op) {
  const View& x = op.Input(0);
  const View& w = op.Input(kInputs.b);
  const int64_t groups = op.Int("group", 1);
  GL_RETURN_IF_ERROR(CheckChannels(x, w, {.groups = groups}));
  const View zero = ZeroPoint(op, x, kInputs.a_zero);
  if (zero.rank() != 0 || zero.type != x.type || x.rank() > 4)
    return absl::InvalidArgumentError(
        "its input needs one zero point, and one or two spatial axes");
  GL_ASSIGN_OR_RETURN(
      Window window,
      WindowOf(op.node(), Dims(w.dims.begin() + 2, w.dims.end())));
  const View image = ChannelsLast(x);
  GL_ASSIGN_OR_RETURN(Dims dims, SlideWindow(op.node(), image.dims, window));
  GL_ASSIGN_OR_RETURN(const View a,
                      Windows(op, image, zero, window, dims, groups));
  dims.back() = w.dims[0];

  const int64_t rows = a.dims[1] * a.dims[2] * a.dims[3];
  const int64_t columns = w.dims[0] / groups;
  const int64_t terms = a.dims[4] * a.dims[5] * a.dims[6];
  GL_ASSIGN_OR_RETURN(View b, WithTermsInOrder(op, ChannelsLast(w)));
  GL_ASSIGN_OR_RETURN(b, op.Reshaped(b, {w.dims[0], terms}));
  GL_ASSIGN_OR_RETURN(View b_zero,
                      ZeroOfRows(ZeroPoint(op, w, kInputs.b_zero, 1), b));
  GL_ASSIGN_OR_RETURN(b, op.Reshaped(b, {groups, columns, terms}));
  GL_ASSIGN_OR_RETURN(b_zero, op.Reshaped(b_zero, {groups, columns}));
  GL_ASSIGN_OR_RETURN(
      const View sums,
      EmitProduct(op, a, b, {Broadcast(zero, {groups, rows}).value(), b_zero}));
  Term y(op, op.Reshaped(Permute(sums, {1, 0, 2}), dims));
  if (op.HasInput(kBias)) y = y + Term(op, op.InputAs(kBias, {w.dims[0]}));
  GL_ASSIGN_OR_RETURN(const View out,
                      (kInputs.has_scales ? Requantize(op, y) : y).view());
  return op.SetOutput(ChannelsFirst(out));
}

template <const Inputs& kInputs>
Operator MatMulEntry(std::string_view name) {
  return {.name = name,
          .first_opset = 10,
          .min_inputs = kInputs.has_scales ? 8 : 2,
          .max_inputs = kInputs.has_scales ? 8 : 4,
          .types = TypeClass::kInteger,
          .runs_on_host = false,
          .check = CheckBytes<kInputs>,
          .lower = LowerMatMul<kInputs>};
}

template <const Inputs& kInputs>
Operator ConvolutionEntry(std::string_view name) {
  Operator entry = MatMulEntry<kInputs>(name);
  if (kInputs.has_scales) entry.max_inputs = kBias + 1;
  entry.attributes = WindowAttributes({{"group"}});
  entry.check = [](const Graph& graph, const Node& node) {
    GL_RETURN_IF_ERROR(CheckBytes<kInputs>(graph, node));
    return CheckWindowAxes(graph, node, 2);
  };
  entry.lower = LowerConvolution<kInputs>;
  entry.declines = "more than two spatial axes";
  return entry;
}

absl::Status CheckWeightBytes(const Graph& graph, const Node& node) {
  if (SizeOf(graph.values[node.inputs[1]].type.value()) == 1)
    return absl::OkStatus();
  return absl::UnimplementedError("its weights are not of 8 bits");
}

}  // namespace

absl::StatusOr<View> MultiplyIntegers(Lowering& op, const View& a,
                                      const View& a_zero, const View& b,
                                      const View& b_zero) {
  const auto batch_of = [](const View& x) {
    return Dims(x.dims.begin(), x.dims.end() - 2);
  };
  const int64_t m = a.dims[a.rank() - 2];
  const int64_t k = a.dims.back();
  const int64_t n = b.dims.back();
  const std::optional<Dims> batch = BroadcastDims(batch_of(a), batch_of(b));
  if (b.dims[b.rank() - 2] != k || !batch.has_value()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot multiply ", FormatDims(a.dims), " by ", FormatDims(b.dims)));
  }
  const auto with = [&batch](int64_t rows, int64_t columns) {
    Dims dims = *batch;
    dims.insert(dims.end(), {rows, columns});
    return dims;
  };
  for (const Dims& dims : {with(m, k), with(n, k), with(m, n)})
    GL_RETURN_IF_ERROR(CheckDims(dims));
  GL_ASSIGN_OR_RETURN(View x, WithTermsInOrder(op, a));
  GL_ASSIGN_OR_RETURN(View y, WithTermsInOrder(op, TransposeMatrix(b)));
  // With one `b` for all, the rows of the whole batch are one matrix.
  const bool shares_b = ElementCount(batch_of(b)) == 1;
  const int64_t matrices = shares_b ? 1 : ElementCount(*batch);
  const int64_t rows = shares_b ? ElementCount(*batch) * m : m;
  x = Broadcast(x, with(m, k)).value();
  if (!shares_b) y = Broadcast(y, with(n, k)).value();

  View column_zero = b_zero;
  while (column_zero.rank() < 2) column_zero = InsertAxis(column_zero, 0);
  ZeroPoints zeros;
  GL_ASSIGN_OR_RETURN(zeros.a, ZeroOfRows(a_zero, x));
  GL_ASSIGN_OR_RETURN(zeros.b, ZeroOfRows(TransposeMatrix(column_zero), y));
  GL_ASSIGN_OR_RETURN(zeros.a, op.Reshaped(zeros.a, {matrices, rows}));
  GL_ASSIGN_OR_RETURN(zeros.b, op.Reshaped(zeros.b, {matrices, n}));
  GL_ASSIGN_OR_RETURN(x, op.Reshaped(x, {matrices, 1, 1, rows, 1, 1, k}));
  GL_ASSIGN_OR_RETURN(y, op.Reshaped(y, {matrices, n, k}));
  GL_ASSIGN_OR_RETURN(const View sums, EmitProduct(op, x, y, zeros));
  return op.Reshaped(sums, with(m, n));
}

std::vector<Operator> IntegerProductOperators() {
  return {
      ConvolutionEntry<kInteger>("ConvInteger"),
      ConvolutionEntry<kLinear>("QLinearConv"),
      MatMulEntry<kInteger>("MatMulInteger"),
      MatMulEntry<kLinear>("QLinearMatMul"),
      {.domain = kMicrosoftDomain,
       .name = "DynamicQuantizeMatMul",
       .last_opset = 1,
       .min_inputs = 3,
       .max_inputs = 5,
       .types = TypeClass::kComputeFloat,
       .runs_on_host = false,
       .check = CheckWeightBytes,
       .lower = LowerDynamicMatMul},
      {.domain = kMicrosoftDomain,
       .name = "MatMulIntegerToFloat",
       .last_opset = 1,
       .min_inputs = 4,
       .max_inputs = 7,
       .types = TypeClass::kInteger,
       .runs_on_host = false,
       .check = CheckBytes<kInteger>,
       .lower = LowerMatMulToFloat},
      {.domain = kMicrosoftDomain,
       .name = "QGemm",
       .last_opset = 1,
       .min_inputs = 6,
       .max_inputs = 9,
       .types = TypeClass::kInteger,
       .attributes = {{"alpha", AttributeKind::kFloat}, {"transA"}, {"transB"}},
       .runs_on_host = false,
       .check = CheckBytes<kLinear>,
       .lower = LowerGemm}};
}

}  // namespace graphlease::model
