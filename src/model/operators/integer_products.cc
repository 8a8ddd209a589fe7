// Products and convolutions of 8-bit integers, exactly, on the floating GEMMs.
//
// Float16 holds each operand less its zero point, and float32 every sum below
// 2^24. So a long sum is cut into chunks that stay below that, and the chunks
// are added as int32.

#include <cstdint>
#include <optional>
#include <string_view>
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
#include "src/model/operators/product.h"
#include "src/model/operators/quantization.h"
#include "src/model/operators/reduction.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/model/operators/window.h"

namespace graphlease::model {
namespace {

constexpr DataType kNarrow = DataType::kFloat16;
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

// A scale or zero point as float32. A vector lies `from_end` axes from the
// last.
Term Parameter(Lowering& op, int input, int from_end = 0) {
  if (!op.HasInput(input)) return {op, op.Scalar(kWide, 0)};
  View view = op.Input(input);
  if (view.count() == 1) return Term(op, op.InputAs(input, {})).As(kWide);
  if (view.rank() == 1) {
    for (int i = 0; i < from_end; ++i) view = InsertAxis(view, 1);
  }
  return Term(op, view).As(kWide);
}

absl::StatusOr<View> Centered(Lowering& op, const View& x, const Term& zero) {
  GL_ASSIGN_OR_RETURN(View result,
                      (Term(op, x).As(kWide) - zero).As(kNarrow).view());
  if (result.dims == x.dims) return result;
  return absl::InvalidArgumentError(absl::StrCat(
      "its zero point does not fit an operand of ", FormatDims(x.dims)));
}

bool IsZero(const Lowering& op, int input) {
  if (!op.HasInput(input)) return true;
  const View& view = op.Input(input);
  for (int64_t i = 0; i < view.count(); ++i) {
    if (!op.IsOnHost(view) || op.Element(view, i).integer != 0) return false;
  }
  return true;
}

// The second operand. A weight is converted once, and keeps its zero point.
struct Factor {
  View values;
  bool keeps_zero = false;
  int64_t most_terms = 256;
};

absl::StatusOr<Factor> FactorOf(Lowering& op, const View& b, int zero,
                                int from_end) {
  Factor factor;
  const bool is_centered = IsZero(op, zero);
  if (is_centered && b.type == DataType::kInt8) factor.most_terms *= 2;
  if (const std::optional<View> weight =
          op.draft().StackWeights({&b, 1}, kNarrow)) {
    factor.values = DenseView(weight->buffer, kNarrow, b.dims);
    factor.keeps_zero = !is_centered;
  } else {
    GL_ASSIGN_OR_RETURN(factor.values,
                        Centered(op, b, Parameter(op, zero, from_end)));
  }
  return factor;
}

// `chunks` stretches of `length` along an axis of the last two, as one more
// batch axis.
absl::StatusOr<View> InChunks(const View& x, int axis, int64_t chunks,
                              int64_t length) {
  View result = InsertAxis(Slice(x, axis, 0, length), x.rank() - 2);
  result.dims[x.rank() - 2] = chunks;
  result.strides[x.rank() - 2] = length * x.strides[axis];
  GL_RETURN_IF_ERROR(CheckDims(result.dims));
  return result;
}

// a x (b - zero) as int32. `zero` broadcasts against the result.
absl::StatusOr<View> MultiplyExactly(Lowering& op, const View& a,
                                     const Factor& b, const View& zero) {
  const int64_t k = a.dims.back();
  const int b_axis = b.values.rank() - 2;
  if (b.values.dims[b_axis] != k) {
    return absl::InvalidArgumentError(absl::StrCat("cannot multiply ",
                                                   FormatDims(a.dims), " by ",
                                                   FormatDims(b.values.dims)));
  }
  const auto product = [&](const View& x, const View& y, const View& offset) {
    Term sum(op, Multiply(op, x, y, 1, kWide));
    if (b.keeps_zero)
      sum = sum -
            ReduceAxes(Reduction::kSum, Term(op, x).As(kWide), {x.rank() - 1}) *
                Term(op, offset);
    return sum.As(kSum);
  };
  const int64_t chunks = k / b.most_terms;
  const int64_t start = k <= b.most_terms ? 0 : chunks * b.most_terms;
  std::optional<Term> total;
  const auto add = [&total](const Term& sum) {
    total = total.has_value() ? *total + sum : sum;
  };
  const auto stretch = [&](int64_t first, int64_t length) {
    return product(Slice(a, a.rank() - 1, first, length),
                   Slice(b.values, b_axis, first, length), zero);
  };
  if (start < k || k == 0) add(stretch(start, k - start));
  if (start == 0) return total->view();
  // One batched GEMM keeps the results of all chunks, and needs one more axis.
  constexpr double kMostPartialSums = 1 << 24;
  const double sums_at_most =
      static_cast<double>(a.count()) / static_cast<double>(k) *
      static_cast<double>(b.values.count()) / static_cast<double>(b.most_terms);
  if (sums_at_most > kMostPartialSums ||
      std::max(a.rank(), b.values.rank()) == kMaxRank) {
    for (int64_t first = 0; first < start; first += b.most_terms)
      add(stretch(first, b.most_terms));
    return total->view();
  }
  GL_ASSIGN_OR_RETURN(const View x,
                      InChunks(a, a.rank() - 1, chunks, b.most_terms));
  GL_ASSIGN_OR_RETURN(const View y,
                      InChunks(b.values, b_axis, chunks, b.most_terms));
  GL_ASSIGN_OR_RETURN(
      View sums,
      product(x, y, zero.rank() > 2 ? InsertAxis(zero, zero.rank() - 2) : zero)
          .view());
  const int axis = sums.rank() - 3;
  // An elementwise step adds a few, with its neighbours.
  if (chunks >= kMaxExpressionInputs) {
    GL_ASSIGN_OR_RETURN(sums, ReduceAxes(op, Reduction::kSum, sums, {axis}));
  }
  for (int64_t i = 0; i < sums.dims[axis]; ++i)
    add(Term(op, Select(sums, axis, i)));
  return total->view();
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
  const View& b = op.Input(kInputs.b);
  if (a.rank() == 0 || b.rank() == 0)
    return absl::InvalidArgumentError("it cannot multiply a scalar");
  GL_ASSIGN_OR_RETURN(const View x,
                      Centered(op, a.rank() == 1 ? InsertAxis(a, 0) : a,
                               Parameter(op, kInputs.a_zero, 1)));
  GL_ASSIGN_OR_RETURN(
      const Factor y,
      FactorOf(op, b.rank() == 1 ? InsertAxis(b, 1) : b, kInputs.b_zero, 0));
  GL_ASSIGN_OR_RETURN(const View zero, Parameter(op, kInputs.b_zero).view());
  const Term sum(op, MultiplyExactly(op, x, y, zero));
  GL_ASSIGN_OR_RETURN(View out,
                      (kInputs.has_scales ? Requantize(op, sum) : sum).view());
  if (a.rank() == 1) out = Select(out, out.rank() - 2, 0);
  if (b.rank() == 1) out = Select(out, out.rank() - 1, 0);
  return op.SetOutput(out);
}

// im2col: [groups, pixels of the result, taps * channels of a group].
absl::StatusOr<View> Windows(Lowering& op, View image, const Window& window,
                             const Dims& result, int64_t groups) {
  const int axes = static_cast<int>(window.size());
  for (int i = 0; i < axes; ++i) {
    GL_ASSIGN_OR_RETURN(image,
                        PadWithZeros(op, image, 1 + i, window[i].pad_before,
                                     window[i].pad_after));
  }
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
  for (int i = 0; i < axes; ++i)
    add(result[1 + i], window[i].stride * image.strides[1 + i]);
  for (int i = 0; i < axes; ++i)
    add(window[i].taps, window[i].dilation * image.strides[1 + i]);
  add(channels, image.strides.back());
  GL_RETURN_IF_ERROR(CheckDims(windows.dims));
  const int64_t terms =
      ElementCount({windows.dims.end() - axes - 1, windows.dims.end()});
  return op.Reshaped(windows,
                     {groups, windows.count() / groups / terms, terms});
}

template <const Inputs& kInputs>
absl::Status LowerConvolution(Lowering& op) {
  const View& x = op.Input(0);
  const View& w = op.Input(kInputs.b);
  const int64_t groups = op.Int("group", 1);
  GL_RETURN_IF_ERROR(CheckChannels(x, w, {.groups = groups}));
  GL_ASSIGN_OR_RETURN(
      Window window,
      WindowOf(op.node(), Dims(w.dims.begin() + 2, w.dims.end())));
  GL_ASSIGN_OR_RETURN(
      View a, Centered(op, ChannelsLast(x), Parameter(op, kInputs.a_zero)));
  GL_ASSIGN_OR_RETURN(Dims dims, SlideWindow(op.node(), a.dims, window));
  GL_ASSIGN_OR_RETURN(a, Windows(op, a, window, dims, groups));
  dims.back() = w.dims[0];

  const int64_t columns = w.dims[0] / groups;
  GL_ASSIGN_OR_RETURN(
      Factor b, FactorOf(op, ChannelsLast(w), kInputs.b_zero, w.rank() - 1));
  GL_ASSIGN_OR_RETURN(b.values,
                      op.Reshaped(b.values, {groups, columns, a.dims[2]}));
  b.values = TransposeMatrix(b.values);
  GL_ASSIGN_OR_RETURN(View zero, Parameter(op, kInputs.b_zero).view());
  if (zero.rank() > 0) {
    GL_ASSIGN_OR_RETURN(zero, op.Reshaped(zero, {groups, 1, columns}));
  }
  GL_ASSIGN_OR_RETURN(const View sums, MultiplyExactly(op, a, b, zero));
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

}  // namespace

std::vector<Operator> IntegerProductOperators() {
  return {ConvolutionEntry<kInteger>("ConvInteger"),
          ConvolutionEntry<kLinear>("QLinearConv"),
          MatMulEntry<kInteger>("MatMulInteger"),
          MatMulEntry<kLinear>("QLinearMatMul")};
}

}  // namespace graphlease::model
