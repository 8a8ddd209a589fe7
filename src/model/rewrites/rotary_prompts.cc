// Goes through the steps in order, and collects those of a layer that rotate
// heads or write them to a cache. They become one step in place of the last.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/buffer_uses.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/model/rewrites/rotation_match.h"
#include "src/tensor/steps/rotary.h"

namespace graphlease::model {
namespace {

constexpr int kTokenAxis = 2;

// One part of a RotaryEmbedding, and the steps that it stands for.
struct Found {
  RotaryEmbedding::Part part;
  View out;
  std::optional<Rotation> rotation;
  std::optional<View> positions;
  std::vector<int> steps;
};

bool Fits(const Found& found) {
  const View& in = found.part.in;
  return IsComputeFloat(in.type) && in.dims[kTokenAxis] > 1 &&
         in.dims[3] % 2 == 0 && in.count() > 0 &&
         in.count() <= RotaryEmbedding::kMaxElements;
}

bool GoTogether(const Found& a, const Found& b) {
  const View& x = a.part.in;
  const View& y = b.part.in;
  return x.type == y.type && a.out.type == b.out.type &&
         x.dims == Dims{y.dims[0], x.dims[1], y.dims[2], y.dims[3]} &&
         (!a.rotation || !b.rotation || AreSame(*a.rotation, *b.rotation)) &&
         (!a.positions || !b.positions ||
          SameElements(*a.positions, *b.positions));
}

class Fuser {
 public:
  explicit Fuser(Draft& draft) : draft_(draft), uses_(draft), flow_(draft) {}

  void Run() {
    for (int index = 0; index < flow_.size(); ++index) {
      std::optional<Found> found = MatchRotationAt(index);
      if (!found.has_value()) found = MatchCacheWriteAt(index);
      if (found.has_value() && Fits(*found)) Add(*std::move(found));
    }
    Finish();
  }

 private:
  // Some 16-bit models rotate in fp32.
  View BeforeWidening(const View& view) const {
    const auto* cast = flow_.Producer<Elementwise>(view);
    if (cast == nullptr || !IsCopy(*cast) || view.type != DataType::kFloat32 ||
        !IsComputeFloat(cast->inputs[0].type) ||
        !IsComputeFloat(cast->expression[0].type))
      return view;
    const std::optional<View> source = Compose(cast->inputs[0], view);
    return source.has_value() && source->strides.back() == 1 ? *source : view;
  }

  // Widens `found` if the step copies the rest of its heads.
  void TakeRest(int index, Found& found) const {
    const auto* copy =
        index < flow_.size() ? flow_.Get<Elementwise>(index) : nullptr;
    if (copy == nullptr || !IsCopy(*copy)) return;
    const int64_t turned = found.out.dims[3];
    const int64_t rest = copy->out.count() / (found.out.count() / turned);
    View in = found.part.in;
    View out = found.out;
    in.dims[3] = out.dims[3] = turned + rest;
    if (rest == 0 || rest % 2 != 0 ||
        !SameElements(BeforeWidening(copy->inputs[0]),
                      Slice(in, 3, turned, rest)) ||
        !SameElements(copy->out, Slice(out, 3, turned, rest)))
      return;
    found.part.in = std::move(in);
    found.out = std::move(out);
    found.steps.push_back(index);
  }

  std::optional<Found> MatchRotationAt(int index) const {
    const auto* step = flow_.Get<Elementwise>(index);
    if (step == nullptr || step->inputs.size() != 5 || step->out.rank() < 3 ||
        step->out.rank() > 5)
      return std::nullopt;
    Dims dims = step->out.dims;
    dims[dims.size() - 2] *= dims.back();
    dims.pop_back();
    while (dims.size() < 4) dims.insert(dims.begin(), 1);
    const std::optional<Rotated> rotated = MatchRotation(draft_, *step, dims);
    const std::optional<View> out = AsRows(step->out, dims);
    if (!rotated.has_value() || !out.has_value() ||
        rotated->rotation.cos.type != rotated->rotation.sin.type)
      return std::nullopt;
    Found found = {.part = {BeforeWidening(rotated->source)},
                   .out = *out,
                   .rotation = WithoutAxis(rotated->rotation, 1),
                   .steps = {index}};
    TakeRest(index + 1, found);
    if (found.rotation.has_value()) return found;
    // The tokens come before the heads.
    found.rotation = WithoutAxis(rotated->rotation, 2);
    if (!found.rotation.has_value()) return std::nullopt;
    for (View* view : {&found.part.in, &found.out})
      *view = Permute(*view, {0, 2, 1, 3});
    return found;
  }

  std::optional<Found> MatchCacheWriteAt(int index) const {
    const auto* scatter = flow_.Get<Scatter>(index);
    if (scatter == nullptr || scatter->reduction.has_value() ||
        scatter->axis != kTokenAxis || scatter->out.rank() != 4 ||
        !IsSameAlong(scatter->indices, 1) || !IsSameAlong(scatter->indices, 3))
      return std::nullopt;
    Dims dims = scatter->out.dims;
    dims[kTokenAxis] = scatter->updates.dims[kTokenAxis];
    if (scatter->updates.dims != dims) return std::nullopt;
    return Found{.part = {scatter->updates, scatter->data, false},
                 .out = scatter->out,
                 .positions = Select(Select(scatter->indices, 3, 0), 1, 0),
                 .steps = {index}};
  }

  // Whether `write` is all that reads what `rotation` gives.
  bool Feeds(const Found& rotation, const Found& write) const {
    const View& out = rotation.out;
    return !rotation.part.past.has_value() && write.part.past.has_value() &&
           draft_.Is(BufferKind::kScratch, out) &&
           uses_.Readers(out).size() == 1 &&
           uses_.Writers(out).size() == rotation.steps.size() &&
           out.dims == write.part.in.dims && SameElements(out, write.part.in);
  }

  bool CanWaitUntil(const Found& found, int index) const {
    const std::span<const int> readers = uses_.Readers(found.out);
    return readers.empty() || readers.front() > index;
  }

  void Add(Found found) {
    const auto rotation = std::ranges::find_if(
        group_, [&](const Found& each) { return Feeds(each, found); });
    if (rotation != group_.end()) {
      found.part.in = rotation->part.in;
      found.part.turns = true;
      found.rotation = rotation->rotation;
      found.steps.insert(found.steps.begin(), rotation->steps.begin(),
                         rotation->steps.end());
      group_.erase(rotation);
    }
    if (group_.size() == RotaryEmbedding::kMaxParts ||
        !std::ranges::all_of(group_, [&](const Found& each) {
          return GoTogether(each, found) &&
                 CanWaitUntil(each, found.steps.back());
        }))
      Finish();
    group_.push_back(std::move(found));
  }

  // The kernel loads angles in whole chunks, and all layers share the copy.
  View WithAdjacentPairs(const View& angles, int before) {
    if (angles.dims[3] == 1 || angles.strides[3] == 1) return angles;
    View distinct = angles;
    for (int axis = 0; axis < 3; ++axis) {
      if (angles.strides[axis] == 0) distinct.dims[axis] = 1;
    }
    std::string key;
    AppendKey(distinct, key);
    const auto [entry, is_new] = tables_.try_emplace(std::move(key));
    if (is_new) {
      entry->second = draft_.AddScratch(angles.type, distinct.dims);
      flow_.InsertBefore(before, {draft_.steps[before].name,
                                  MakeCopy(distinct, entry->second)});
    }
    return Broadcast(entry->second, angles.dims).value();
  }

  void Finish() {
    const std::vector<Found> group = std::exchange(group_, {});
    RotaryEmbedding fused;
    std::vector<int> steps;
    // An error names the node of the step, and only a cache write can fail.
    int named = -1;
    for (const Found& found : group) {
      (fused.parts.empty() ? fused.out : fused.other_outs.emplace_back()) =
          found.out;
      fused.parts.push_back(found.part);
      if (found.rotation.has_value()) fused.rotation = *found.rotation;
      if (found.positions.has_value()) {
        fused.positions = found.positions;
        named = found.steps.back();
      }
      steps.insert(steps.end(), found.steps.begin(), found.steps.end());
    }
    if (!fused.rotation && group.size() < 2) return;
    const int last = std::ranges::max(steps);
    if (named >= 0) draft_.steps[last].name = draft_.steps[named].name;
    if (fused.rotation) {
      for (View* angles : {&fused.rotation->cos, &fused.rotation->sin})
        *angles = WithAdjacentPairs(*angles, last);
    }
    flow_.Replace(last, std::move(fused));
    // Some have gone with their readers.
    for (const int step : steps) {
      if (flow_.Get<Elementwise>(step) != nullptr ||
          flow_.Get<Scatter>(step) != nullptr)
        flow_.Remove(step);
    }
  }

  Draft& draft_;
  const BufferUses uses_;
  Dataflow flow_;
  std::vector<Found> group_;
  std::map<std::string, View> tables_;
};

}  // namespace

void FusePromptRotations(Draft& draft, const PlannerOptions& /*options*/) {
  // The heads of a single token could be taken for tokens of one head.
  const auto has_tokens = [](const Step& step) {
    const auto* attention = std::get_if<Attention>(&step.operation);
    return attention != nullptr && attention->q.dims[kTokenAxis] > 1;
  };
  if (std::ranges::any_of(draft.steps, has_tokens)) Fuser(draft).Run();
}

}  // namespace graphlease::model
