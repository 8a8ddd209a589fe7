#include "src/executor/bound_tensors.h"

#include <algorithm>

#include "src/model/ir/plan.h"

namespace graphlease::executor {
namespace {

template <typename Span>
bool SameMemory(const std::vector<Span>& a, const std::vector<Span>& b) {
  return std::ranges::equal(a, b, [](Span x, Span y) {
    return x.data() == y.data() && x.size() == y.size();
  });
}

// Makes a handle of each tensor, lists the marked ones, and returns their size.
template <typename Span, typename Handle>
size_t List(const std::vector<Span>& tensors, const std::vector<bool>& marks,
            std::vector<Handle>& handles, std::vector<size_t>& marked) {
  handles.clear();
  marked.clear();
  size_t bytes = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    handles.emplace_back(tensors[i].data(), tensors[i].size());
    if (!marks[i]) continue;
    marked.push_back(i);
    bytes += tensors[i].size();
  }
  return bytes;
}

}  // namespace

void BoundTensors::Bind(const LoadedPlan& plan, const Tensors& tensors) {
  widths_.clear();
  for (const SummedInput& summed : plan.summed_inputs) {
    const std::span<const std::byte> rows = tensors.inputs[summed.position];
    widths_.emplace_back(static_cast<int64_t>(
        summed.bytes == 0 ? 0 : rows.size() / summed.bytes));
    if (plan_id_ != plan.id) continue;
    // Nothing else depends on it, and a decoder has another for each token.
    tensors_.inputs[summed.position] = rows;
    inputs_[summed.position] = {rows.data(), summed.bytes};
  }
  if (plan_id_ == plan.id && SameMemory(tensors.inputs, tensors_.inputs) &&
      SameMemory(tensors.outputs, tensors_.outputs)) {
    return;
  }
  plan_id_.reset();  // In case an allocation fails.
  tensors_ = tensors;
  MarkOverlaps();
  in_place_.clear();
  for (const auto [input, output] : plan.plan.in_place_updates) {
    if (tensors.inputs[input].data() != tensors.outputs[output].data())
      continue;
    in_place_.push_back(output);
    input_overlaps_[input] = false;
    output_overlaps_[output] = false;
  }
  fixed_.clear();
  for (const model::Buffer& buffer : plan.kernels->unstaged()) {
    constexpr uintptr_t kLibraryAlignment = 16;
    const bool is_output = buffer.kind == model::BufferKind::kOutput;
    const size_t i = buffer.index;
    const std::byte* const address =
        is_output ? tensors.outputs[i].data() : tensors.inputs[i].data();
    if (reinterpret_cast<uintptr_t>(address) % kLibraryAlignment == 0)
      fixed_.push_back({is_output ? 1U : 0U, i, address});
  }
  // The sums are taken before anything is written.
  for (const SummedInput& summed : plan.summed_inputs)
    input_overlaps_[summed.position] = false;
  overlapping_bytes_ =
      List(tensors.inputs, input_overlaps_, inputs_, overlapping_inputs_) +
      List(tensors.outputs, output_overlaps_, outputs_, overlapping_outputs_);
  for (const SummedInput& summed : plan.summed_inputs) {
    inputs_[summed.position] = {tensors.inputs[summed.position].data(),
                                summed.bytes};
  }
  plan_id_ = plan.id;
}

void BoundTensors::MarkOverlaps() {
  const auto extent_of = [](std::span<const std::byte> tensor,
                            size_t position) {
    const auto begin = reinterpret_cast<uintptr_t>(tensor.data());
    return Extent{begin, begin + tensor.size(), position};
  };
  outputs_by_address_.clear();
  for (size_t i = 0; i < tensors_.outputs.size(); ++i) {
    if (tensors_.outputs[i].empty()) continue;
    outputs_by_address_.push_back(extent_of(tensors_.outputs[i], i));
  }
  // Outputs are apart, so this orders their beginnings too.
  std::ranges::sort(outputs_by_address_, {}, &Extent::end);

  input_overlaps_.assign(tensors_.inputs.size(), false);
  output_overlaps_.assign(tensors_.outputs.size(), false);
  for (size_t i = 0; i < tensors_.inputs.size(); ++i) {
    if (tensors_.inputs[i].empty()) continue;
    const Extent input = extent_of(tensors_.inputs[i], i);
    auto output = std::ranges::upper_bound(outputs_by_address_, input.begin, {},
                                           &Extent::end);
    for (; output != outputs_by_address_.end() && output->begin < input.end;
         ++output) {
      input_overlaps_[i] = true;
      output_overlaps_[output->position] = true;
    }
  }
}

}  // namespace graphlease::executor
