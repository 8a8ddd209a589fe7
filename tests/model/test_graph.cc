#include "tests/model/test_graph.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/number.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/tensor.h"
#include "src/model/planner.h"
#include "src/tensor/data_type.h"
#include "tests/model/interpreter.h"

namespace graphlease::model {

HostTensor Tensor(const Dims& dims, const Values& values, DataType type) {
  std::vector<std::byte> bytes(values.size() * SizeOf(type));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    Store(type, Convert({values[i]}, DataType::kFloat64, type), bytes.data(),
          i);
  return MakeHostTensor(type, dims, bytes).value();
}

HostTensor Iota(const Dims& dims) {
  Values values(ElementCount(dims));
  std::iota(values.begin(), values.end(), 0);
  return Tensor(dims, values);
}

Values ValuesOf(const HostTensor& tensor) {
  Values values(ElementCount(tensor.dims));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = Convert(Load(tensor.type, tensor.data.get(), i), tensor.type,
                        DataType::kFloat64)
                    .real;
  return values;
}

ValueId TestGraph::Input(const HostTensor& tensor) {
  inputs_.push_back(tensor);
  return graph_.inputs.emplace_back(AddValue(tensor.type));
}

ValueId TestGraph::Constant(const HostTensor& tensor) {
  const ValueId id = AddValue(tensor.type);
  graph_.values[id].constant = tensor;
  return id;
}

ValueId TestGraph::List(const Ints& values) {
  return Constant(MakeHostTensor(DataType::kInt64, {std::ssize(values)},
                                 std::as_bytes(std::span(values)))
                      .value());
}

ValueId TestGraph::Op(const std::string& op_type,
                      const std::vector<ValueId>& inputs,
                      const Attributes& attributes) {
  return Op(graph_.values[op_type == "Where" ? inputs.back() : inputs[0]]
                .type.value(),
            op_type, inputs, attributes);
}

ValueId TestGraph::Op(DataType type, const std::string& op_type,
                      const std::vector<ValueId>& inputs,
                      const Attributes& attributes) {
  const ValueId id = AddValue(type);
  graph_.nodes.push_back({absl::StrCat("n", graph_.nodes.size()),
                          op_type,
                          "",
                          opset_,
                          inputs,
                          {id},
                          attributes});
  return id;
}

void TestGraph::MakeMicrosofts() {
  graph_.nodes.back().domain = "com.microsoft";
  graph_.nodes.back().opset = 1;
}

ValueId TestGraph::AnotherResult() {
  std::vector<ValueId>& outputs = graph_.nodes.back().outputs;
  return outputs.emplace_back(AddValue(graph_.values[outputs[0]].type));
}

absl::StatusOr<Plan> TestGraph::MakePlan(const PlannerOptions& options) const {
  GL_ASSIGN_OR_RETURN(const Planner planner, Planner::Create(graph_, options));
  return planner.MakePlan(PlanInputs());
}

std::vector<PlanInput> TestGraph::PlanInputs() const {
  std::vector<PlanInput> inputs;
  inputs.reserve(inputs_.size());
  for (const HostTensor& tensor : inputs_) {
    const size_t bytes = ElementCount(tensor.dims) * SizeOf(tensor.type);
    inputs.push_back({tensor.dims, {tensor.data.get(), bytes}});
  }
  return inputs;
}

absl::StatusOr<std::vector<HostTensor>> TestGraph::Run(
    const PlannerOptions& options) const {
  GL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(options));
  return Interpret(plan, inputs_);
}

absl::StatusOr<HostTensor> TestGraph::Evaluate(ValueId id) const {
  TestGraph copy = *this;
  copy.graph_.outputs = {id};
  GL_ASSIGN_OR_RETURN(const std::vector<HostTensor> outputs,
                      copy.Run({.disabled_rewrites = {"all"}}));
  return outputs[0];
}

HostTensor TestGraph::Random(const Dims& dims) {
  Values values(ElementCount(dims));
  for (double& value : values)
    value = static_cast<double>(random_() % 20001) / 10000 - 1;
  return Tensor(dims, values);
}

ValueId TestGraph::AddValue(std::optional<DataType> type) {
  graph_.values.push_back({absl::StrCat("v", graph_.values.size()), type});
  return static_cast<ValueId>(graph_.values.size()) - 1;
}

std::string Titles(const TestGraph& graph, const PlannerOptions& options) {
  const absl::StatusOr<Plan> plan = graph.MakePlan(options);
  if (!plan.ok()) return plan.status().ToString();
  const std::vector<std::string> lines =
      absl::StrSplit(DescribePlan(*plan), '\n', absl::SkipEmpty());
  std::vector<std::string> titles;
  for (size_t i = 1; i < lines.size(); ++i) {
    const std::vector<std::string> words =
        absl::StrSplit(lines[i], ' ', absl::SkipEmpty());
    titles.push_back(words[1]);
  }
  return absl::StrJoin(titles, " ");
}

double ErrorAgainstUnfused(const TestGraph& graph,
                           const PlannerOptions& options) {
  const auto actual = graph.Run(options);
  const auto expected = graph.Run({.disabled_rewrites = {"all"}});
  if (!actual.ok() || !expected.ok()) {
    ADD_FAILURE() << actual.status() << "\nunfused: " << expected.status();
    return std::numeric_limits<double>::quiet_NaN();
  }
  double worst = 0;
  for (size_t output = 0; output < expected->size(); ++output) {
    EXPECT_EQ((*actual)[output].type, (*expected)[output].type);
    const Values a = ValuesOf((*actual)[output]);
    const Values b = ValuesOf((*expected)[output]);
    double difference = 0;
    double norm = std::numeric_limits<double>::min();
    for (size_t i = 0; i < b.size(); ++i) {
      difference += (a.at(i) - b[i]) * (a.at(i) - b[i]);
      norm += b[i] * b[i];
    }
    if (std::isnan(difference)) return difference;
    worst = std::max(worst, std::sqrt(difference / norm));
  }
  return worst;
}

}  // namespace graphlease::model
