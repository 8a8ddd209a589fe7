// Turns a graph of supported nodes into unfused steps.

#ifndef GRAPHLEASE_SRC_MODEL_LOWERER_H_
#define GRAPHLEASE_SRC_MODEL_LOWERER_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"

namespace graphlease::model {

// By ValueId, whether some shape depends on the value's elements. With
// `outputs_on_host`, the graph's outputs count as such.
std::vector<bool> ValuesNeededOnHost(const Graph& graph,
                                     bool outputs_on_host = false);

// Ends `draft` with a copy of `view` into a new output buffer, and returns
// that.
View CopyToOutput(const View& view, int index, const std::string& name,
                  Draft& draft);

// Keeps what it needs of the operator table, so that lowering uses no global.
// Immutable.
class Lowerer {
 public:
  explicit Lowerer(Graph graph, bool outputs_on_host = false);

  const Graph& graph() const { return graph_; }
  bool IsNeededOnHost(ValueId id) const { return needed_on_host_[id]; }

  // Fills `draft`, ending with a copy into each output, and returns the
  // outputs' types.
  absl::StatusOr<std::vector<TensorType>> LowerGraph(
      std::span<const PlanInput> inputs, Draft& draft) const;

  // The same without the copies. Gives a view for each ValueId.
  absl::StatusOr<std::vector<View>> LowerNodes(
      std::span<const PlanInput> inputs, Draft& draft) const;

  // A view for each of the graph's inputs.
  absl::StatusOr<std::vector<View>> BindInputs(
      std::span<const PlanInput> inputs, Draft& draft) const;

  // Reads the node's inputs from `values`, by ValueId, and sets its outputs.
  absl::Status LowerNode(int index, std::vector<View>& values,
                         Draft& draft) const;

 private:
  struct Rule {
    absl::Status (*lower)(Lowering&) = nullptr;
    bool host_only = false;
  };

  Graph graph_;
  std::vector<bool> needed_on_host_;
  std::vector<Rule> rules_;  // By node.
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_LOWERER_H_
