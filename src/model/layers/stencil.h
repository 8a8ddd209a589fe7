// The rewritten steps of one layer, from which those of its like are stamped.

#ifndef GRAPHLEASE_SRC_MODEL_LAYERS_STENCIL_H_
#define GRAPHLEASE_SRC_MODEL_LAYERS_STENCIL_H_

#include <cstddef>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/view.h"
#include "src/model/layers/layers.h"
#include "src/model/lowerer.h"

namespace graphlease::model {

using Rewrite = absl::FunctionRef<void(Draft&)>;

// The layer is lowered and rewritten in a draft of its own, as a graph would be
// whose inputs are its imports. That draft holds nothing of an import but what
// Fits() compares. In particular it lacks the bytes of the layer's own weights.
// So the steps are right for every layer of the form that fits.
//
// All calls take the same `whole` draft, and views into it of a layer's
// imports.
class Stencil {
 public:
  // `values` is working space, with an element for each ValueId.
  static absl::StatusOr<Stencil> Make(const Lowerer& lowerer,
                                      const Layer& layer,
                                      std::span<const View> imports,
                                      const Draft& whole, Rewrite rewrite,
                                      std::vector<View>& values);

  bool Fits(std::span<const View> imports, const Draft& whole) const;

  // Appends the layer's steps to `whole`, and returns a view of each export.
  // Steps that give the same result in every layer are appended only once.
  std::vector<View> Stamp(const Graph& graph, const Layer& layer,
                          std::span<const View> imports, Draft& whole);

 private:
  // Each adds to `draft_`, and returns a view into it.
  View AddImport(const View& view, DraftBuffer buffer);
  View AddExport(const Graph& graph, const Export& entry, const View& view);

  void FindNames(const Graph& graph, const Layer& layer);
  void FindVaryingBuffers(const Layer& layer);
  bool Varies(const Step& step) const;
  // The buffer of `whole` that stands for `id` in this stamping.
  BufferId Place(BufferId id, Draft& whole);

  Draft draft_;
  // Import i is in buffer i.
  std::vector<View> imports_;
  std::vector<View> exports_;
  // By step, the place in Layer::nodes of the node that it is named after. Past
  // the nodes, the places go on with Layer::exports.
  std::vector<size_t> name_places_;
  // By buffer: whether its elements differ between layers, and what Place() has
  // chosen, or -1.
  std::vector<bool> varies_;
  std::vector<BufferId> places_;
  bool has_stamped_ = false;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_LAYERS_STENCIL_H_
