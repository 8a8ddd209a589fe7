// Unfused plans against values worked out from the operators' definitions.

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/tensor/data_type.h"
#include "tests/model/test_graph.h"
#include "tests/support/status_matchers.h"

namespace graphlease::model {
namespace {

using enum DataType;
using ::testing::HasSubstr;
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

class LoweringTest : public ::testing::Test {
 protected:
  void Expect(ValueId id, const Dims& dims, const Values& values) {
    SCOPED_TRACE(DescribeNode(g_.graph().nodes.back()));
    ASSERT_OK_AND_ASSIGN(const HostTensor result, g_.Evaluate(id));
    EXPECT_EQ(result.dims, dims);
    EXPECT_THAT(ValuesOf(result),
                ::testing::Pointwise(::testing::DoubleNear(1e-5), values));
  }

  // Applies the operator to a [2,3] tensor and constant lists.
  static void ExpectRefusal(const std::string& op_type,
                            const std::vector<Ints>& lists,
                            const std::string& reason) {
    TestGraph g;
    std::vector<ValueId> inputs = {g.Input(Tensor({2, 3}, Values(6), kInt64))};
    for (const Ints& list : lists) inputs.push_back(g.List(list));
    EXPECT_THAT(
        g.Evaluate(g.Op(op_type, inputs)),
        test::StatusIs(absl::StatusCode::kInvalidArgument,
                       ::testing::AllOf(HasSubstr(op_type + " node 'n0'"),
                                        HasSubstr(reason))));
  }

  TestGraph g_;
  const ValueId x_ = g_.Input(Iota({2, 3}));
  const ValueId empty_ = g_.Input(Iota({2, 0}));
};

TEST_F(LoweringTest, ElementwiseOperatorsBroadcast) {
  const ValueId column = g_.Input(Tensor({2, 1}, {1, 4}));
  Expect(g_.Op("Sub", {column, g_.Constant(Iota({3}))}), {2, 3},
         {1, 0, -1, 4, 3, 2});
  Expect(g_.Op("Max", {x_, column, g_.Scalar(1.5)}), {2, 3},
         {1.5, 1.5, 2, 4, 4, 5});
  const ValueId above = g_.Op(kBool, "Greater", {x_, column});
  Expect(g_.Op("Where", {above, g_.Scalar(-1), x_}), {2, 3},
         {0, 1, -1, 3, 4, -1});
  Expect(g_.Op("Pow", {column, g_.List({3})}), {2, 1}, {1, 64});
  Expect(g_.Op("Clip", {x_, kNoValue, g_.Scalar(2)}), {2, 3},
         {0, 1, 2, 2, 2, 2});
  Expect(g_.Op("Gelu", {column}), {2, 1}, {0.841345, 3.999873});
  Expect(g_.Op("Gelu", {column}, {{"approximate", "tanh"}}), {2, 1},
         {0.841192, 3.999930});
  Expect(g_.Op("Add", {empty_, column}), {2, 0}, {});
}

TEST_F(LoweringTest, IntegersTruncateAndWrap) {
  Expect(g_.Op("Div", {g_.List({7, -7, 7, kMin}), g_.List({2, 2, 0, -1})}), {4},
         {3, -3, 0, -0x1p63});
  const ValueId bytes = g_.Input(Tensor({1}, {200}, kUInt8));
  Expect(g_.Op("Add", {bytes, bytes}), {1}, {144});
  const ValueId reals = g_.Input(Tensor({3}, {-1.9, 0, 0.4}));
  Expect(g_.Op(kInt32, "Cast", {reals}, {{"to", 6}}), {3}, {-1, 0, 0});
  Expect(g_.Op(kBool, "Cast", {reals}, {{"to", 9}}), {3}, {1, 0, 1});
}

TEST_F(LoweringTest, LayoutOperators) {
  const ValueId transposed = g_.Op("Transpose", {x_});
  Expect(g_.Op("Reshape", {transposed, g_.List({-1})}), {6},
         {0, 3, 1, 4, 2, 5});
  Expect(g_.Op("Reshape", {x_, g_.List({0, 1, -1})}), {2, 1, 3},
         {0, 1, 2, 3, 4, 5});
  Expect(g_.Op("Reshape", {empty_, g_.List({0, 5})}, {{"allowzero", 1}}),
         {0, 5}, {});
  Expect(g_.Op("Flatten", {x_}, {{"axis", 2}}), {6, 1}, {0, 1, 2, 3, 4, 5});
  const ValueId padded = g_.Op("Unsqueeze", {x_, g_.List({-1, 0})});
  Expect(padded, {1, 2, 3, 1}, {0, 1, 2, 3, 4, 5});
  Expect(g_.Op("Squeeze", {padded}), {2, 3}, {0, 1, 2, 3, 4, 5});
  Expect(g_.Op("Expand", {g_.Input(Iota({2, 1})), g_.List({1, 1, 2})}),
         {1, 2, 2}, {0, 0, 1, 1});
}

TEST_F(LoweringTest, SliceClampsItsBounds) {
  const auto slice = [&](int64_t start, int64_t end, int64_t step) {
    return g_.Op("Slice", {x_, g_.List({start}), g_.List({end}), g_.List({-1}),
                           g_.List({step})});
  };
  Expect(slice(-2, kMax, 1), {2, 2}, {1, 2, 4, 5});
  Expect(slice(kMax, kMin, -2), {2, 2}, {2, 0, 5, 3});
  Expect(slice(1, kMin, kMin), {2, 1}, {1, 4});
  Expect(slice(2, 1, 1), {2, 0}, {});
}

TEST_F(LoweringTest, SplitConcatAndGather) {
  const ValueId left = g_.Op("Split", {x_}, {{"axis", -1}, {"num_outputs", 2}});
  const ValueId right = g_.AnotherResult();
  Expect(g_.Op("Concat", {right, empty_, left}, {{"axis", 1}}), {2, 3},
         {2, 0, 1, 5, 3, 4});
  Expect(g_.Op("Gather", {x_, g_.Input(Tensor({2, 1}, {-1, 0}, kInt32))},
               {{"axis", 1}}),
         {2, 2, 1}, {2, 0, 5, 3});
  Expect(g_.Op("Gather", {x_, g_.Constant(Tensor({}, {-1}, kInt64))}), {3},
         {3, 4, 5});
}

TEST_F(LoweringTest, AConditionThatNeverChangesSpreadsNothing) {
  const auto mask_bytes = [](const Values& column, const Values& expected) {
    TestGraph g;
    const ValueId seen =
        g.Op("And", {g.Constant(Tensor({100, 1}, column, kBool)),
                     g.Input(Tensor({3}, {1, 0, 1}, kBool))});
    const ValueId mask = g.Op("Where", {seen, g.Scalar(1), g.Scalar(0)});
    g.Output(g.Op("ReduceSum", {mask, g.List({0})}));
    EXPECT_EQ(ValuesOf(g.Run().value()[0]), expected);
    return g.MakePlan().value().scratch_bytes;
  };
  Values column(100, 1);
  EXPECT_LT(mask_bytes(column, {100, 0, 100}), 300 * sizeof(float));
  column.back() = 0;
  EXPECT_GE(mask_bytes(column, {99, 0, 99}), 300 * sizeof(float));
  EXPECT_LT(mask_bytes(Values(100, 0), {0, 0, 0}), 300 * sizeof(float));
}

TEST_F(LoweringTest, Sources) {
  Expect(g_.Op(kInt64, "Shape", {x_}, {{"start", -1}}), {1}, {3});
  Expect(g_.Op(kInt64, "Size", {x_}), {}, {6});
  Expect(g_.Op("Range", {g_.List({10}), g_.List({3}), g_.List({-3})}), {3},
         {10, 7, 4});
  Expect(g_.Op("Range", {g_.Scalar(0), g_.Scalar(1), g_.Scalar(0.4)}), {3},
         {0, 0.4, 0.8});
  Expect(g_.Op(kFloat32, "ConstantOfShape", {g_.List({2})},
               {{"value", Tensor({1}, {7})}}),
         {2}, {7, 7});
  Expect(g_.Op(kInt64, "Constant", {}, {{"value_ints", Ints{4, 5}}}), {2},
         {4, 5});
}

TEST_F(LoweringTest, Products) {
  const ValueId vector = g_.Input(Iota({3}));
  Expect(g_.Op("MatMul", {x_, vector}), {2}, {5, 14});
  Expect(g_.Op("MatMul", {vector, vector}), {}, {5});
  Expect(g_.Op("MatMul", {x_, g_.Input(Iota({2, 3, 1}))}), {2, 2, 1},
         {5, 14, 14, 50});
  Expect(g_.Op("MatMul", {empty_, g_.Input(Iota({0, 1}))}), {2, 1}, {0, 0});
  const ValueId reversed = g_.Op("Slice", {x_, g_.List({-1}), g_.List({kMin}),
                                           g_.List({1}), g_.List({-1})});
  Expect(g_.Op("MatMul", {reversed, vector}), {2}, {1, 10});
  Expect(g_.Op("Gemm", {x_, x_, g_.Input(Tensor({2}, {10, 20}))},
               {{"transB", 1}, {"alpha", 2.0F}, {"beta", 0.5F}}),
         {2, 2}, {15, 38, 33, 110});
}

TEST_F(LoweringTest, Reductions) {
  Expect(g_.Op("ReduceSum", {g_.Input(Iota({2, 2, 2})), g_.List({0, -1})}),
         {1, 2, 1}, {10, 18});
  Expect(g_.Op("ReduceMean", {x_}, {{"keepdims", 0}}), {}, {2.5});
  Expect(g_.Op("ReduceMin", {x_}, {{"noop_with_empty_axes", 1}}), {2, 3},
         {0, 1, 2, 3, 4, 5});
  Expect(g_.Op("ReduceProd", {x_, g_.List({0})}), {1, 3}, {0, 4, 10});
  Expect(g_.Op("ReduceMax", {empty_, g_.List({1})}), {2, 1},
         {-kInfinity, -kInfinity});
  Expect(g_.Op("ReduceMax", {g_.List({-5, -3})}), {1}, {-3});
}

TEST_F(LoweringTest, SoftmaxSpansTrailingAxesOnlyInOldOpsets) {
  const HostTensor logits = Tensor({2, 2}, {0, 0, std::log(3), std::log(3)});
  Expect(g_.Op("Softmax", {g_.Input(logits)}, {{"axis", 0}}), {2, 2},
         {0.25, 0.25, 0.75, 0.75});
  g_ = TestGraph(11);
  Expect(g_.Op("Softmax", {g_.Input(logits)}, {{"axis", 0}}), {2, 2},
         {0.125, 0.125, 0.375, 0.375});
}

TEST_F(LoweringTest, Norms) {
  g_ = TestGraph(23);
  const ValueId x = g_.Input(Tensor({2, 2}, {1, 7, 7, 1}));
  const ValueId row = g_.Constant(Tensor({2}, {2, 3}));
  const ValueId column = g_.Constant(Tensor({2, 1}, {2, 3}));
  Expect(g_.Op("LayerNormalization", {x, row, row}, {{"epsilon", 27.0F}}),
         {2, 2}, {1, 4.5, 3, 1.5});
  Expect(g_.Op("LayerNormalization", {x, column, row}), {2, 2}, {0, 5, 5, 0});
  Expect(g_.Op("RMSNormalization", {x, column}, {{"axis", 0}}), {2, 2},
         {0.4, 2.8, 4.2, 0.6});
}

TEST_F(LoweringTest, BadShapesAreRefusedByNode) {
  ExpectRefusal("Add", {{1, 2}}, "[2,3] and [2] do not broadcast");
  ExpectRefusal("Reshape", {{4, -1}}, "cannot reshape");
  ExpectRefusal("Reshape", {{-1, -1}}, "cannot reshape");
  ExpectRefusal("Reshape", {{kMax, kMax}}, "too large");
  ExpectRefusal("Expand", {{kMax, 1, 1}}, "too large");
  ExpectRefusal("Expand", {{-2, 1, 1}}, "negative");
  ExpectRefusal("Squeeze", {{0}}, "cannot squeeze");
  ExpectRefusal("Unsqueeze", {{0, -4}}, "twice");
  ExpectRefusal("ReduceSum", {{2}}, "axis 2 is out of range");
  ExpectRefusal("Gather", {{2}}, "index 2 is out of range");
  ExpectRefusal("Slice", {{0}, {1}, {0}, {0}}, "step is zero");
  ExpectRefusal("Split", {{1}}, "cannot split");
  ExpectRefusal("Concat", {{1}}, "cannot join");
}

TEST_F(LoweringTest, IntegerArithmeticFollowsOnnx) {
  const ValueId a = g_.Input(Tensor({4}, {7, -7, 7, -7}, kInt32));
  const ValueId b = g_.Input(Tensor({4}, {3, 3, -3, 0}, kInt32));
  Expect(g_.Op("Mod", {a, b}), {4}, {1, 2, -2, 0});
  Expect(g_.Op("Mod", {a, b}, {{"fmod", 1}}), {4}, {1, -1, 1, 0});
  Expect(g_.Op("Pow", {a, b}), {4}, {343, -343, 0, 1});
  Expect(g_.Op("BitShift", {a, b}, {{"direction", "RIGHT"}}), {4},
         {0, -1, 0, -7});
  Expect(g_.Op("BitwiseNot", {a}), {4}, {-8, 6, -8, 6});
  Expect(g_.Op("Sign", {b}), {4}, {1, 1, -1, 0});
}

TEST_F(LoweringTest, FormulasSurviveExtremeValues) {
  const ValueId far = g_.Input(Tensor({2}, {-1000, 1000}));
  Expect(g_.Op("Softplus", {far}), {2}, {0, 1000});
  Expect(g_.Op("Elu", {far}), {2}, {-1, 1000});
  Expect(g_.Op("LogSoftmax", {far}), {2}, {-2000, 0});
  Expect(g_.Op("ReduceLogSumExp", {far}), {1}, {1000});
  Expect(g_.Op("ReduceLogSumExp", {g_.Input(Tensor({2}, {0, kInfinity}))}), {1},
         {kInfinity});
  // The squares are past float16's range.
  Expect(g_.Op("ReduceL2", {g_.Input(Tensor({2}, {300, 400}, kFloat16))}), {1},
         {500});
  Expect(g_.Op("LpNormalization", {g_.Input(Tensor({2, 2}, {0, 0, 3, 4}))}),
         {2, 2}, {0, 0, 0.6, 0.8});
}

TEST_F(LoweringTest, AnActivationFormulaIsOneStep) {
  for (const char* op_type :
       {"Celu", "HardSwish", "Mish", "Selu", "Softsign"}) {
    TestGraph g;
    g.Output(g.Op(op_type, {g.Input(Tensor({2}, {-1, 1}, kFloat16))}));
    ASSERT_OK_AND_ASSIGN(const Plan plan, g.MakePlan());
    EXPECT_EQ(plan.steps.size(), 1) << DescribePlan(plan);
  }
}

TEST_F(LoweringTest, AConditionThatIsKnownSelectsNothing) {
  const ValueId never = g_.Constant(Tensor({2, 1}, {0, 0}, kBool));
  const ValueId row = g_.Op("Where", {never, x_, g_.Input(Iota({3}))});
  Expect(row, {2, 3}, {0, 1, 2, 0, 1, 2});
  g_.Output(row);
  EXPECT_EQ(Titles(g_), "Elementwise(copy)");
}

TEST_F(LoweringTest, RankingPrefersTheEarlierOfEquals) {
  const ValueId x = g_.Input(Tensor({2, 3}, {5, 1, 5, 0, 2, 2}));
  Expect(g_.Op(kInt64, "ArgMax", {x}, {{"axis", 1}}), {2, 1}, {0, 1});
  Expect(g_.Op(kInt64, "ArgMax", {x}, {{"axis", 1}, {"select_last_index", 1}}),
         {2, 1}, {2, 2});
  Expect(g_.Op("Hardmax", {x}), {2, 3}, {1, 0, 0, 0, 1, 0});
  Expect(g_.Op("TopK", {x, g_.List({2})}, {{"largest", 0}}), {2, 2},
         {1, 5, 0, 2});
  Expect(g_.Op("CumSum", {x, g_.List({1})}, {{"reverse", 1}, {"exclusive", 1}}),
         {2, 3}, {6, 5, 0, 4, 2, 0});
  ExpectRefusal("TopK", {{4}}, "cannot pick 4");
}

TEST_F(LoweringTest, EachIndexOfATupleIsCheckedOnItsOwn) {
  const auto tuples = [this](const Values& values) {
    return g_.Input(Tensor({2, 2}, values, kInt64));
  };
  const ValueId updates = g_.Input(Tensor({2}, {10, 20}));
  Expect(g_.Op("GatherND", {x_, tuples({1, -1, -2, 1})}), {2}, {5, 1});
  Expect(g_.Op("ScatterND", {x_, tuples({1, 0, -1, -3}), updates},
               {{"reduction", "add"}}),
         {2, 3}, {0, 1, 2, 33, 4, 5});
  EXPECT_THAT(g_.Evaluate(g_.Op("GatherND", {x_, tuples({0, 0, 0, 3})})),
              test::StatusIs(absl::StatusCode::kInvalidArgument,
                             HasSubstr("out of range")));
}

TEST_F(LoweringTest, PaddingMayCropOrExceedTheExtent) {
  const ValueId row = g_.Input(Iota({3}));
  const auto pad = [&](const char* mode, const Ints& pads) {
    return g_.Op("Pad", {row, g_.List(pads)}, {{"mode", mode}});
  };
  Expect(pad("reflect", {4, 1}), {8}, {0, 1, 2, 1, 0, 1, 2, 1});
  Expect(pad("wrap", {4, 0}), {7}, {2, 0, 1, 2, 0, 1, 2});
  Expect(pad("edge", {-1, 1}), {3}, {1, 2, 2});
  Expect(pad("constant", {1, -1}), {3}, {0, 0, 1});
  Expect(g_.Op("Pad", {empty_, g_.List({0, 1, 0, 0}), g_.Scalar(7)}), {2, 1},
         {7, 7});
  ExpectRefusal("Pad", {{kMax, 0, kMax, 0}}, "amounts");
  ExpectRefusal("Tile", {{1, -1}}, "amounts");
}

TEST_F(LoweringTest, TilesATensorOfTheHighestRank) {
  Expect(g_.Op("Tile", {g_.Input(Iota({2, 1, 1, 1, 1, 1, 1, 2})),
                        g_.List({2, 1, 1, 1, 1, 1, 1, 2})}),
         {4, 1, 1, 1, 1, 1, 1, 4},
         {0, 1, 0, 1, 2, 3, 2, 3, 0, 1, 0, 1, 2, 3, 2, 3});
}

TEST_F(LoweringTest, EinsumTakesDiagonalsEllipsesAndChains) {
  const ValueId square = g_.Input(Iota({2, 2}));
  const auto einsum = [this](const char* equation,
                             const std::vector<ValueId>& inputs) {
    return g_.Op("Einsum", inputs, {{"equation", equation}});
  };
  Expect(einsum("ii", {square}), {}, {3});
  Expect(einsum("ba", {x_}), {3, 2}, {0, 3, 1, 4, 2, 5});
  Expect(einsum("...j, ...j -> ...", {x_, g_.Input(Iota({1, 1, 3}))}), {1, 2},
         {5, 14});
  Expect(einsum("ij,jk,kl->i", {square, square, x_}), {2}, {42, 150});
  Expect(einsum("ij,kj", {empty_, empty_}), {2, 2}, {0, 0, 0, 0});
}

TEST_F(LoweringTest, EmptyTensorsPassThrough) {
  const ValueId no_indices = g_.Input(Tensor({2, 0}, {}, kInt64));
  for (const char* op_type : {"Hardmax", "LogSoftmax", "Mish", "Trilu"})
    Expect(g_.Op(op_type, {empty_}), {2, 0}, {});
  Expect(g_.Op("CumSum", {empty_, g_.List({1})}, {{"reverse", 1}}), {2, 0}, {});
  Expect(g_.Op("TopK", {x_, g_.List({0})}), {2, 0}, {});
  Expect(g_.Op("GatherElements", {x_, no_indices}), {2, 0}, {});
  Expect(g_.Op("ScatterElements", {x_, no_indices, empty_}), {2, 3},
         {0, 1, 2, 3, 4, 5});
  Expect(g_.Op("Tile", {x_, g_.List({1, 0})}), {2, 0}, {});
}

}  // namespace
}  // namespace graphlease::model
