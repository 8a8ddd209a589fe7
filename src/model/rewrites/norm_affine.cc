#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

bool Absorb(const Follower& follower, Norm& norm) {
  if (!IsComputeFloat(follower.out.type)) return false;
  const std::optional<View> row = follower.other.view.has_value()
                                      ? CommonRow(*follower.other.view)
                                      : std::nullopt;
  const bool is_open = row.has_value() && !norm.shift.has_value();
  if (follower.opcode == Opcode::kMul && is_open && !norm.scale.has_value()) {
    norm.scale = row;
  } else if (follower.opcode == Opcode::kAdd && is_open) {
    norm.shift = row;
  } else if (follower.opcode != Opcode::kCast) {
    return false;
  }
  // A cast to fewer bits and back must still round.
  const DataType type = norm.out.type;
  if (type != DataType::kFloat32 && type != follower.out.type &&
      type != norm.addends.front().values.type)
    return false;
  norm.out = follower.out;
  return true;
}

}  // namespace

void FuseNormAffine(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  // A norm takes its follower's place, where the loop meets it again.
  for (int index = 0; index < flow.size(); ++index) {
    const auto* found = flow.Get<Norm>(index);
    if (found == nullptr || found->sum.has_value()) continue;
    Norm norm = *found;
    const std::optional<Follower> follower = SoleFollower(flow, norm.out);
    if (follower.has_value() && Absorb(*follower, norm))
      flow.Replace(follower->index, std::move(norm));
  }
}

}  // namespace graphlease::model
