// Einsum, as diagonals, sums and matrix products from left to right.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "src/base/status_macros.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/product.h"
#include "src/model/operators/reduction.h"
#include "src/model/operators/table.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// One character for each dimension. A dot stands for an ellipsis until the
// ranks are known, and then digits do.
using Labels = std::string;
constexpr char kEllipsis = '.';

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

struct Factor {
  View view;
  Labels labels;
};

bool Has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

absl::StatusOr<Equation> Parse(const Node& node) {
  const auto given = AttributeOr<std::string>(node, "equation", "");
  const std::vector<std::string> sides = absl::StrSplit(
      absl::StrReplaceAll(given, {{" ", ""}, {"...", "."}, {".", "?"}}), "->");
  Equation equation = {absl::StrSplit(sides[0], ',')};
  if (sides.size() == 1) {
    // Sorted, the ellipsis comes first.
    for (const char label : std::set<char>(sides[0].begin(), sides[0].end())) {
      if (label == kEllipsis ||
          (label != ',' && std::ranges::count(sides[0], label) == 1))
        equation.output += label;
    }
  } else {
    equation.output = sides[1];
  }
  const auto is_term = [](const Labels& labels) {
    return std::ranges::count(labels, kEllipsis) <= 1 &&
           std::ranges::all_of(labels, [](char label) {
             return label == kEllipsis || absl::ascii_isalpha(label);
           });
  };
  const auto is_result = [&](char label) {
    return std::ranges::count(equation.output, label) == 1 &&
           (label == kEllipsis || Has(sides[0], label));
  };
  if (sides.size() > 2 || equation.inputs.size() != node.inputs.size() ||
      !std::ranges::all_of(equation.inputs, is_term) ||
      !is_term(equation.output) ||
      !std::ranges::all_of(equation.output, is_result))
    return absl::UnimplementedError(
        absl::StrCat("its equation '", given, "' is not well formed"));
  return equation;
}

absl::Status CheckEinsum(const Graph& graph, const Node& node) {
  GL_ASSIGN_OR_RETURN(const Equation equation, Parse(node));
  std::set<char> labels;
  for (const Labels& input : equation.inputs)
    labels.insert(input.begin(), input.end());
  if (node.inputs.size() > 2 &&
      (labels.size() > kMaxRank || labels.contains(kEllipsis)))
    return absl::UnimplementedError(
        "a partial product may have too many dimensions");
  const DataType type =
      graph.values[node.inputs[0]].type.value_or(DataType::kBool);
  const bool sums = std::ranges::any_of(
      labels, [&](char label) { return !Has(equation.output, label); });
  if (node.inputs.size() > 1 && sums && !IsComputeFloat(type))
    return absl::UnimplementedError(absl::StrCat(
        "matrix products of ", NameOf(type), " are not supported"));
  return CheckSameTypes(graph, node);
}

// Aligns ellipses at their ends, as broadcasting does.
void ExpandEllipsis(Labels& labels, size_t count) {
  const Labels digits = "76543210";
  if (Has(labels, kEllipsis))
    labels.replace(labels.find(kEllipsis), 1,
                   digits.substr(digits.size() - count));
}

Labels Filter(const Labels& labels, const Labels& others, bool among) {
  Labels kept;
  for (const char label : labels) {
    if (Has(others, label) == among) kept += label;
  }
  return kept;
}

class Contraction {
 public:
  explicit Contraction(Lowering& op) : op_(op) {}

  // Takes diagonals, and drops the dimensions of extent one, which broadcast.
  absl::StatusOr<Factor> Admit(const View& view, const Labels& labels) {
    Factor factor = {{view.buffer, view.type, view.offset}};
    for (int axis = 0; axis < view.rank(); ++axis) {
      const char label = labels[axis];
      if (view.dims[axis] == 1) continue;
      if (extents_.try_emplace(label, view.dims[axis]).first->second !=
          view.dims[axis]) {
        return absl::InvalidArgumentError(
            absl::StrCat("axis ", axis, " of ", FormatDims(view.dims),
                         " must have extent ", extents_[label]));
      }
      if (Has(factor.labels, label)) {
        factor.view.strides[factor.labels.find(label)] += view.strides[axis];
        continue;
      }
      factor.labels += label;
      factor.view.dims.push_back(view.dims[axis]);
      factor.view.strides.push_back(view.strides[axis]);
    }
    return factor;
  }

  // Sums over the labels that are not `needed`.
  absl::StatusOr<Factor> Sum(const Factor& factor, const Labels& needed) {
    Dims axes;
    for (const char label : Filter(factor.labels, needed, false))
      axes.push_back(static_cast<int64_t>(factor.labels.find(label)));
    GL_ASSIGN_OR_RETURN(const View sum,
                        ReduceAxes(op_, Reduction::kSum, factor.view, axes));
    const Labels kept = Filter(factor.labels, needed, true);
    return Factor{Arrange({sum, factor.labels}, kept), kept};
  }

  // Every label is in both factors, or `needed`.
  absl::StatusOr<Factor> Product(const Factor& a, const Factor& b,
                                 const Labels& needed) {
    const Labels batch = Filter(Filter(a.labels, b.labels, true), needed, true);
    const Labels inner = Filter(a.labels, needed, false);
    const Labels rows = Filter(a.labels, b.labels, false);
    const Labels columns = Filter(b.labels, a.labels, false);
    const Labels labels = batch + rows + columns;
    if (inner.empty()) {
      GL_ASSIGN_OR_RETURN(const View out,
                          op_.Map(Opcode::kMul, a.view.type,
                                  {Arrange(a, labels), Arrange(b, labels)}));
      return Factor{out, labels};
    }
    GL_ASSIGN_OR_RETURN(const View left, Matrices(a, batch, rows, inner));
    GL_ASSIGN_OR_RETURN(const View right, Matrices(b, batch, inner, columns));
    GL_ASSIGN_OR_RETURN(const View product, Multiply(op_, left, right, 1));
    GL_ASSIGN_OR_RETURN(const View out, op_.Reshaped(product, DimsOf(labels)));
    return Factor{out, labels};
  }

  // With one dimension for each of `labels`, of extent one if it has none such.
  static View Arrange(const Factor& factor, const Labels& labels) {
    View view = {factor.view.buffer, factor.view.type, factor.view.offset};
    for (const char label : labels) {
      const size_t axis = factor.labels.find(label);
      view.dims.push_back(axis == Labels::npos ? 1 : factor.view.dims[axis]);
      view.strides.push_back(axis == Labels::npos ? 0
                                                  : factor.view.strides[axis]);
    }
    return view;
  }

 private:
  Dims DimsOf(const Labels& labels) const {
    Dims dims;
    for (const char label : labels) dims.push_back(extents_.at(label));
    return dims;
  }

  absl::StatusOr<View> Matrices(const Factor& factor, const Labels& batch,
                                const Labels& rows, const Labels& columns) {
    Dims dims = DimsOf(batch);
    if (dims.size() + 2 > kMaxRank) dims = {ElementCount(dims)};
    dims.insert(dims.end(),
                {ElementCount(DimsOf(rows)), ElementCount(DimsOf(columns))});
    return op_.Reshaped(Arrange(factor, batch + rows + columns), dims);
  }

  Lowering& op_;
  std::map<char, int64_t> extents_;
};

absl::Status LowerEinsum(Lowering& op) {
  GL_ASSIGN_OR_RETURN(Equation equation, Parse(op.node()));
  Contraction contraction(op);
  std::vector<Factor> factors;
  int64_t longest_ellipsis = 0;
  for (int i = 0; i < op.input_count(); ++i) {
    Labels& labels = equation.inputs[i];
    const int64_t spare = op.Input(i).rank() - std::ssize(labels) +
                          std::ranges::count(labels, kEllipsis);
    if (spare < 0 || (spare > 0 && !Has(labels, kEllipsis))) {
      return absl::InvalidArgumentError(
          absl::StrCat("its equation does not fit input ", i, " of shape ",
                       FormatDims(op.Input(i).dims)));
    }
    longest_ellipsis = std::max(longest_ellipsis, spare);
    ExpandEllipsis(labels, spare);
    GL_ASSIGN_OR_RETURN(factors.emplace_back(),
                        contraction.Admit(op.Input(i), labels));
  }
  ExpandEllipsis(equation.output, longest_ellipsis);

  Factor result = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) {
    Labels needed = equation.output;
    for (size_t later = i + 1; later < factors.size(); ++later)
      needed += factors[later].labels;
    GL_ASSIGN_OR_RETURN(const Factor a,
                        contraction.Sum(result, needed + factors[i].labels));
    GL_ASSIGN_OR_RETURN(const Factor b,
                        contraction.Sum(factors[i], needed + a.labels));
    GL_ASSIGN_OR_RETURN(result, contraction.Product(a, b, needed));
  }
  GL_ASSIGN_OR_RETURN(result, contraction.Sum(result, equation.output));
  return op.SetOutput(Contraction::Arrange(result, equation.output));
}

}  // namespace

std::vector<Operator> EinsumOperators() {
  return {{.name = "Einsum",
           .first_opset = 12,
           .max_inputs = kVariadic,
           .types = TypeClass::kNumber,
           .attributes = {{"equation", AttributeKind::kString}},
           .runs_on_host = false,
           .check = CheckEinsum,
           .lower = LowerEinsum,
           .declines = "sums of products of integers or f64; three or more "
                       "inputs with an ellipsis or over 8 labels"}};
}

}  // namespace graphlease::model
