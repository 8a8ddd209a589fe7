#include "src/model/ir/step.h"

#include <variant>

#include "absl/container/inlined_vector.h"
#include "src/model/ir/view.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// `Op` is Operation or const Operation, and `List` has pointers to match.
template <typename List, typename Op>
List ListReads(Op& operation) {
  List views;
  const auto add_optional = [&views](auto& view) {
    if (view.has_value()) views.push_back(&*view);
  };
  if (auto* map = std::get_if<Elementwise>(&operation)) {
    for (auto& input : map->inputs) views.push_back(&input);
  } else if (auto* gather = std::get_if<Gather>(&operation)) {
    views = {&gather->data, &gather->indices};
  } else if (auto* reduce = std::get_if<Reduce>(&operation)) {
    views = {&reduce->in};
  } else if (auto* scan = std::get_if<Scan>(&operation)) {
    views = {&scan->in};
  } else if (auto* top = std::get_if<TopK>(&operation)) {
    views = {&top->in};
  } else if (auto* elements = std::get_if<GatherElements>(&operation)) {
    views = {&elements->data, &elements->indices};
  } else if (auto* scatter = std::get_if<Scatter>(&operation)) {
    views = {&scatter->data, &scatter->indices, &scatter->updates};
  } else if (auto* softmax = std::get_if<Softmax>(&operation)) {
    views = {&softmax->in};
  } else if (auto* product = std::get_if<MatMul>(&operation)) {
    views = {&product->a, &product->b};
    add_optional(product->bias);
    add_optional(product->residual);
  } else if (auto* norm = std::get_if<Norm>(&operation)) {
    for (auto& addend : norm->addends) {
      views.push_back(&addend.values);
      add_optional(addend.indices);
    }
    add_optional(norm->scale);
    add_optional(norm->shift);
  } else if (auto* convolution = std::get_if<Convolution>(&operation)) {
    views = {&convolution->in, &convolution->filter};
    add_optional(convolution->bias);
    add_optional(convolution->residual);
  } else if (auto* pool = std::get_if<Pool>(&operation)) {
    views = {&pool->in};
  } else if (auto* resample = std::get_if<Resample>(&operation)) {
    views = {&resample->in};
    for (auto& taps : resample->axes)
      views.insert(views.end(), {&taps.sources, &taps.weights});
  } else if (auto* rows = std::get_if<RowProduct>(&operation)) {
    views = {&rows->a, &rows->b};
    if (rows->norm.has_value()) {
      add_optional(rows->norm->scale);
      add_optional(rows->norm->shift);
    }
    add_optional(rows->bias);
    add_optional(rows->residual);
  } else if (auto* cached = std::get_if<CachedAttention>(&operation)) {
    views = {&cached->q, &cached->keys->entry, &cached->values->entry,
             &cached->keys->past, &cached->values->past};
    if (cached->rotation.has_value())
      views.insert(views.end(),
                   {&cached->rotation->cos, &cached->rotation->sin});
    add_optional(cached->position);
    add_optional(cached->mask);
  } else {
    static_assert(std::variant_size_v<Operation> == 16,
                  "List the new step's reads here.");
    auto& attention = std::get<Attention>(operation);
    views = {&attention.q, &attention.k, &attention.v};
    add_optional(attention.mask);
  }
  return views;
}

template <typename List, typename Op>
List ListWrites(Op& operation) {
  List views = {std::visit([](auto& step) { return &step.out; }, operation)};
  auto* norm = std::get_if<Norm>(&operation);
  if (norm != nullptr && norm->sum.has_value()) views.push_back(&*norm->sum);
  if (auto* cached = std::get_if<CachedAttention>(&operation))
    views.insert(views.end(),
                 {&cached->keys->present, &cached->values->present});
  return views;
}

}  // namespace

absl::InlinedVector<View*, 8> Reads(Operation& operation) {
  return ListReads<absl::InlinedVector<View*, 8>>(operation);
}

absl::InlinedVector<const View*, 8> Reads(const Operation& operation) {
  return ListReads<absl::InlinedVector<const View*, 8>>(operation);
}

absl::InlinedVector<View*, 2> Writes(Operation& operation) {
  return ListWrites<absl::InlinedVector<View*, 2>>(operation);
}

absl::InlinedVector<const View*, 2> Writes(const Operation& operation) {
  return ListWrites<absl::InlinedVector<const View*, 2>>(operation);
}

Elementwise MakeCopy(const View& from, const View& to) {
  return {{from}, {Instruction{Opcode::kInput, from.type}}, to};
}

bool IsCopy(const Elementwise& step) {
  return step.expression.size() == 1 &&
         step.expression[0].opcode == Opcode::kInput;
}

}  // namespace graphlease::model
