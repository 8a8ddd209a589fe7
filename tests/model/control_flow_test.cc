// If and Loop as conditional steps, against the same work without control flow.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/control_parts.h"
#include "src/model/nesting.h"
#include "src/model/planner.h"
#include "tests/model/interpreter.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

using enum DataType;
using Ids = std::vector<ValueId>;

HostTensor Count(double value) { return Tensor({}, {value}, kInt64); }
HostTensor Flag(bool value) { return Tensor({}, {value ? 1.0 : 0.0}, kBool); }

// Adds nodes to a graph, as an importer does.
class Scope {
 public:
  ValueId Input(const HostTensor& tensor) {
    inputs_.push_back(tensor);
    return graph_.inputs.emplace_back(Add(tensor.type));
  }
  ValueId Constant(const HostTensor& tensor) {
    graph_.values.push_back({"constant", tensor.type, {}, tensor});
    return static_cast<ValueId>(graph_.values.size()) - 1;
  }
  ValueId Op(const std::string& op_type, const Ids& inputs,
             const Attributes& attributes = {}) {
    const bool compares = op_type == "Less" || op_type == "Equal";
    const ValueId result = Add(compares ? kBool : TypeOf(inputs[0]));
    graph_.nodes.push_back(
        {op_type, op_type, "", 20, inputs, {result}, attributes});
    return result;
  }

  // Gets the body's scope, the inputs that it declares and then those from
  // outside, and gives its outputs.
  using Body = std::function<Ids(Scope&, const Ids&)>;

  Ids If(ValueId condition, const Ids& outer, const Body& then,
         const Body& otherwise) {
    return Nest("If", {condition},
                {Build("then_branch", {}, outer, then),
                 Build("else_branch", {}, outer, otherwise)},
                0);
  }
  // `inputs` are the trip count, the condition and the carried values.
  Ids Loop(const Ids& inputs, const Ids& outer, const Body& body) {
    std::vector<DataType> declared = {kInt64, kBool};
    for (size_t i = 2; i < inputs.size(); ++i)
      declared.push_back(TypeOf(inputs[i]));
    return Nest("Loop", inputs, {Build("body", declared, outer, body)}, 1);
  }

  Graph Finished(const Ids& outputs) const {
    Graph graph = graph_;
    graph.outputs = outputs;
    LeaveToDevice(FindDeviceConditions(graph), graph);
    return graph;
  }
  absl::StatusOr<Plan> MakePlan(const Ids& outputs,
                                const PlannerOptions& options = {}) const {
    const auto planner = Planner::Create(Finished(outputs), options);
    if (!planner.ok()) return planner.status();
    std::vector<PlanInput> inputs;
    inputs.reserve(inputs_.size());
    for (const auto& [type, dims, data, fit] : inputs_) {
      const auto bytes = static_cast<size_t>(ElementCount(dims) * SizeOf(type));
      inputs.push_back({dims, {data.get(), bytes}});
    }
    return planner->MakePlan(inputs);
  }
  // The elements of all outputs, one after another.
  Values Run(const Ids& outputs, const PlannerOptions& options = {}) const {
    const absl::StatusOr<Plan> plan = MakePlan(outputs, options);
    const auto results = plan.ok() ? Interpret(*plan, inputs_) : plan.status();
    EXPECT_EQ(results.status(), absl::OkStatus());
    Values all;
    for (const HostTensor& result :
         results.value_or(std::vector<HostTensor>())) {
      for (const double value : ValuesOf(result)) all.push_back(value);
    }
    return all;
  }
  void Expect(const Ids& outputs, const Values& expected) const {
    EXPECT_EQ(Run(outputs), expected);
    EXPECT_EQ(Run(outputs, {.disabled_rewrites = {"all"}}), expected);
  }

 private:
  DataType TypeOf(ValueId id) const { return graph_.values[id].type.value(); }
  ValueId Add(DataType type) {
    graph_.values.push_back({"value", type});
    return static_cast<ValueId>(graph_.values.size()) - 1;
  }

  BranchBody Build(const char* attribute, const std::vector<DataType>& declared,
                   const Ids& outer, const Body& make) {
    Scope inner;
    Ids inputs;
    for (const DataType type : declared) inputs.push_back(inner.Add(type));
    for (const ValueId id : outer) inputs.push_back(inner.Add(TypeOf(id)));
    const Ids outputs = make(inner, inputs);
    BranchBody body = {attribute, inner.graph_, outer,
                       std::vector<bool>(outer.size())};
    body.graph.inputs = inputs;
    body.graph.outputs = outputs;
    body.declared_shapes.resize(outputs.size());
    for (ValueId id = 0; id < std::ssize(inner.graph_.values); ++id) {
      if (const auto& constant = inner.graph_.values[id].constant) {
        body.graph.inputs.push_back(id);
        body.sources.push_back(Constant(*constant));
        body.is_own.push_back(true);
      }
    }
    return body;
  }

  Ids Nest(const std::string& op_type, const Ids& inputs,
           std::vector<BranchBody> bodies, size_t first_output) {
    Node node = {op_type, op_type, "", 20, inputs};
    const Graph& body = bodies[0].graph;
    for (size_t i = first_output; i < body.outputs.size(); ++i)
      node.outputs.push_back(Add(body.values[body.outputs[i]].type.value()));
    EXPECT_TRUE(NestBodies(std::move(bodies), node, graph_.values));
    return graph_.nodes.emplace_back(std::move(node)).outputs;
  }

  Graph graph_;
  std::vector<HostTensor> inputs_;
};

ValueId IsNegative(Scope& s, ValueId x) {
  return s.Op("Less", {x, s.Constant(Tensor({}, {0}))});
}

Ids Negate(Scope& s, const Ids& in) { return {s.Op("Neg", {in[0]})}; }

TEST(ControlFlow, OnlyTheBranchTakenRuns) {
  for (const double sign : {-1, 1}) {
    Scope g;
    const ValueId x = g.Input(Tensor({3}, {1, 2, 3}));
    const ValueId at =
        g.Input(Tensor({3}, {2, 0, sign < 0 ? 1 : 99.0}, kInt64));
    const Ids y = g.If(
        IsNegative(g, g.Input(Tensor({}, {sign}))), {x, at},
        [](Scope& s, const Ids& in) { return Ids{s.Op("Gather", in)}; },
        Negate);
    g.Expect({y[0], g.Op("Add", {y[0], x})},
             sign < 0 ? Values{3, 1, 2, 4, 3, 5} : Values{-1, -2, -3, 0, 0, 0});
  }
}

TEST(ControlFlow, AChoiceBetweenScalarsNeedsNoConditional) {
  for (const double value : {-2, 3}) {
    Scope g;
    const ValueId x = g.Input(Tensor({}, {value}));
    const Ids y =
        g.If(IsNegative(g, x), {x}, Negate, [](Scope& s, const Ids& in) {
          return Ids{s.Op("Add", {in[0], in[0]})};
        });
    g.Expect(y, {value < 0 ? 2.0 : 6.0});
    EXPECT_EQ(g.MakePlan(y)->steps.size(), 1);
  }
}

TEST(ControlFlow, ALoopEndsByItsCountOrItsCondition) {
  struct Case {
    double count;
    bool starts;
    double expected;
  };
  for (const auto& [count, starts, expected] :
       {Case{3, true, -7}, Case{0, true, -10}, Case{-2, true, -10},
        Case{99, true, 0}, Case{3, false, -10}}) {
    for (const bool on_host : {false, true}) {
      Scope g;
      const auto give = on_host ? &Scope::Constant : &Scope::Input;
      const Ids y = g.Loop({(g.*give)(Count(count)), (g.*give)(Flag(starts)),
                            g.Input(Tensor({}, {-10}))},
                           {}, [](Scope& s, const Ids& in) {
                             const ValueId next = s.Op(
                                 "Add", {in[2], s.Constant(Tensor({}, {1}))});
                             return Ids{IsNegative(s, next), next};
                           });
      g.Expect(y, {expected});
    }
  }
}

TEST(ControlFlow, StatesChangeAllAtOnce) {
  Scope g;
  const Ids y = g.Loop(
      {g.Input(Count(5)), kNoValue, g.Input(Tensor({1}, {0})),
       g.Input(Tensor({1}, {1})), g.Input(Iota({2, 2})), g.Input(Iota({2}))},
      {}, [](Scope& s, const Ids& in) {
        return Ids{in[1], in[3], s.Op("Add", {in[2], in[3]}),
                   s.Op("Transpose", {in[4]}), in[5]};
      });
  g.Expect(y, {5, 8, 0, 2, 1, 3, 0, 1});
}

TEST(ControlFlow, ScansHaveARowFromEachRound) {
  Scope g;
  const ValueId rows = g.Input(Iota({4, 2}));
  const Ids y =
      g.Loop({g.Input(Count(3)), kNoValue, g.Input(Iota({2}))}, {rows},
             [](Scope& s, const Ids& in) {
               const ValueId row = s.Op("Gather", {in[3], in[0]});
               return Ids{in[1], s.Op("Add", {in[2], row}), in[2], in[0]};
             });
  g.Expect(y, {6, 10, 0, 1, 0, 2, 2, 5, 0, 1, 2});
}

TEST(ControlFlow, NestedFormsAgreeWithTheUnrolledGraph) {
  for (const int rounds : {0, 1, 2, 5}) {
    Scope g;
    const ValueId x = g.Input(Tensor({2, 2}, {1, -1, 0, 2}));
    const ValueId w = g.Constant(Tensor({2, 2}, {1, 1, -1, 0}));
    const auto inner = [](Scope& s, const Ids& in) {
      const ValueId product = s.Op("MatMul", {in[3], in[2]});
      return Ids{in[1], s.Op("Add", {s.Op("MatMul", {product, in[4]}), in[3]})};
    };
    const auto twice = [&](Scope& s, const Ids& in) {
      return s.Loop({s.Constant(Count(2)), kNoValue, in[0]}, {in[1], in[2]},
                    inner);
    };
    const Ids y = g.Loop(
        {g.Input(Count(rounds)), kNoValue, x}, {x, w},
        [&](Scope& s, const Ids& in) {
          const ValueId is_second =
              s.Op("Equal", {in[0], s.Constant(Count(1))});
          return Ids{in[1],
                     s.If(is_second, {in[2], in[3], in[4]}, Negate, twice)[0]};
        });
    ValueId unrolled = x;
    for (int round = 0; round < rounds; ++round) {
      if (round == 1) unrolled = g.Op("Neg", {unrolled});
      for (int i = 0; round != 1 && i < 2; ++i)
        unrolled = inner(g, {0, 0, unrolled, x, w})[1];
    }
    const Values both = g.Run({y[0], unrolled});
    ASSERT_EQ(both.size(), 8);
    g.Expect(y, {both.begin() + 4, both.end()});
  }
}

// Takes the round's number, the condition, three states and one outer value.
// Gives the condition, the states and one row.
Ids RandomRound(unsigned seed, Scope& s, const Ids& in) {
  std::mt19937 random(seed);
  Ids values(in.begin() + 2, in.end());
  const auto pick = [&] { return values[random() % values.size()]; };
  const ValueId place =
      s.Op("Reshape", {in[0], s.Constant(Tensor({1}, {1}, kInt64))});
  for (int i = 0; i < 5; ++i) {
    const ValueId a = pick();
    const ValueId b = pick();
    const unsigned kind = random() % 6;
    if (kind == 0) values.push_back(s.Op("Transpose", {a}));
    if (kind == 1) values.push_back(s.Op("Sin", {s.Op("Sub", {a, b})}));
    if (kind == 2) values.push_back(s.Op("Softmax", {a}));
    if (kind == 3) values.push_back(s.Op("MatMul", {s.Op("Softmax", {a}), b}));
    if (kind == 4)
      values.push_back(s.Op("Mul", {a, s.Op("Gather", {b, in[0]})}));
    if (kind == 5)
      values.push_back(
          s.Op("ScatterND", {a, place, s.Op("Gather", {b, in[0]})}));
  }
  return {in[1], pick(), pick(), pick(), pick()};
}

TEST(ControlFlow, RandomLoopsAgreeWithTheUnrolledGraph) {
  constexpr int kRounds = 3;
  for (unsigned seed = 0; seed < 300; ++seed) {
    Scope g;
    Ids in = {kNoValue, kNoValue};
    for (int i = 0; i < 4; ++i) {
      Values elements(16);
      std::ranges::generate(
          elements, [x = 1.0 + i]() mutable { return std::sin(x *= 1.7); });
      in.push_back(g.Input(Tensor({4, 4}, elements)));
    }
    const Ids looped =
        g.Loop({g.Input(Count(kRounds)), kNoValue, in[2], in[3], in[4]},
               {in[5]}, std::bind_front(RandomRound, seed));
    Ids rows;
    for (int round = 0; round < kRounds; ++round) {
      in[0] = g.Input(Count(round));
      const Ids out = RandomRound(seed, g, in);
      std::copy_n(out.begin() + 1, 3, in.begin() + 2);
      rows.push_back(out.back());
    }
    rows.insert(rows.begin(), in.begin() + 2, in.begin() + 5);
    EXPECT_THAT(g.Run(looped),
                testing::Pointwise(testing::DoubleNear(1e-5), g.Run(rows)))
        << "seed " << seed;
  }
}

TEST(ControlFlow, ARoundUpdatesItsStateInPlace) {
  Scope g;
  const Ids y = g.Loop({g.Constant(Count(3)), kNoValue, g.Input(Iota({2}))}, {},
                       [](Scope& s, const Ids& in) {
                         return Ids{in[1], s.Op("Add", {in[2], in[2]})};
                       });
  g.Expect(y, {0, 8});
  EXPECT_NE(DescribePlan(*g.MakePlan(y)).find("While(steps=1)"),
            std::string::npos);
}

TEST(ControlFlow, ShapesThatDifferAreLeftToTheHost) {
  Scope g;
  const ValueId x = g.Op("Abs", {g.Input(Iota({2, 3}))});
  const Ids chosen = g.If(
      IsNegative(g, g.Input(Tensor({}, {1}))), {x}, Negate,
      [](Scope& s, const Ids& in) { return Ids{s.Op("Transpose", {in[0]})}; });
  const Ids y = {g.Op("Exp", chosen)};
  EXPECT_TRUE(absl::IsAborted(g.MakePlan(y).status()));
  const Graph graph = g.Finished(y);
  std::vector<size_t> pieces;
  for (const ControlPart& part : CutAtControlFlow(graph)) {
    pieces.push_back(part.pieces.size());
    for (const Piece& piece : part.pieces)
      EXPECT_EQ(Planner::Create(piece.graph).status(), absl::OkStatus());
  }
  EXPECT_EQ(pieces, (std::vector<size_t>{1, 2, 1}));
}

}  // namespace
}  // namespace graphlease::model
