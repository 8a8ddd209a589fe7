// It applies whatever the number of rows, so that all plans of a model share
// one copy of the weight.

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/steps/gemv_limits.h"

namespace graphlease::model {

void TransposeLargeWeights(Draft& draft, const PlannerOptions& /*options*/) {
  if (getenv("D_NOTR")) return;
  std::vector<View*> large;
  for (Step& step : draft.steps) {
    auto* product = std::get_if<MatMul>(&step.operation);
    if (product == nullptr) continue;
    View& b = product->b;
    if (b.rank() == 2 && b.strides[0] != 1 &&
        b.count() * SizeOf(b.type) > (getenv("D_TR") ? 4 << 20 : kMaxRowMajorGemvBytes) &&
        b.dims[0] % 8 == 0 && draft.Is(BufferKind::kWeight, b))
      large.push_back(&b);
  }
  if (large.empty()) return;
  std::vector<int> reads(draft.buffers.size());
  for (Step& step : draft.steps) {
    for (const View* view : Reads(step.operation)) ++reads[view->buffer];
  }
  for (View* b : large) {
    // Another reader, such as a tied embedding, would keep a second copy.
    if (reads[b->buffer] > 1) continue;
    const View columns[] = {TransposeMatrix(*b)};
    if (const auto stored = draft.StackWeights(columns, b->type))
      *b = TransposeMatrix(DenseView(stored->buffer, b->type, columns[0].dims));
  }
}

}  // namespace graphlease::model
