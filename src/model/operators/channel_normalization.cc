// Batch, instance and group normalization of [batch, channels, ...].

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/host/emitter.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/image_steps.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;

float EpsilonOf(const Lowering& op) {
  return AttributeOr(op.node(), "epsilon", 1e-5F);
}

absl::StatusOr<int64_t> ChannelsOf(const View& x) {
  if (x.rank() == 0) return absl::InvalidArgumentError("its input is a scalar");
  return x.rank() == 1 ? 1 : x.dims[1];
}

// Of the `count` inputs after the first.
absl::Status CheckParameters(const Lowering& op, int count, int64_t length) {
  for (int i = 1; i <= count; ++i) {
    if (op.Input(i).dims != Dims{length}) {
      return absl::InvalidArgumentError(
          absl::StrCat("input ", i, " has shape ", FormatDims(op.Input(i).dims),
                       " and must have [", length, "]"));
    }
  }
  return absl::OkStatus();
}

// x * scale + shift, with the two vectors along axis 1.
absl::StatusOr<View> ScaleAndShift(Lowering& op, const View& x, View scale,
                                   View shift) {
  for (int axis = 2; axis < x.rank(); ++axis) {
    scale = InsertAxis(scale, 1);
    shift = InsertAxis(shift, 1);
  }
  GL_ASSIGN_OR_RETURN(const View scaled,
                      op.Map(Opcode::kMul, x.type, {x, scale}));
  return op.Map(Opcode::kAdd, x.type, {scaled, shift});
}

absl::Status CheckBatchNorm(const Graph& /*graph*/, const Node& node) {
  return AttributeOr<int64_t>(node, "training_mode", 0) == 0
             ? absl::OkStatus()
             : absl::UnimplementedError("it is in training mode");
}

absl::Status LowerBatchNorm(Lowering& op) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const int64_t channels, ChannelsOf(x));
  GL_RETURN_IF_ERROR(CheckParameters(op, 4, channels));
  // Constant statistics cost no kernel, however many channels there are.
  Emitter early(op.draft(), op.draft().steps, op.node().name,
                /*host_only=*/true);
  GL_ASSIGN_OR_RETURN(
      View scale, early.Map(Opcode::kAdd, kWide,
                            {op.Input(4), op.Scalar(kWide, EpsilonOf(op))}));
  GL_ASSIGN_OR_RETURN(scale, early.Map(Opcode::kSqrt, kWide, {scale}));
  GL_ASSIGN_OR_RETURN(scale,
                      early.Map(Opcode::kDiv, kWide, {op.Input(1), scale}));
  GL_ASSIGN_OR_RETURN(View shift,
                      early.Map(Opcode::kMul, kWide, {op.Input(3), scale}));
  GL_ASSIGN_OR_RETURN(shift,
                      early.Map(Opcode::kSub, kWide, {op.Input(2), shift}));
  // The two terms may nearly cancel, so neither is rounded to 16 bits.
  GL_ASSIGN_OR_RETURN(View y, op.Cast(x, kWide));
  GL_ASSIGN_OR_RETURN(y, ScaleAndShift(op, y, scale, shift));
  return op.SetOutput(op.Cast(y, x.type));
}

absl::StatusOr<View> NormalizeGroups(Lowering& op, const View& x,
                                     int64_t groups, bool scale_groups) {
  if (x.rank() < 2 || groups < 1 || x.dims[1] % groups != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the channels of shape ", FormatDims(x.dims),
                     " do not divide into ", groups, " groups"));
  }
  GL_RETURN_IF_ERROR(CheckParameters(op, 2, scale_groups ? groups : x.dims[1]));
  if (x.count() == 0) return x;
  GL_ASSIGN_OR_RETURN(View y, op.Reshaped(x, {x.dims[0], groups,
                                              x.count() / x.dims[0] / groups}));
  GL_ASSIGN_OR_RETURN(
      y, op.Emit(Norm{.addends = {{y}},
                      .epsilon = EpsilonOf(op),
                      .out = op.draft().AddScratch(x.type, y.dims)}));
  if (!scale_groups) y = DenseView(y.buffer, y.type, x.dims);
  GL_ASSIGN_OR_RETURN(y, ScaleAndShift(op, y, op.Input(1), op.Input(2)));
  return op.Reshaped(y, x.dims);
}

absl::Status LowerInstanceNorm(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const int64_t channels, ChannelsOf(op.Input(0)));
  return op.SetOutput(
      NormalizeGroups(op, op.Input(0), channels, /*scale_groups=*/false));
}

absl::Status LowerGroupNorm(Lowering& op) {
  return op.SetOutput(NormalizeGroups(op, op.Input(0), op.Int("num_groups", 0),
                                      /*scale_groups=*/op.node().opset < 21));
}

// ONNX Runtime's GroupNorm and SkipGroupNorm.
absl::Status LowerDiffusionNorm(Lowering& op) {
  constexpr int kSkip = 3;
  constexpr int kBias = 4;
  const View& input = op.Input(0);
  const bool is_last = op.Int("channels_last", 1) != 0;
  if (input.rank() != 4)
    return absl::InvalidArgumentError("it needs an input of rank 4");
  const auto arranged = [is_last](const View& x) {
    return is_last ? ChannelsFirst(x) : x;
  };
  View x = arranged(input);
  if (op.HasInput(kSkip)) {
    const View& skip = op.Input(kSkip);
    Term sum = Term(op, x) +
               Term(op, skip.dims == input.dims
                            ? arranged(skip)
                            : op.InputAs(kSkip, {x.dims[0], x.dims[1], 1, 1}));
    if (op.HasInput(kBias))
      sum = sum + Term(op, op.InputAs(kBias, {x.dims[1], 1, 1}));
    GL_ASSIGN_OR_RETURN(x, sum.view());
    if (op.HasOutput(1))
      GL_RETURN_IF_ERROR(op.SetOutput(is_last ? ChannelsLast(x) : x, 1));
  }
  Term y(op,
         NormalizeGroups(op, x, op.Int("groups", 0), /*scale_groups=*/false));
  if (op.Int("activation", 0) != 0) y = y * Map(Opcode::kSigmoid, y);
  GL_ASSIGN_OR_RETURN(const View out, y.view());
  return op.SetOutput(is_last ? ChannelsLast(out) : out);
}

Operator DiffusionNorm(std::string_view name, bool has_skip) {
  return {.domain = kMicrosoftDomain,
          .name = name,
          .last_opset = 1,
          .min_inputs = has_skip ? 4 : 3,
          .max_inputs = has_skip ? 5 : 3,
          .max_outputs = has_skip ? 2 : 1,
          .types = TypeClass::kComputeFloat,
          .attributes = {{"activation"},
                         {"channels_last"},
                         {"epsilon", AttributeKind::kFloat},
                         {"groups"}},
          .runs_on_host = false,
          .check =
              [](const Graph&, const Node& node) {
                return CheckNumber(node, "activation", {0, 1});
              },
          .lower = LowerDiffusionNorm};
}

}  // namespace

std::vector<Operator> ChannelNormalizationOperators() {
  const AttributeSpec epsilon = {"epsilon", AttributeKind::kFloat};
  return {
      DiffusionNorm("GroupNorm", false),
      DiffusionNorm("SkipGroupNorm", true),
      {.name = "BatchNormalization",
       .first_opset = 9,
       .min_inputs = 5,
       .max_inputs = 5,
       .types = TypeClass::kComputeFloat,
       .attributes = {epsilon,
                      {"momentum", AttributeKind::kFloat},
                      {"training_mode"}},
       .check = CheckBatchNorm,
       .lower = LowerBatchNorm,
       .declines = "training mode"},
      {.name = "GroupNormalization",
       .first_opset = 18,
       .min_inputs = 3,
       .max_inputs = 3,
       .types = TypeClass::kComputeFloat,
       .attributes = {epsilon, {"num_groups"}, {"stash_type"}},
       .runs_on_host = false,
       .check = CheckNorm,
       .lower = LowerGroupNorm,
       .declines = "a `stash_type` other than float32"},
      {.name = "InstanceNormalization",
       .first_opset = 6,
       .min_inputs = 3,
       .max_inputs = 3,
       .types = TypeClass::kComputeFloat,
       .attributes = {epsilon},
       .runs_on_host = false,
       .check = CheckSameTypes,
       .lower = LowerInstanceNorm},
  };
}

}  // namespace graphlease::model
