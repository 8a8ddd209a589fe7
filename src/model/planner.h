// Turns a graph and the shapes of its inputs into a plan.

#ifndef GRAPHLEASE_SRC_MODEL_PLANNER_H_
#define GRAPHLEASE_SRC_MODEL_PLANNER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/graph.h"
#include "src/model/plan.h"
#include "src/model/tensor.h"

namespace graphlease::model {

enum class Precision : uint8_t {
  kModel,  // The model's own types.
  // Float32 products take and give float16. Inputs, outputs, masks and
  // whatever else no product touches stay float32.
  kFloat16,
};

struct PlannerOptions {
  Precision precision = Precision::kModel;
  // Whether the executor will round float32 products to TF32.
  bool use_tf32 = true;
  // Names from RewriteNames(), or "all".
  std::vector<std::string> disabled_rewrites;
};

struct PlanInput {
  Dims dims;
  // The dense value in host memory, for those in HostInputs(graph); otherwise
  // ignored. It is copied, and needs no alignment.
  std::span<const std::byte> value;
};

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
