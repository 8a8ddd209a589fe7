// The merged product's columns are its members' side by side, so each member's
// readers get views with a wider row stride.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/rewrites.h"

namespace graphlease::model {
namespace {

// Keeps every member's columns on a 16-byte boundary.
constexpr int64_t kColumnMultiple = 8;

MatMul& ProductAt(Draft& draft, int index) {
  return std::get<MatMul>(draft.steps[index].operation);
}

bool IsMergeable(const Draft& draft, const MatMul& product) {
  return product.b.rank() == 2 && product.b.dims[1] % kColumnMultiple == 0 &&
         draft.Is(BufferKind::kWeight, product.b) &&
         (!product.bias.has_value() ||
          draft.Is(BufferKind::kWeight, *product.bias)) &&
         !product.residual.has_value() &&
         draft.Is(BufferKind::kScratch, product.out) &&
         draft.IsWhole(product.out);
}

// Whether `view` can still be read, at no cost, from `spread`.
bool SurvivesMerge(const Operation& reader, const View* view,
                   const View& spread) {
  // A copy could otherwise be saved by writing directly.
  if (const auto* map = std::get_if<Elementwise>(&reader);
      map != nullptr && IsCopy(*map) && IsDense(*view) && IsDense(map->out) &&
      view->count() == spread.count())
    return false;
  if (const auto* product = std::get_if<MatMul>(&reader);
      product != nullptr && view != &product->a && view != &product->b)
    return false;
  return Compose(spread, *view).has_value();
}

// The indices of the products that can be merged, grouped by what they share.
std::vector<std::vector<int>> FindGroups(Draft& draft) {
  // Each candidate's output as it would lie among other columns.
  std::unordered_map<BufferId, View> spread;
  for (const Step& step : draft.steps) {
    for (const View* view : Reads(step.operation)) {
      const auto found = spread.find(view->buffer);
      if (found != spread.end() &&
          !SurvivesMerge(step.operation, view, found->second))
        spread.erase(found);
    }
    const auto* product = std::get_if<MatMul>(&step.operation);
    if (product != nullptr && IsMergeable(draft, *product)) {
      View& out = spread[product->out.buffer] = product->out;
      out.strides[0] = 2 * out.dims[1];
    }
  }
  std::vector<std::vector<int>> groups;
  std::unordered_map<std::string, size_t> group_numbers;
  for (int index = 0; index < std::ssize(draft.steps); ++index) {
    const auto* product = std::get_if<MatMul>(&draft.steps[index].operation);
    if (product == nullptr || !spread.contains(product->out.buffer)) continue;
    std::string key = absl::StrCat(std::bit_cast<uint32_t>(product->alpha),
                                   product->bias.has_value() ? "+" : " ",
                                   static_cast<int>(product->activation),
                                   NameOf(product->out.type));
    AppendKey(product->a, key);
    const auto [entry, is_new] =
        group_numbers.try_emplace(std::move(key), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(index);
  }
  return groups;
}

std::optional<MatMul> Merge(Draft& draft, const std::vector<int>& group) {
  std::vector<View> weights;
  std::vector<View> biases;
  for (const int index : group) {
    const MatMul& member = ProductAt(draft, index);
    weights.push_back(TransposeMatrix(member.b));
    if (member.bias.has_value()) biases.push_back(*member.bias);
  }
  MatMul merged = ProductAt(draft, group[0]);
  const DataType type = merged.a.type;
  const std::optional<View> stacked = draft.StackWeights(weights, type);
  if (!biases.empty())
    merged.bias = draft.StackWeights(biases, merged.out.type);
  if (!stacked.has_value() || merged.bias.has_value() == biases.empty())
    return std::nullopt;
  const int64_t k = merged.a.dims[1];
  const Dims dims = {merged.a.dims[0], stacked->count() / k};
  if (!CheckDims(dims).ok()) return std::nullopt;
  merged.b = TransposeMatrix(DenseView(stacked->buffer, type, {dims[1], k}));
  const bool narrowed = draft.buffers[merged.out.buffer].narrowed;
  merged.out = draft.AddScratch(merged.out.type, dims);
  draft.buffers[merged.out.buffer].narrowed = narrowed;
  return merged;
}

}  // namespace

void MergeProducts(Draft& draft, const PlannerOptions& /*options*/) {
  std::unordered_map<BufferId, View> moved;
  for (const std::vector<int>& group : FindGroups(draft)) {
    const std::optional<MatMul> merged =
        group.size() > 1 ? Merge(draft, group) : std::nullopt;
    if (!merged.has_value()) continue;
    int64_t column = 0;
    for (const int index : group) {
      const View& out = ProductAt(draft, index).out;
      moved[out.buffer] = Slice(merged->out, 1, column, out.dims[1]);
      column += out.dims[1];
    }
    ProductAt(draft, group[0]) = *merged;
  }
  std::erase_if(draft.steps, [&moved](const Step& step) {
    return moved.contains(Writes(step.operation)[0]->buffer);
  });
  for (Step& step : draft.steps) {
    for (View* view : Reads(step.operation)) {
      if (const auto found = moved.find(view->buffer); found != moved.end())
        *view = Compose(found->second, *view).value();
    }
  }
}

}  // namespace graphlease::model
