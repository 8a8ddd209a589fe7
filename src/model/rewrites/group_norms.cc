// Group and instance normalization are lowered to a norm of rows, each a group
// in ONNX's order. An image would have to be transposed for it, and back.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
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

// Which buffers hold images, or what elementwise steps have made of them.
class Images {
 public:
  explicit Images(const Draft& draft) : draft_(draft) {}

  void Note(const Operation& operation) {
    buffers_.resize(draft_.buffers.size());
    const View& out = *Writes(operation)[0];
    if (WritesImage(operation)) buffers_[out.buffer].is_channels_last = true;
    const auto* map = std::get_if<Elementwise>(&operation);
    if (map == nullptr) return;
    for (const View& input : map->inputs) {
      if (IsChannelsLast(input) ||
          (ChannelsOf(input) > 0 && ChannelsOf(input) == ChannelsAround(input)))
        buffers_[out.buffer].channels = ChannelsAround(out);
    }
  }

  bool IsChannelsLast(const View& view) const {
    return buffers_[view.buffer].is_channels_last && LiesChannelsLast(view);
  }

  // Zero unless the buffer is dense in ONNX's order.
  int64_t ChannelsOf(const View& view) const {
    return buffers_[view.buffer].channels;
  }

 private:
  struct Facts {
    bool is_channels_last = false;
    int64_t channels = 0;
  };

  // Of the whole buffer, of which `view` may have only some, as in a Concat.
  int64_t ChannelsAround(const View& view) const {
    if (view.rank() < 3 || view.strides[1] < 1 || view.count() == 0) return 0;
    return draft_.buffers[view.buffer].count / view.dims[0] / view.strides[1];
  }

  const Draft& draft_;
  std::vector<Facts> buffers_;
};

// The source of `view`, if that is a copy which rounds nothing.
View BeforeCopy(const Dataflow& flow, const View& view) {
  const std::optional<Formula> cast = Trace(flow, {view}, Opcode::kCast);
  const std::optional<View> source =
      cast.has_value() ? cast->operands[0].view : std::nullopt;
  return source.has_value() && IsComputeFloat(source->type) &&
                 (source->type == view.type || view.type == DataType::kFloat32)
             ? *source
             : view;
}

// The elements of [batch, groups, rest] as [batch, channels, pixels].
std::optional<View> ImageOf(const Dataflow& flow, const Images& images,
                            const View& groups) {
  View rows = BeforeCopy(flow, groups);
  if (images.IsChannelsLast(rows)) return rows;
  const int64_t channels = images.ChannelsOf(rows);
  if (channels == 0 || channels % rows.dims[1] != 0 ||
      !flow.draft().IsWhole(rows))
    return std::nullopt;
  const int64_t members = channels / rows.dims[1];
  if (rows.dims[2] % members != 0) return std::nullopt;
  return BeforeCopy(
      flow, DenseView(rows.buffer, rows.type,
                      {rows.dims[0], channels, rows.dims[2] / members}));
}

// The step after `out`, if it converts it, or has one factor or term for each
// row of `dims`.
std::optional<Follower> AffineFollower(const Dataflow& flow, const View& out,
                                       const Dims& dims) {
  std::optional<Follower> follower =
      SoleFollower(flow, DenseView(out.buffer, out.type, dims));
  if (!follower.has_value() || !IsComputeFloat(follower->out.type))
    return std::nullopt;
  if (follower->opcode == Opcode::kCast) return follower;
  const std::optional<View>& values = follower->other.view;
  const bool is_affine =
      (follower->opcode == Opcode::kMul || follower->opcode == Opcode::kAdd) &&
      values.has_value() && IsComputeFloat(values->type) &&
      values->strides[2] == 0;
  return is_affine ? follower : std::nullopt;
}

// (x - mean) * scale + shift
Elementwise Normalization(const View& x, const View& statistics,
                          const View& out) {
  const DataType type = out.type;
  Elementwise step = {{x}, {{Opcode::kInput, type}}, out};
  for (const Opcode opcode : {Opcode::kSub, Opcode::kMul, Opcode::kAdd}) {
    const auto input = static_cast<uint8_t>(step.inputs.size());
    const auto load = static_cast<uint8_t>(step.expression.size());
    step.inputs.push_back(
        Broadcast(InsertAxis(Select(statistics, 0, input - 1), 2), x.dims)
            .value());
    step.expression.push_back({Opcode::kInput, type, {input}});
    step.expression.push_back(
        {opcode, type, {static_cast<uint8_t>(load - 1), load}});
  }
  return step;
}

void Split(Dataflow& flow, const Images& images, int index, const Norm norm) {
  if (norm.out.rank() != 3 || norm.addends.size() != 1 ||
      norm.addends[0].indices || !norm.subtract_mean || norm.scale ||
      norm.shift || norm.sum || flow.ProducerIndex(norm.out) != index)
    return;
  const std::optional<View> x = ImageOf(flow, images, norm.addends[0].values);
  if (!x.has_value()) return;
  GroupStatistics statistics = {.in = TransposeMatrix(*x),
                                .groups = norm.out.dims[1],
                                .epsilon = norm.epsilon};
  View out = norm.out;
  int last = index;
  // A cast to 16 bits ends the step, so that later terms see its rounding.
  bool rounds = false;
  while (!rounds) {
    std::optional<Follower> follower = AffineFollower(flow, out, x->dims);
    if (!follower) follower = AffineFollower(flow, out, norm.out.dims);
    if (!follower) break;
    if (follower->opcode != Opcode::kCast) {
      if (statistics.terms.size() == GroupStatistics::kMaxTerms) break;
      statistics.terms.push_back({follower->opcode == Opcode::kMul,
                                  Select(*follower->other.view, 2, 0)});
    }
    rounds = follower->opcode == Opcode::kCast &&
             SizeOf(follower->out.type) == 2 && follower->out.type != out.type;
    out = follower->out;
    last = follower->index;
  }
  Draft& draft = flow.draft();
  statistics.out =
      draft.AddScratch(DataType::kFloat32, {3, x->dims[0], x->dims[1]});
  Elementwise normalization = Normalization(
      *x, statistics.out, DenseView(out.buffer, out.type, x->dims));
  if (rounds) {
    Expression& expression = normalization.expression;
    expression.push_back({Opcode::kCast,
                          out.type,
                          {static_cast<uint8_t>(expression.size() - 1)}});
  }
  flow.InsertBefore(last, {draft.steps[index].name, std::move(statistics)});
  flow.Replace(last, std::move(normalization));
}

}  // namespace

void SplitGroupNorms(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<Norm>(draft) ||
      std::ranges::none_of(draft.steps, WritesImage, &Step::operation))
    return;
  Dataflow flow(draft);
  Images images(draft);
  for (int index = 0; index < flow.size(); ++index) {
    images.Note(draft.steps[index].operation);
    const auto* norm = flow.Get<Norm>(index);
    if (norm == nullptr) continue;
    Split(flow, images, index, *norm);
    images.Note(draft.steps[index].operation);
  }
}

}  // namespace graphlease::model
