// Pools over windows and over whole images, and LRN, which pools channels.

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/image_steps.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/reduction.h"
#include "src/model/operators/table.h"
#include "src/model/operators/window.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"
#include "src/tensor/sliding_window.h"

namespace graphlease::model {
namespace {

// Powers are summed in this type, whose range they need.
constexpr DataType kWide = DataType::kFloat32;

absl::Status CheckHasPixels(const View& x) {
  if (x.rank() >= 3 && ElementCount(Dims(x.dims.begin() + 2, x.dims.end())) > 0)
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "an input of shape ", FormatDims(x.dims), " has no pixels to pool"));
}

absl::StatusOr<View> PoolWindows(Lowering& op, const View& x, Pooling pooling) {
  const auto taps =
      AttributeOr(op.node(), "kernel_shape", std::vector<int64_t>());
  if (x.rank() != std::ssize(taps) + 2) {
    return absl::InvalidArgumentError(
        absl::StrCat("its kernel_shape does not fit an input of shape ",
                     FormatDims(x.dims)));
  }
  Pool step{.pooling = pooling, .in = ChannelsLast(x)};
  GL_ASSIGN_OR_RETURN(step.window,
                      WindowOf(op.node(), Dims(taps.begin(), taps.end())));
  GL_ASSIGN_OR_RETURN(const Dims dims,
                      SlideWindow(op.node(), step.in.dims, step.window));
  GL_ASSIGN_OR_RETURN(step.out, op.Allocate(x.type, dims));
  GL_ASSIGN_OR_RETURN(const View out, op.Emit(std::move(step)));
  return ChannelsFirst(out);
}

// As [batch, channels, pixels].
absl::StatusOr<View> MergePixels(Lowering& op, const View& x) {
  GL_RETURN_IF_ERROR(CheckHasPixels(x));
  return op.Reshaped(x, {x.dims[0], x.dims[1],
                         ElementCount(Dims(x.dims.begin() + 2, x.dims.end()))});
}

absl::StatusOr<View> PoolImages(Lowering& op, const View& x,
                                Reduction reduction) {
  GL_RETURN_IF_ERROR(CheckHasPixels(x));
  return ReduceAxes(op, reduction, x, AxesFrom(2, x.rank()));
}

absl::StatusOr<View> Power(Lowering& op, const View& x, double exponent) {
  return op.Map(Opcode::kPow, kWide, {x, op.Scalar(kWide, exponent)});
}

absl::Status LowerAveragePool(Lowering& op) {
  return op.SetOutput(PoolWindows(op, op.Input(0),
                                  op.Int("count_include_pad", 0) != 0
                                      ? Pooling::kMeanWithPadding
                                      : Pooling::kMean));
}

absl::Status CheckMaxPool(const Graph& graph, const Node& node) {
  const DataType type = graph.values[node.inputs[0]].type.value();
  if (!IsComputeFloat(type) && SizeOf(type) != 1)
    return absl::UnimplementedError(
        absl::StrCat("type ", NameOf(type), " is not supported"));
  return CheckWindow(graph, node);
}

absl::Status LowerMaxPool(Lowering& op) {
  const View& x = op.Input(0);
  if (IsFloat(x.type)) return op.SetOutput(PoolWindows(op, x, Pooling::kMax));
  // Float16 holds every 8-bit integer.
  GL_ASSIGN_OR_RETURN(View y, op.Cast(x, DataType::kFloat16));
  GL_ASSIGN_OR_RETURN(y, PoolWindows(op, y, Pooling::kMax));
  return op.SetOutput(op.Cast(y, x.type));
}

template <Reduction kReduction>
absl::Status LowerGlobalPool(Lowering& op) {
  return op.SetOutput(PoolImages(op, op.Input(0), kReduction));
}

template <bool kGlobal>
absl::Status LowerLpPool(Lowering& op) {
  const auto p = static_cast<double>(op.Int("p", 2));
  GL_ASSIGN_OR_RETURN(View y, op.Map(Opcode::kAbs, kWide, {op.Input(0)}));
  GL_ASSIGN_OR_RETURN(y, Power(op, y, p));
  GL_ASSIGN_OR_RETURN(y, kGlobal ? PoolImages(op, y, Reduction::kSum)
                                 : PoolWindows(op, y, Pooling::kSum));
  GL_ASSIGN_OR_RETURN(y, Power(op, y, 1 / p));
  return op.SetOutput(op.Cast(y, op.Input(0).type));
}

absl::Status CheckLrn(const Graph& /*graph*/, const Node& node) {
  const auto size = AttributeOr<int64_t>(node, "size", 0);
  return size >= 1 && size <= kMaxWindowValue
             ? absl::OkStatus()
             : absl::UnimplementedError("its size is out of range");
}

absl::Status LowerLrn(Lowering& op) {
  const View& x = op.Input(0);
  const int64_t size = op.Int("size", 1);
  const auto number = [&op](std::string_view name, float fallback) {
    return op.Scalar(kWide, AttributeOr(op.node(), name, fallback));
  };
  GL_ASSIGN_OR_RETURN(View y, op.Map(Opcode::kMul, kWide, {x, x}));
  // Read as an image, this has the channels for its spatial axis.
  GL_ASSIGN_OR_RETURN(y, MergePixels(op, y));
  const WindowAxis neighbours = {
      .taps = size, .pad_before = (size - 1) / 2, .pad_after = size / 2};
  GL_ASSIGN_OR_RETURN(y, op.Emit(Pool{Pooling::kMeanWithPadding,
                                      {neighbours},
                                      y,
                                      op.draft().AddScratch(kWide, y.dims)}));
  GL_ASSIGN_OR_RETURN(y, op.Reshaped(y, x.dims));
  GL_ASSIGN_OR_RETURN(y,
                      op.Map(Opcode::kMul, kWide, {y, number("alpha", 1e-4F)}));
  GL_ASSIGN_OR_RETURN(y, op.Map(Opcode::kAdd, kWide, {y, number("bias", 1)}));
  GL_ASSIGN_OR_RETURN(y,
                      op.Map(Opcode::kPow, kWide, {y, number("beta", 0.75F)}));
  GL_ASSIGN_OR_RETURN(y, op.Map(Opcode::kDiv, kWide, {x, y}));
  return op.SetOutput(op.Cast(y, x.type));
}

Operator Entry(std::string_view name, absl::Status (*lower)(Lowering&),
               std::vector<AttributeSpec> attributes = {},
               absl::Status (*check)(const Graph&, const Node&) = nullptr) {
  return {.name = name,
          .types = TypeClass::kComputeFloat,
          .attributes = std::move(attributes),
          .runs_on_host = false,
          .check = check,
          .lower = lower};
}

Operator WindowEntry(std::string_view name, absl::Status (*lower)(Lowering&),
                     std::string_view attribute) {
  Operator entry = Entry(
      name, lower, WindowAttributes({{"ceil_mode"}, {attribute}}), CheckWindow);
  entry.declines = "more than three spatial axes";
  return entry;
}

}  // namespace

std::vector<Operator> PoolingOperators() {
  constexpr AttributeKind kFloat = AttributeKind::kFloat;
  // The order matters only to the second output, which is declined.
  Operator max_pool = WindowEntry("MaxPool", LowerMaxPool, "storage_order");
  max_pool.types = TypeClass::kNumber;
  max_pool.check = CheckMaxPool;
  max_pool.declines = "f64, and more than three spatial axes";
  return {
      WindowEntry("AveragePool", LowerAveragePool, "count_include_pad"),
      Entry("GlobalAveragePool", LowerGlobalPool<Reduction::kMean>),
      Entry("GlobalLpPool", LowerLpPool<true>, {{"p"}}),
      Entry("GlobalMaxPool", LowerGlobalPool<Reduction::kMax>),
      Entry("LRN", LowerLrn,
            {{"alpha", kFloat}, {"beta", kFloat}, {"bias", kFloat}, {"size"}},
            CheckLrn),
      WindowEntry("LpPool", LowerLpPool<false>, "p"),
      max_pool,
  };
}

}  // namespace graphlease::model
