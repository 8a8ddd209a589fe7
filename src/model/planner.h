// Turns a graph and the shapes of its inputs into a plan.

#ifndef GRAPHLEASE_SRC_MODEL_PLANNER_H_
#define GRAPHLEASE_SRC_MODEL_PLANNER_H_

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/split/cache_lengths.h"
#include "src/model/split/derivation.h"
#include "src/model/split/folding.h"

namespace graphlease::model {

// In the order in which they are applied.
std::vector<std::string_view> RewriteNames();

class Lowerer;
struct Layer;

// Does once what no shape affects. Immutable, so safe to share among threads.
class Planner {
 public:
  // Fails if the graph is malformed, a node is unsupported, or an option is
  // unknown. Constants are folded while all of them together take no more than
  // `max_constant_bytes`.
  static absl::StatusOr<Planner> Create(Graph graph,
                                        PlannerOptions options = {},
                                        size_t max_constant_bytes = 0);

  const Graph& graph() const { return *graph_; }
  const PlannerOptions& options() const { return options_; }
  // HostInputs(graph()).
  const std::vector<int>& host_inputs() const { return host_inputs_; }

  // A part of a weight that has no data is a view of one of these, whose id is
  // the view's buffer.
  const std::map<ValueId, Fold>& folds() const { return *folds_; }
  // The positions of the outputs that are Result::kSizedByData. graph() has one
  // more output for each, its shape, after all that it was given with.
  const std::vector<int>& sized_outputs() const { return sized_outputs_; }
  // The positions of the inputs that a plan takes as one column, with the sum
  // of each row. Whoever runs the plan works those out; see summed_inputs.h.
  const std::vector<int>& summed_inputs() const { return summed_inputs_; }
  // With the folded ones.
  size_t constant_bytes() const;

  // Takes one entry for each of the graph's inputs. Shapes that the model
  // cannot take give kInvalidArgument, naming the node, and those at which its
  // control flow cannot be one plan give kAborted. The plan keeps alive the
  // constants that it needs.
  absl::StatusOr<Plan> MakePlan(std::span<const PlanInput> inputs) const;

  // MakePlan() in two halves, for a cache. The first may extend or change the
  // inputs, which it then keeps in `storage`. The plan depends only on their
  // shapes, and on the values of those in `key_inputs()`.
  absl::StatusOr<std::span<const PlanInput>> Derive(
      std::span<const PlanInput> inputs, DerivedInputs& storage) const;
  const std::vector<int>& key_inputs() const { return key_inputs_; }
  absl::StatusOr<Plan> MakePlanOfDerived(
      std::span<const PlanInput> inputs) const;

 private:
  Planner(Graph graph, PlannerOptions options, size_t max_constant_bytes);

  std::vector<int> sized_outputs_;
  std::shared_ptr<const Graph> graph_;
  std::optional<Derivation> derivation_;
  std::shared_ptr<const std::map<ValueId, Fold>> folds_;
  // Of the graph without the nodes of those two.
  std::shared_ptr<const Lowerer> lowerer_;
  PlannerOptions options_;
  std::vector<int> host_inputs_;
  std::vector<int> key_inputs_;
  std::vector<int> summed_inputs_;
  CacheLengths cache_lengths_;
  // Empty unless the graph may be planned layer by layer.
  std::shared_ptr<const std::vector<Layer>> layers_;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_PLANNER_H_
