// Builds small graphs, together with values for their inputs, and runs them.

#ifndef GRAPHLEASE_TESTS_MODEL_TEST_GRAPH_H_
#define GRAPHLEASE_TESTS_MODEL_TEST_GRAPH_H_

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/tensor.h"
#include "src/model/planner.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {

using Attributes = decltype(Node::attributes);
using Ints = std::vector<int64_t>;
using Values = std::vector<double>;

HostTensor Tensor(const Dims& dims, const Values& values,
                  DataType type = DataType::kFloat32);
// 0, 1, 2, ...
HostTensor Iota(const Dims& dims);
Values ValuesOf(const HostTensor& tensor);

class TestGraph {
 public:
  explicit TestGraph(int opset = 20) : opset_(opset) {}

  ValueId Input(const HostTensor& tensor);
  ValueId Constant(const HostTensor& tensor);
  ValueId Scalar(double value) { return Constant(Tensor({}, {value})); }
  ValueId List(const Ints& values);
  // Seeded, in [-1, 1].
  ValueId RandomInput(const Dims& dims) { return Input(Random(dims)); }
  ValueId RandomWeight(const Dims& dims) { return Constant(Random(dims)); }

  // The result has the last input's type for Where, and else the first's.
  ValueId Op(const std::string& op_type, const std::vector<ValueId>& inputs,
             const Attributes& attributes = {});
  ValueId Op(DataType type, const std::string& op_type,
             const std::vector<ValueId>& inputs,
             const Attributes& attributes = {});
  // Moves the last node into the domain com.microsoft.
  void MakeMicrosofts();
  // Gives the last node one more output.
  ValueId AnotherResult();
  void Output(ValueId id) { graph_.outputs.push_back(id); }

  const Graph& graph() const { return graph_; }
  std::vector<PlanInput> PlanInputs() const;
  absl::StatusOr<Plan> MakePlan(const PlannerOptions& options = {}) const;
  absl::StatusOr<std::vector<HostTensor>> Run(
      const PlannerOptions& options = {}) const;
  // Runs the graph with no rewrites, for this one value.
  absl::StatusOr<HostTensor> Evaluate(ValueId id) const;

 private:
  HostTensor Random(const Dims& dims);
  ValueId AddValue(std::optional<DataType> type);

  int opset_;
  Graph graph_;
  std::vector<HostTensor> inputs_;
  std::mt19937 random_;
};

// The steps' titles as DescribePlan gives them, separated by spaces.
std::string Titles(const TestGraph& graph, const PlannerOptions& options = {});

// The largest |a - b| / |b| over the outputs, where a is computed with
// `options` and b with no rewrites in the model's precision. NaN if either has
// one.
double ErrorAgainstUnfused(const TestGraph& graph,
                           const PlannerOptions& options = {});

}  // namespace graphlease::model

#endif  // GRAPHLEASE_TESTS_MODEL_TEST_GRAPH_H_
