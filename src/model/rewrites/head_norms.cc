#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"

namespace graphlease::model {
namespace {

struct Normalized {
  View source;
  View scale;
  float epsilon;
};

// If `heads` are the result of an RMS norm, and nothing else reads that.
std::optional<Normalized> MatchHeads(const Dataflow& flow, const View& heads) {
  const auto* norm = flow.Producer<Norm>(heads);
  if (norm == nullptr || flow.SoleReader(heads) < 0 ||
      !flow.draft().Is(BufferKind::kScratch, heads) || norm->subtract_mean ||
      norm->addends.size() != 1 || norm->addends[0].indices.has_value() ||
      norm->sum.has_value() || norm->shift.has_value() ||
      !norm->scale.has_value() || !IsDense(*norm->scale) ||
      norm->out.dims.back() != heads.dims.back() ||
      !SameElements(norm->out, heads))
    return std::nullopt;
  std::optional<View> source = AsRows(norm->addends[0].values, heads.dims);
  if (!source.has_value() || source->type != heads.type) return std::nullopt;
  return Normalized{*std::move(source), *norm->scale, norm->epsilon};
}

}  // namespace

void FuseHeadNorms(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<CachedAttention>(draft) || !HasStep<Norm>(draft)) return;
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* found = flow.Get<CachedAttention>(index);
    if (found == nullptr) continue;
    const std::optional<Normalized> q = MatchHeads(flow, found->q);
    const std::optional<Normalized> k = MatchHeads(flow, found->keys->entry);
    if (!q.has_value() || !k.has_value() || q->epsilon != k->epsilon ||
        q->scale.type != k->scale.type)
      continue;
    CachedAttention fused = *found;
    fused.q = q->source;
    fused.keys->entry = k->source;
    fused.norms = HeadNorms{q->scale, k->scale, q->epsilon};
    flow.Replace(index, std::move(fused));
  }
}

}  // namespace graphlease::model
