// It applies whatever the number of rows, so that all plans of a model share
// one copy of the weight.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

bool RepaysTransposing(const View& b) {
  // The fastest TF32 GEMMs take no other layout. In 16 bits, a GEMV holds a
  // smaller weight in registers, in either layout.
  const int64_t least_bytes = b.type == DataType::kFloat32 ? 256 << 10 : 5 << 20;
  constexpr int64_t kColumnAlignment = 16;
  const int64_t size = SizeOf(b.type);
  return b.rank() == 2 && b.strides[0] != 1 && b.count() * size >= least_bytes &&
         b.dims[0] * size % kColumnAlignment == 0;
}

}  // namespace

void TransposeLargeWeights(Draft& draft, const PlannerOptions& /*options*/) {
  std::vector<View*> large;
  for (Step& step : draft.steps) {
    auto* product = std::get_if<MatMul>(&step.operation);
    if (product == nullptr) continue;
    if (draft.Is(BufferKind::kWeight, product->b) && RepaysTransposing(product->b))
      large.push_back(&product->b);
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
