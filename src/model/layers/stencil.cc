#include "src/model/layers/stencil.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/layers/layers.h"
#include "src/model/lowerer.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

// Constants up to this size are scales and bounds, which rewrites look at.
constexpr int64_t kMaxVisibleElements = 8;

// The host has its bytes, unless it is folded on the device.
bool IsConstant(const DraftBuffer& buffer) {
  return buffer.kind == BufferKind::kWeight && buffer.parts.empty();
}

// What a stencil may know of the buffer of import number `place`.
DraftBuffer Masked(const Lowerer& lowerer, const Import& entry, int place,
                   const DraftBuffer& buffer) {
  const Graph& graph = lowerer.graph();
  if (!IsConstant(buffer))
    return {BufferKind::kInput, buffer.type, buffer.count, place};
  const bool is_visible = !graph.values[entry.value].constant.has_value() ||
                          buffer.count <= kMaxVisibleElements ||
                          lowerer.IsNeededOnHost(entry.value);
  if (!entry.varies || (is_visible && buffer.host != nullptr)) return buffer;
  // A constant like no other.
  return {.kind = BufferKind::kWeight,
          .type = buffer.type,
          .count = buffer.count,
          .index = static_cast<int>(graph.values.size()) + place,
          .fit = buffer.fit};
}

bool Shows(const DraftBuffer& masked, const DraftBuffer& buffer) {
  if (masked.type != buffer.type || masked.count != buffer.count) return false;
  if (masked.kind == BufferKind::kInput) return true;
  if (!IsConstant(buffer) || masked.fit != buffer.fit) return false;
  if (masked.host == nullptr || masked.host == buffer.host) return true;
  return buffer.host != nullptr &&
         std::memcmp(masked.host.get(), buffer.host.get(),
                     buffer.count * SizeOf(buffer.type)) == 0;
}

const std::string& NameAt(const Graph& graph, const Layer& layer,
                          size_t place) {
  if (place < layer.nodes.size()) return graph.nodes[layer.nodes[place]].name;
  return graph.values[layer.exports[place - layer.nodes.size()].value].name;
}

}  // namespace

absl::StatusOr<Stencil> Stencil::Make(const Lowerer& lowerer,
                                      const Layer& layer,
                                      std::span<const View> imports,
                                      const Draft& whole, Rewrite rewrite,
                                      std::vector<View>& values) {
  const Graph& graph = lowerer.graph();
  Stencil stencil;
  stencil.draft_.buffers.reserve(imports.size() + 2 * layer.nodes.size());
  stencil.draft_.steps.reserve(layer.nodes.size() + layer.exports.size());
  for (int i = 0; i < std::ssize(imports); ++i) {
    const Import& entry = layer.imports[i];
    values[entry.value] = stencil.AddImport(
        imports[i],
        Masked(lowerer, entry, i, whole.buffers[imports[i].buffer]));
  }
  for (const int node : layer.nodes)
    GL_RETURN_IF_ERROR(lowerer.LowerNode(node, values, stencil.draft_));
  for (const Export& entry : layer.exports) {
    stencil.exports_.push_back(
        stencil.AddExport(graph, entry, values[entry.value]));
  }
  rewrite(stencil.draft_);
  stencil.FindNames(graph, layer);
  stencil.FindVaryingBuffers(layer);
  stencil.places_.assign(stencil.draft_.buffers.size(), -1);
  return stencil;
}

bool Stencil::Fits(std::span<const View> imports, const Draft& whole) const {
  return std::ranges::equal(
      imports_, imports, [&](const View& known, const View& view) {
        return known.offset == view.offset && known.dims == view.dims &&
               known.strides == view.strides &&
               Shows(draft_.buffers[known.buffer], whole.buffers[view.buffer]);
      });
}

std::vector<View> Stencil::Stamp(const Graph& graph, const Layer& layer,
                                 std::span<const View> imports, Draft& whole) {
  for (size_t id = 0; id < places_.size(); ++id) {
    if (id < imports.size()) {
      places_[id] = imports[id].buffer;
    } else if (varies_[id]) {
      places_[id] = -1;
    }
  }
  std::vector<View> exports = exports_;
  for (size_t i = 0; i < exports.size(); ++i) {
    exports[i].buffer = Place(exports[i].buffer, whole);
    if (layer.exports[i].to < 0) continue;
    DraftBuffer& output = whole.buffers[exports[i].buffer];
    output.kind = BufferKind::kOutput;
    output.index = layer.exports[i].to;
  }
  for (size_t i = 0; i < draft_.steps.size(); ++i) {
    if (has_stamped_ && !Varies(draft_.steps[i])) continue;
    Step& step = whole.steps.emplace_back(draft_.steps[i]);
    step.name = NameAt(graph, layer, name_places_[i]);
    for (View* view : Reads(step.operation))
      view->buffer = Place(view->buffer, whole);
    for (View* view : Writes(step.operation))
      view->buffer = Place(view->buffer, whole);
  }
  has_stamped_ = true;
  return exports;
}

View Stencil::AddImport(const View& view, DraftBuffer buffer) {
  View& local = imports_.emplace_back(view);
  local.buffer = static_cast<BufferId>(draft_.buffers.size());
  draft_.buffers.push_back(std::move(buffer));
  return local;
}

// What rewrites must leave in place has to be an output to them.
View Stencil::AddExport(const Graph& graph, const Export& entry,
                        const View& view) {
  const int index = static_cast<int>(exports_.size());
  const std::string& name = graph.values[entry.value].name;
  if (entry.to >= 0) return CopyToOutput(view, index, name, draft_);
  if (!draft_.Is(BufferKind::kScratch, view)) return view;
  if (entry.to == Export::kShapeToLaterLayers || view.count() == 0)
    return draft_.AddScratch(view.type, view.dims);
  // A view that repeats or skips elements stays a view of all of them.
  const View source = draft_.IsWhole(view) ? view : draft_.Whole(view.buffer);
  View kept = view;
  kept.buffer = CopyToOutput(source, index, name, draft_).buffer;
  return kept;
}

void Stencil::FindNames(const Graph& graph, const Layer& layer) {
  std::unordered_map<std::string_view, size_t> places;
  for (size_t i = 0; i < layer.nodes.size() + layer.exports.size(); ++i)
    places.try_emplace(NameAt(graph, layer, i), i);
  for (const Step& step : draft_.steps) {
    const auto found = places.find(step.name);
    name_places_.push_back(found == places.end() ? 0 : found->second);
  }
}

void Stencil::FindVaryingBuffers(const Layer& layer) {
  varies_.resize(draft_.buffers.size());
  const auto varies = [this](const View& view) -> bool {
    return varies_[view.buffer];
  };
  for (size_t id = 0; id < varies_.size(); ++id) {
    const DraftBuffer& buffer = draft_.buffers[id];
    varies_[id] = id < layer.imports.size()
                      ? layer.imports[id].varies
                      : buffer.kind == BufferKind::kOutput ||
                            std::ranges::any_of(buffer.parts, varies);
  }
  // All of a buffer's writers come before its readers. A step with several
  // results always counts, since a later writer may make one of them vary.
  for (const Step& step : draft_.steps) {
    const auto writes = Writes(step.operation);
    if (writes.size() > 1 ||
        std::ranges::any_of(Reads(step.operation),
                            [&](const View* view) { return varies(*view); })) {
      for (const View* view : writes) varies_[view->buffer] = true;
    }
  }
}

bool Stencil::Varies(const Step& step) const {
  return varies_[Writes(step.operation)[0]->buffer];
}

BufferId Stencil::Place(BufferId id, Draft& whole) {
  if (places_[id] >= 0) return places_[id];
  DraftBuffer buffer = draft_.buffers[id];
  if (buffer.kind == BufferKind::kOutput) buffer.kind = BufferKind::kScratch;
  // Parts are never made of parts.
  for (View& part : buffer.parts) part.buffer = Place(part.buffer, whole);
  whole.buffers.push_back(std::move(buffer));
  return places_[id] = static_cast<BufferId>(whole.buffers.size()) - 1;
}

}  // namespace graphlease::model
