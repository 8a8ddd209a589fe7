// Turns a graph and the shapes of its inputs into a plan.

#ifndef GRAPHLEASE_SRC_MODEL_PLANNER_H_
#define GRAPHLEASE_SRC_MODEL_PLANNER_H_

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"

namespace graphlease::model {

// In the order in which they are applied.
std::vector<std::string_view> RewriteNames();

class Lowerer;
struct Layer;

// Does once what no shape affects. Immutable, so safe to share among threads.
class Planner {
 public:
  // Fails if the graph is malformed, a node is unsupported, or an option is
  // unknown.
  static absl::StatusOr<Planner> Create(Graph graph,
                                        PlannerOptions options = {});

  const Graph& graph() const;
  const PlannerOptions& options() const { return options_; }
  // HostInputs(graph()).
  const std::vector<int>& host_inputs() const { return host_inputs_; }

  // Takes one entry for each of the graph's inputs. Shapes that the model
  // cannot take give kInvalidArgument, naming the node. The plan keeps alive
  // the constants that it needs.
  absl::StatusOr<Plan> MakePlan(std::span<const PlanInput> inputs) const;

 private:
  Planner(Graph graph, PlannerOptions options);

  std::shared_ptr<const Lowerer> lowerer_;
  PlannerOptions options_;
  std::vector<int> host_inputs_;
  // Empty unless the graph may be planned layer by layer.
  std::shared_ptr<const std::vector<Layer>> layers_;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_PLANNER_H_
