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
#include "src/model/rewrites/buffer_uses.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"

namespace graphlease::model {
namespace {

// Keeps every member's columns on a 16-byte boundary.
constexpr int64_t kColumnMultiple = 8;

MatMul& ProductAt(Draft& draft, int index) {
  return std::get<MatMul>(draft.steps[index].operation);
}

// By buffer, the step that unpacks weights into it for one product.
using Unpackers = std::unordered_map<BufferId, Dequantize*>;

Unpackers FindUnpackers(Draft& draft) {
  if (!HasStep<Dequantize>(draft)) return {};
  Unpackers unpackers;
  const BufferUses uses(draft);
  for (Step& step : draft.steps) {
    auto* unpacker = std::get_if<Dequantize>(&step.operation);
    if (unpacker == nullptr || uses.Readers(unpacker->out).size() != 1)
      continue;
    const auto* product = std::get_if<MatMul>(
        &draft.steps[uses.Readers(unpacker->out)[0]].operation);
    if (product != nullptr && UnpacksFor(*unpacker, *product))
      unpackers[unpacker->out.buffer] = unpacker;
  }
  return unpackers;
}

bool IsMergeable(const Draft& draft, const Unpackers& unpackers,
                 const MatMul& product) {
  return product.b.rank() == 2 && product.b.dims[1] % kColumnMultiple == 0 &&
         (draft.Is(BufferKind::kWeight, product.b) ||
          unpackers.contains(product.b.buffer)) &&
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
std::vector<std::vector<int>> FindGroups(Draft& draft,
                                         const Unpackers& unpackers) {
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
    if (product != nullptr && IsMergeable(draft, unpackers, *product)) {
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
    if (const auto found = unpackers.find(product->b.buffer);
        found != unpackers.end()) {
      const Packing& packing = found->second->packing;
      absl::StrAppend(&key, packing.bits, "/", packing.block, "/",
                      found->second->in.dims[1],
                      packing.zeros ? NameOf(packing.zeros->type) : "");
    }
    const auto [entry, is_new] =
        group_numbers.try_emplace(std::move(key), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(index);
  }
  return groups;
}

// One step that unpacks the weights of all, stacked in their packed form.
std::optional<Dequantize> StackPacked(Draft& draft, const Unpackers& unpackers,
                                      const std::vector<View>& weights) {
  const auto stack = [&](auto part_of) -> std::optional<View> {
    std::vector<View> parts;
    parts.reserve(weights.size());
    for (const View& weight : weights)
      parts.push_back(part_of(*unpackers.at(weight.buffer)));
    const std::optional<View> flat = draft.StackWeights(parts, parts[0].type);
    const int64_t width = parts[0].dims[1];
    return flat ? Reshape(*flat, {flat->count() / width, width}) : flat;
  };
  Dequantize all = *unpackers.at(weights[0].buffer);
  const auto bytes = stack([](const Dequantize& step) { return step.in; });
  const auto scales =
      stack([](const Dequantize& step) { return step.packing.scales; });
  if (!bytes || !scales) return std::nullopt;
  if (std::optional<View>& zeros = all.packing.zeros) {
    zeros = stack([](const Dequantize& step) { return *step.packing.zeros; });
    if (!zeros) return std::nullopt;
  }
  all.in = *bytes;
  all.packing.scales = *scales;
  all.out = draft.AddScratch(all.out.type, {bytes->dims[0], all.out.dims[1]});
  return all;
}

std::optional<MatMul> Merge(Draft& draft, const Unpackers& unpackers,
                            const std::vector<int>& group) {
  std::vector<View> weights;
  std::vector<View> biases;
  for (const int index : group) {
    const MatMul& member = ProductAt(draft, index);
    weights.push_back(TransposeMatrix(member.b));
    if (member.bias.has_value()) biases.push_back(*member.bias);
  }
  MatMul merged = ProductAt(draft, group[0]);
  const DataType type = merged.a.type;
  std::optional<Dequantize> unpacker;
  if (unpackers.contains(merged.b.buffer))
    unpacker = StackPacked(draft, unpackers, weights);
  const std::optional<View> stacked =
      unpacker ? unpacker->out : draft.StackWeights(weights, type);
  if (!biases.empty())
    merged.bias = draft.StackWeights(biases, merged.out.type);
  if (!stacked.has_value() || merged.bias.has_value() == biases.empty())
    return std::nullopt;
  const int64_t k = merged.a.dims[1];
  const Dims dims = {merged.a.dims[0], stacked->count() / k};
  if (!CheckDims(dims).ok()) return std::nullopt;
  if (unpacker) *unpackers.at(merged.b.buffer) = *std::move(unpacker);
  merged.b = TransposeMatrix(DenseView(stacked->buffer, type, {dims[1], k}));
  const bool narrowed = draft.buffers[merged.out.buffer].narrowed;
  merged.out = draft.AddScratch(merged.out.type, dims);
  draft.buffers[merged.out.buffer].narrowed = narrowed;
  return merged;
}

}  // namespace

void MergeProducts(Draft& draft, const PlannerOptions& options) {
  std::unordered_map<BufferId, View> moved;
  const Unpackers unpackers = FindUnpackers(draft);
  for (const std::vector<int>& group : FindGroups(draft, unpackers)) {
    const std::optional<MatMul> merged =
        group.size() > 1 ? Merge(draft, unpackers, group) : std::nullopt;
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
  if (!unpackers.empty()) RemoveDeadSteps(draft, options);
}

}  // namespace graphlease::model
