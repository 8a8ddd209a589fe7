#include "src/model/operators/branches.h"

#include <cstddef>
#include <memory>
#include <numeric>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"

namespace graphlease::model {
namespace {

absl::Status LowerIf(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const View condition, op.InputAs(0, {}));
  const Branch& branch = **FindAttribute<std::shared_ptr<const Branch>>(
      op.node(),
      op.Element(condition, 0).integer != 0 ? "then_branch" : "else_branch");
  const Graph& graph = branch.graph;
  std::vector<View> values(graph.values.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    values[graph.inputs[i]] = op.Input(branch.operands[i]);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    Lowering inner(op.draft(), node, values, branch.on_host[i]);
    if (const absl::Status status = FindOperator(node)->lower(inner);
        !status.ok())
      return {status.code(),
              absl::StrCat(DescribeNode(node), ": ", status.message())};
  }
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    if (op.HasOutput(i))
      GL_RETURN_IF_ERROR(op.SetOutput(values[graph.outputs[i]], i));
  }
  return absl::OkStatus();
}

absl::Status CheckIf(const Graph& /*graph*/, const Node& node) {
  if (node.attributes.size() == 2) return absl::OkStatus();
  return absl::UnimplementedError("it lacks a branch");
}

}  // namespace

std::vector<Operator> BranchOperators() {
  std::vector<int> host_inputs(kBranchHostInputs);
  std::iota(host_inputs.begin(), host_inputs.end(), 0);
  return {{.name = "If",
           .min_inputs = kBranchHostInputs,
           .max_inputs = kVariadic,
           .max_outputs = kVariadic,
           .types = TypeClass::kBool,
           .attributes = {{"else_branch", AttributeKind::kBranch},
                          {"then_branch", AttributeKind::kBranch}},
           .host_inputs = host_inputs,
           .runs_on_host = false,
           .check = CheckIf,
           .lower = LowerIf}};
}

}  // namespace graphlease::model
