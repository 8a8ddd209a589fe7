// Zeros add nothing to a dot product, and the output's columns that they give
// are left behind.

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "src/model/host/emitter.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"

namespace graphlease::model {
namespace {

int64_t PaddedSize(const View& heads) {
  constexpr int64_t kChunk = 8;
  return std::max((heads.dims[3] + kChunk - 1) / kChunk, int64_t{2}) * kChunk;
}

bool Gains(const Attention& attention) {
  // With fewer, the general kernel is done before the copies would be.
  constexpr int64_t kMinLength = 128;
  // Copying a cache would take time for the keys that are not present.
  if (attention.extras && attention.extras->lengths) return false;
  return std::min(attention.q.dims[2], attention.k.dims[2]) >= kMinLength &&
         (PaddedSize(attention.q) != attention.q.dims[3] ||
          PaddedSize(attention.v) != attention.v.dims[3]);
}

}  // namespace

void PadHeads(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<Attention>(draft)) return;
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* found = flow.Get<Attention>(index);
    if (found == nullptr || !Gains(*found)) continue;
    Attention attention = *found;
    const std::string name = draft.steps[index].name;
    const auto widened = [&draft](const View& heads) {
      Dims dims = heads.dims;
      dims[3] = PaddedSize(heads);
      return draft.AddScratch(heads.type, dims);
    };
    for (View* heads : {&attention.q, &attention.k, &attention.v}) {
      const int64_t size = heads->dims[3];
      if (PaddedSize(*heads) == size) continue;
      const View padded = widened(*heads);
      const View rest = Slice(padded, 3, size, padded.dims[3] - size);
      std::vector<Step> none;
      const View zero = Emitter(draft, none, name).Scalar(rest.type, 0);
      flow.InsertBefore(index,
                        {name, MakeCopy(*heads, Slice(padded, 3, 0, size))});
      flow.InsertBefore(
          index, {name, MakeCopy(Broadcast(zero, rest.dims).value(), rest)});
      *heads = padded;
    }
    const View out = attention.out;
    attention.out = widened(out);
    const View result = Slice(attention.out, 3, 0, out.dims[3]);
    flow.InsertBefore(index, {name, std::move(attention)});
    flow.Replace(index, MakeCopy(result, out));
  }
}

}  // namespace graphlease::model
