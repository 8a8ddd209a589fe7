#include "src/model/operators/rotary.h"

#include <array>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/attention_core.h"
#include "src/model/operators/indexing.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"

namespace graphlease::model {
namespace {

// If `positions` is null, the tables have a row for each token already.
absl::Status RotateInput(Lowering& op, const View& heads, int first_table,
                         const View* positions) {
  int64_t rotated = op.Int("rotary_embedding_dim", 0);
  if (rotated == 0) rotated = heads.dims[3];
  if (rotated % 2 != 0)
    return absl::InvalidArgumentError(
        absl::StrCat("cannot rotate ", rotated, " elements in pairs"));
  std::array tables = {op.Input(first_table), op.Input(first_table + 1)};
  for (View& table : tables) {
    if (positions == nullptr || table.rank() != 2) continue;
    // ONNX Runtime reads a wider table as if it had rows of this length.
    if (rotated > 0 && table.dims[1] > rotated / 2 &&
        op.node().domain == kMicrosoftDomain) {
      const Dims dims = {table.dims[0], rotated / 2};
      GL_ASSIGN_OR_RETURN(table, op.Reshaped(table, {table.count()}));
      GL_ASSIGN_OR_RETURN(
          table, op.Reshaped(Slice(table, 0, 0, ElementCount(dims)), dims));
    }
    GL_ASSIGN_OR_RETURN(table, LookUpAngles(op, table, *positions));
  }
  GL_ASSIGN_OR_RETURN(const View out,
                      Rotate(op, heads, tables[0], tables[1], rotated / 2,
                             op.Int("interleaved", 0) != 0));
  return op.SetOutput(op.Input(0).rank() == 3 ? MergeHeads(op, out) : out);
}

absl::Status LowerOnnx(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const View x,
                      SplitHeads(op, op.Input(0), op.Int("num_heads", 0)));
  return RotateInput(op, x, 1, op.HasInput(3) ? &op.Input(3) : nullptr);
}

absl::Status LowerMicrosoft(Lowering& op) {
  const View& input = op.Input(0);
  const View& cos = op.Input(2);
  int64_t heads = op.Int("num_heads", 0);
  if (op.Int("rotary_embedding_dim", 0) == 0 && input.rank() == 3 &&
      cos.rank() == 2 && cos.dims[1] > 0)
    heads = input.dims[2] / (2 * cos.dims[1]);
  GL_ASSIGN_OR_RETURN(const View x, SplitHeads(op, input, heads));
  // A single position is that of the first token.
  GL_ASSIGN_OR_RETURN(
      const View positions,
      op.Input(1).count() == 1
          ? (Term(op, op.InputAs(1, {})) + Positions(op, {1, x.dims[2]}, 1))
                .view()
          : op.InputAs(1, {x.dims[0], x.dims[2]}));
  return RotateInput(op, x, 2, &positions);
}

}  // namespace

absl::StatusOr<View> LookUpAngles(Lowering& op, const View& table,
                                  const View& positions) {
  if (table.rank() != 2 || table.dims[0] == 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a table of angles cannot have the shape ", FormatDims(table.dims)));
  }
  Dims dims = positions.dims;
  dims.push_back(table.dims[1]);
  GL_ASSIGN_OR_RETURN(const View out, op.Allocate(table.type, dims));
  return op.Emit(Gather{table, positions, 0, out});
}

// With an axis for the two members of a pair, the result is x * cos plus the
// reversed x * (-sin, sin): one elementwise kernel.
absl::StatusOr<View> Rotate(Lowering& op, const View& x, const View& cos,
                            const View& sin, int64_t pairs, bool interleaved) {
  const int64_t size = x.dims[3];
  if (pairs < 0 || 2 * pairs > size) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot rotate ", 2 * pairs, " of ", size, " elements in pairs"));
  }
  const Dims angles = {x.dims[0], x.dims[2], pairs};
  for (const View* table : {&cos, &sin}) {
    if (table->rank() == 3 && Broadcast(*table, angles).has_value()) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("it has angles of ", FormatDims(table->dims), ", not ",
                     FormatDims(angles)));
  }
  const int member = interleaved ? 4 : 3;
  const auto spread = [member](const View& table) {
    return InsertAxis(InsertAxis(table, 1), member);
  };
  Dims dims = {x.dims[0], x.dims[1], x.dims[2], pairs};
  dims.insert(dims.begin() + member, 2);
  const View front = Slice(x, 3, 0, 2 * pairs);
  GL_ASSIGN_OR_RETURN(const View paired, op.Reshaped(front, dims));
  GL_ASSIGN_OR_RETURN(
      const View signs,
      op.Generate(x.type, interleaved ? Dims{2} : Dims{2, 1},
                  [](int64_t i) { return Number{i == 0 ? -1.0 : 1.0}; }));
  GL_ASSIGN_OR_RETURN(View across,
                      op.Map(Opcode::kMul, x.type,
                             {Slice(paired, member, 1, 2, -1), spread(sin)}));
  GL_ASSIGN_OR_RETURN(across, op.Map(Opcode::kMul, x.type, {across, signs}));
  GL_ASSIGN_OR_RETURN(View out,
                      op.Map(Opcode::kMul, x.type, {paired, spread(cos)}));
  GL_ASSIGN_OR_RETURN(out, op.Map(Opcode::kAdd, x.type, {out, across}));
  GL_ASSIGN_OR_RETURN(out, op.Reshaped(out, front.dims));
  return Concatenate(op, {out, Slice(x, 3, 2 * pairs, size - 2 * pairs)}, 3);
}

std::vector<Operator> RotaryOperators() {
  return {
      {.name = "RotaryEmbedding",
       .first_opset = 23,
       .min_inputs = 3,
       .max_inputs = 4,
       .types = TypeClass::kComputeFloat,
       .attributes = {{"interleaved"}, {"num_heads"}, {"rotary_embedding_dim"}},
       .runs_on_host = false,
       .lower = LowerOnnx},
      {.domain = kMicrosoftDomain,
       .name = "RotaryEmbedding",
       .last_opset = 1,
       .min_inputs = 4,
       .max_inputs = 4,
       .types = TypeClass::kComputeFloat,
       .attributes = {{"interleaved"},
                      {"is_packed_batching"},
                      {"num_heads"},
                      {"rotary_embedding_dim"},
                      {"scale", AttributeKind::kFloat}},
       .runs_on_host = false,
       .check =
           [](const Graph&, const Node& node) {
             return CheckNumber(node, "is_packed_batching", {0});
           },
       .lower = LowerMicrosoft,
       .declines = "packed batching"},
  };
}

}  // namespace graphlease::model
