#include "src/model/ir/draft.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/ir/weight.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {

View Draft::AddBuffer(BufferKind kind, DataType type, const Dims& dims,
                      int index) {
  buffers.push_back({kind, type, ElementCount(dims), index});
  return DenseView(static_cast<BufferId>(buffers.size()) - 1, type, dims);
}

View Draft::AddScratch(DataType type, const Dims& dims) {
  return AddBuffer(BufferKind::kScratch, type, dims, kNoValue);
}

View Draft::AddHostTensor(const HostTensor& tensor, ValueId constant) {
  View view =
      AddBuffer(BufferKind::kWeight, tensor.type, tensor.dims, constant);
  buffers.back().host = tensor.data;
  buffers.back().fit = tensor.fit;
  return view;
}

std::optional<View> Draft::StackWeights(std::span<const View> views,
                                        DataType type) {
  std::vector<View> parts;
  int64_t count = 0;
  for (const View& view : views) {
    const DraftBuffer& buffer = buffers[view.buffer];
    std::optional<View> part;
    if (buffer.kind == BufferKind::kWeight && buffer.parts.empty()) {
      part = view;
    } else if (buffer.parts.size() == 1) {
      part = Compose(buffer.parts[0], view);
    }
    if (!part.has_value()) return std::nullopt;
    parts.push_back(*std::move(part));
    count += view.count();
  }
  View stacked = AddBuffer(BufferKind::kWeight, type, {count}, kNoValue);
  buffers.back().narrowed =
      type == DataType::kFloat16 &&
      std::ranges::count(parts, DataType::kFloat32, &View::type) > 0;
  buffers.back().parts = std::move(parts);
  return stacked;
}

View Draft::Whole(BufferId buffer) const {
  return DenseView(buffer, buffers[buffer].type, {buffers[buffer].count});
}

bool Draft::IsWhole(const View& view) const {
  return IsDense(view) && view.count() == buffers[view.buffer].count;
}

Float16Fit Draft::FitOf(const View& view) const {
  const DraftBuffer& buffer = buffers[view.buffer];
  if (buffer.fit != Float16Fit::kUnknown) return buffer.fit;
  return buffer.host != nullptr && buffer.type == DataType::kFloat32
             ? model::FitOf(buffer.host.get(), buffer.count)
             : Float16Fit::kFits;
}

Weight Draft::Recipe(BufferId weight) const {
  const DraftBuffer& buffer = buffers[weight];
  Weight recipe{.key = NameOf(buffer.type), .type = buffer.type};
  for (View part :
       buffer.parts.empty() ? std::vector{Whole(weight)} : buffer.parts) {
    const DraftBuffer& source = buffers[part.buffer];
    // Buffer ids differ between plans, and a constant's id does not.
    part.buffer = source.index;
    AppendKey(Coalesce(part), recipe.key);
    if (source.index == kNoValue) {
      recipe.shared = false;
      absl::StrAppend(&recipe.key, source.count, ":");
      recipe.key.append(reinterpret_cast<const char*>(source.host.get()),
                        source.count * SizeOf(source.type));
    }
    recipe.parts.push_back({source.host, std::move(part)});
  }
  return recipe;
}

std::optional<View> CommonRow(const View& view) {
  for (int axis = 0; axis + 1 < view.rank(); ++axis) {
    if (view.dims[axis] != 1 && view.strides[axis] != 0) return std::nullopt;
  }
  return View{view.buffer,
              view.type,
              view.offset,
              {view.dims.back()},
              {view.strides.back()}};
}

}  // namespace graphlease::model
