// The step that the rewrites of a norm's sum share.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_MOVED_SUM_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_MOVED_SUM_H_

#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"

namespace graphlease::model {

// Makes `product` write the sum of the norm at `index`, which then only reads
// it. `product` stands for the producer of `addend`, with the other addends in
// its epilogue. A sum that the norm kept to itself gets the given type.
template <typename Product>
void MoveSumInto(Product product, const View& addend, DataType type,
                 Dataflow& flow, int index) {
  Draft& draft = flow.draft();
  Norm norm = *flow.Get<Norm>(index);
  const View sum =
      norm.sum.has_value() ? *norm.sum : draft.AddScratch(type, norm.out.dims);
  product.out = Reshape(sum, product.out.dims).value();
  flow.InsertBefore(index, {draft.steps[flow.ProducerIndex(addend)].name,
                            std::move(product)});
  norm.addends = {{sum}};
  norm.sum.reset();
  flow.Replace(index, std::move(norm));
}

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_MOVED_SUM_H_
