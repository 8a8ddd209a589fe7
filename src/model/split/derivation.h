// The part of a graph that derives shapes from the values of inputs.
//
// In x[:, :mask.sum(1).max()], a plan depends on one number, not on the mask.
// So the nodes that give that number run on the host before a plan is looked
// up, and the rest of the graph takes it as one more input. The same goes for
// what follows from the shape of a summed input (summed_inputs.h).

#ifndef GRAPHLEASE_SRC_MODEL_SPLIT_DERIVATION_H_
#define GRAPHLEASE_SRC_MODEL_SPLIT_DERIVATION_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/options.h"

namespace graphlease::model {

// The inputs of a run, and after them the values that are derived from them.
struct DerivedInputs {
  std::vector<PlanInput> inputs;
  std::vector<std::vector<std::byte>> bytes;  // Of the derived values.
};

class Lowerer;

// Immutable.
class Derivation {
 public:
  // Takes those nodes out of `graph`, and appends an input for each derived
  // value. Empty, with `graph` unchanged, if there is none.
  static std::optional<Derivation> SplitFrom(Graph& graph);

  // Takes the inputs of the original graph, and gives those of what is left.
  absl::StatusOr<DerivedInputs> Apply(std::span<const PlanInput> inputs) const;

 private:
  // `graph` has the original's inputs at the positions `sources`, and the
  // derived values as outputs.
  Derivation(Graph graph, std::vector<int> sources);

  std::shared_ptr<const Lowerer> lowerer_;
  std::vector<int> sources_;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_SPLIT_DERIVATION_H_
