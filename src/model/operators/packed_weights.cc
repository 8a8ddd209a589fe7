// ONNX Runtime's operators on weights of 2, 4 or 8 bits with a scale for each
// block. The weights stay packed on the device.

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/product.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"

namespace graphlease::model {
namespace {

constexpr int kScales = 2;  // The same inputs of both operators.
constexpr int kZeros = 3;
constexpr int64_t kDefaultGatherBlock = 128;

int64_t PartsOf(int64_t whole, int64_t part) {
  return whole / part + (whole % part == 0 ? 0 : 1);
}

absl::Status CheckPacking(const Graph& graph, const Node& node, int data) {
  constexpr int64_t kLargestBlock = int64_t{1} << 30;
  const int64_t block = AttributeOr(node, "block_size", kDefaultGatherBlock);
  if (block < 16 || block > kLargestBlock ||
      !std::has_single_bit<uint64_t>(block))
    return absl::UnimplementedError("its block_size is not 16, 32, 64...");
  const auto type = [&](int input) {
    return graph.values[node.inputs[input]].type.value();
  };
  if (type(data) != DataType::kUInt8 || !IsComputeFloat(type(kScales)) ||
      (HasInput(node, kZeros) && type(kZeros) != DataType::kUInt8 &&
       type(kZeros) != type(kScales)))
    return absl::UnimplementedError(
        "its weights are not packed in uint8, with floating scales");
  return CheckNumber(node, "bits", {2, 4, 8});
}

// The node's own, for `rows` rows of `length` elements.
absl::StatusOr<Packing> PackingOf(Lowering& op, int64_t rows, int64_t length) {
  Packing packing = {.bits = static_cast<int>(op.Int("bits", 4)),
                     .block = op.Int("block_size", kDefaultGatherBlock)};
  const int64_t blocks = PartsOf(length, packing.block);
  GL_ASSIGN_OR_RETURN(packing.scales, op.InputAs(kScales, {rows, blocks}));
  if (op.HasInput(kZeros)) {
    const bool is_packed = op.Input(kZeros).type == DataType::kUInt8;
    GL_ASSIGN_OR_RETURN(
        packing.zeros,
        op.InputAs(kZeros, {rows, is_packed ? PartsOf(blocks * packing.bits, 8)
                                            : blocks}));
  }
  return packing;
}

absl::Status CheckMatMul(const Graph& graph, const Node& node) {
  constexpr int kGroupIndices = 4;
  if (HasInput(node, kGroupIndices))
    return absl::UnimplementedError("it has g_idx");
  if (graph.values[node.inputs[0]].type !=
      graph.values[node.inputs[kScales]].type)
    return absl::UnimplementedError("its input and its scales differ in type");
  if (const auto& bytes = graph.values[node.inputs[1]].constant;
      bytes && ElementCount(bytes->dims) == 0)
    return absl::UnimplementedError("its weights are empty");
  GL_RETURN_IF_ERROR(CheckNumber(node, "weight_prepacked", {0}));
  return CheckPacking(graph, node, 1);
}

// For a few rows, a rewrite joins the two steps into a GEMV on the packed form.
absl::Status LowerMatMul(Lowering& op) {
  constexpr int kBias = 5;
  const int64_t n = op.Int("N", 0);
  const int64_t k = op.Int("K", 0);
  GL_ASSIGN_OR_RETURN(const View weights,
                      op.Allocate(op.Input(0).type, {n, k}));
  GL_ASSIGN_OR_RETURN(const Packing packing, PackingOf(op, n, k));
  GL_ASSIGN_OR_RETURN(const View bytes,
                      op.InputAs(1, {n, packing.scales.dims[1] * packing.block *
                                            packing.bits / 8}));
  GL_RETURN_IF_ERROR(op.Emit(Dequantize{bytes, packing, weights}).status());
  Term y(op, MultiplyAnyRank(op, op.Input(0), TransposeMatrix(weights), 1));
  if (op.HasInput(kBias)) y = y + Term(op, op.InputAs(kBias, {n}));
  return op.SetOutput(y.view());
}

absl::Status CheckGather(const Graph& graph, const Node& node) {
  const int rank = graph.values[node.inputs[0]].rank.value_or(0);
  const auto axis = AttributeOr<int64_t>(node, "quantize_axis", 1);
  if (rank < 2 || (axis != -1 && axis != rank - 1))
    return absl::UnimplementedError(
        "its blocks are not known to lie along the last axis");
  GL_RETURN_IF_ERROR(CheckNumber(node, "gather_axis", {0}));
  return CheckPacking(graph, node, 0);
}

// Gathers the packed rows with their scales, and unpacks only those.
absl::Status LowerGather(Lowering& op) {
  const View& data = op.Input(0);
  const View& indices = op.Input(1);
  if (data.rank() < 2 || data.count() == 0)
    return absl::InvalidArgumentError(
        absl::StrCat("cannot gather from ", FormatDims(data.dims)));
  const int64_t entries = data.dims[0];
  const int64_t rows = data.count() / data.dims.back();
  const int64_t length = data.dims.back() * 8 / op.Int("bits", 4);
  Dims dims = indices.dims;
  dims.insert(dims.end(), data.dims.begin() + 1, data.dims.end());
  dims.back() = length;
  GL_ASSIGN_OR_RETURN(const View out,
                      op.Allocate(op.Input(kScales).type, dims));

  Dequantize step = {
      .out = DenseView(out.buffer, out.type, {out.count() / length, length})};
  GL_ASSIGN_OR_RETURN(step.in, op.InputAs(0, {rows, data.dims.back()}));
  GL_ASSIGN_OR_RETURN(step.packing, PackingOf(op, rows, length));
  GL_ASSIGN_OR_RETURN(const View picks,
                      op.Reshaped(indices, {indices.count()}));
  for (View* table : {&step.in, &step.packing.scales,
                      step.packing.zeros ? &*step.packing.zeros : nullptr}) {
    if (table == nullptr) continue;
    const int64_t width = table->count() / entries;
    GL_ASSIGN_OR_RETURN(const View by_entry,
                        op.Reshaped(*table, {entries, width}));
    GL_ASSIGN_OR_RETURN(
        const View picked,
        op.Emit(Gather{
            by_entry, picks, 0,
            op.draft().AddScratch(table->type, {picks.count(), width})}));
    *table = DenseView(picked.buffer, picked.type,
                       {step.out.dims[0], table->dims[1]});
  }
  GL_RETURN_IF_ERROR(op.Emit(std::move(step)).status());
  return op.SetOutput(out);
}

}  // namespace

std::vector<Operator> PackedWeightOperators() {
  return {
      {.domain = kMicrosoftDomain,
       .name = "GatherBlockQuantized",
       .last_opset = 1,
       .min_inputs = 3,
       .max_inputs = 4,
       .types = TypeClass::kInteger,
       .attributes =
           {{"bits"}, {"block_size"}, {"gather_axis"}, {"quantize_axis"}},
       .runs_on_host = false,
       .check = CheckGather,
       .lower = LowerGather,
       .declines = "data that is not gathered along its first axis and in "
                   "blocks along its last, or is neither u8 nor a 4-bit "
                   "constant with an even last extent"},
      {.domain = kMicrosoftDomain,
       .name = "MatMulNBits",
       .last_opset = 1,
       .min_inputs = 3,
       .max_inputs = 6,
       .types = TypeClass::kComputeFloat,
       .attributes = {{"K"},
                      {"N"},
                      {"accuracy_level"},
                      {"bits"},
                      {"block_size"},
                      {"weight_prepacked"}},
       .runs_on_host = false,
       .check = CheckMatMul,
       .lower = LowerMatMul,
       .declines = "`g_idx`, and prepacked weights"},
  };
}

}  // namespace graphlease::model
