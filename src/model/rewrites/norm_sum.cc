#include <optional>
#include <utility>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// `view` as whole rows of a table, if a Gather made it so.
std::optional<Addend> TraceLookup(const Dataflow& flow, const View& view) {
  const auto* gather = flow.Producer<Gather>(view);
  if (gather == nullptr || gather->axis != 0 || gather->data.rank() != 2 ||
      gather->data.dims[1] != view.dims.back())
    return std::nullopt;
  // Finds the index and the column that each element of `view` comes from.
  const Dims& dims = gather->out.dims;
  const View columns = DenseView(gather->data.buffer, view.type, {dims.back()});
  const std::optional<View> index = Compose(
      Broadcast(InsertAxis(gather->indices, gather->indices.rank()), dims)
          .value(),
      view);
  const std::optional<View> column =
      Compose(Broadcast(columns, dims).value(), view);
  if (!index.has_value() || !column.has_value() || index->strides.back() != 0 ||
      !SameElements(*column, Broadcast(columns, view.dims).value()))
    return std::nullopt;
  return Addend{gather->data, Select(*index, view.rank() - 1, 0)};
}

// The addends that `view` is the sum of, or none.
std::vector<Addend> Expand(const Dataflow& flow, const View& view) {
  if (std::optional<Addend> lookup = TraceLookup(flow, view))
    return {*std::move(lookup)};
  const std::optional<Formula> formula = Trace(flow, view);
  if (!formula.has_value()) return {};
  const std::optional<View>& a = formula->operands[0].view;
  const std::optional<View>& b = formula->operands[1].view;
  if (!a.has_value() || !IsComputeFloat(a->type)) return {};
  if (formula->opcode == Opcode::kAdd && b.has_value()) return {{*a}, {*b}};
  const bool is_exact = a->type == view.type || view.type == DataType::kFloat32;
  if (formula->opcode == Opcode::kCast && is_exact) return {{*a}};
  return {};
}

// Expands one addend that only the norm at `index` reads.
bool ExpandPrivateAddend(Dataflow& flow, int index) {
  Norm norm = *flow.Get<Norm>(index);
  for (auto addend = norm.addends.begin(); addend != norm.addends.end();
       ++addend) {
    if (addend->indices.has_value() || flow.SoleReader(addend->values) != index)
      continue;
    const std::vector<Addend> terms = Expand(flow, addend->values);
    if (terms.empty() ||
        norm.addends.size() + terms.size() - 1 > kMaxNormAddends)
      continue;
    norm.addends.insert(norm.addends.erase(addend), terms.begin(), terms.end());
    flow.Replace(index, std::move(norm));
    return true;
  }
  return false;
}

// Where others read the sum too, as in a pre-norm layer, the norm takes the
// sum's place and writes it. Returns the norm's new index, or -1.
int TakeOverSharedSum(Dataflow& flow, int index) {
  Norm norm = *flow.Get<Norm>(index);
  const View sum = norm.addends[0].values;
  if (norm.addends.size() != 1 || norm.addends[0].indices.has_value() ||
      norm.sum.has_value() || !flow.draft().IsWhole(sum) ||
      flow.SoleReader(sum) == index)
    return -1;
  for (const std::optional<View>& parameter : {norm.scale, norm.shift}) {
    // One that a step computes might not be ready there.
    if (parameter.has_value() &&
        flow.draft().Is(BufferKind::kScratch, *parameter))
      return -1;
  }
  norm.addends = Expand(flow, sum);
  if (norm.addends.size() != 2) return -1;
  norm.sum = sum;
  const int place = flow.ProducerIndex(sum);
  flow.Replace(place, std::move(norm));
  flow.Remove(index);
  return place;
}

}  // namespace

void FuseNormSums(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    for (int at = index; flow.Get<Norm>(at) != nullptr;) {
      if (!ExpandPrivateAddend(flow, at)) at = TakeOverSharedSum(flow, at);
    }
  }
}

}  // namespace graphlease::model
