// Each rewrite fires where it should, holds back where it must, and agrees with
// the unfused plan either way.

#include <cmath>
#include <cstdint>
#include <limits>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/ir/graph.h"
#include "src/model/planner.h"
#include "src/tensor/data_type.h"
#include "tests/model/encoder.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

using enum DataType;
using ::testing::HasSubstr;
using ::testing::Not;

class RewriteTest : public ::testing::Test {
 protected:
  // Checks the plan for `output` and any earlier outputs, and lists its steps.
  std::string Fused(ValueId output) {
    TestGraph g = g_;
    g.Output(output);
    const PlannerOptions options{.use_tf32 = false};
    EXPECT_LT(ErrorAgainstUnfused(g, options), 1e-5) << Titles(g, options);
    return Titles(g, options);
  }

  ValueId Add(ValueId a, ValueId b) { return g_.Op("Add", {a, b}); }
  ValueId Mul(ValueId a, ValueId b) { return g_.Op("Mul", {a, b}); }
  ValueId Times(ValueId a, double factor) { return Mul(a, g_.Scalar(factor)); }
  ValueId Linear(ValueId a) {
    return Add(g_.Op("MatMul", {a, g_.RandomWeight({8, 8})}),
               g_.RandomWeight({8}));
  }
  ValueId Mean(ValueId a, int64_t axis) {
    return g_.Op("ReduceMean", {a, g_.List({axis})});
  }
  ValueId Normed(ValueId a) { return WrittenOutLayerNorm(g_, a, 8); }
  ValueId Scores() {
    return g_.Op("MatMul", {x_, g_.Op("Transpose", {g_.RandomInput({2, 3, 8})},
                                      {{"perm", Ints{0, 2, 1}}})});
  }
  ValueId Mix(ValueId weights) {
    return g_.Op("MatMul", {weights, g_.RandomInput({2, 3, 8})});
  }
  ValueId Attend(ValueId scores) { return Mix(g_.Op("Softmax", {scores})); }
  // Hides one key in the first batch and all in the second.
  ValueId Visible() {
    return g_.Input(Tensor({2, 1, 3}, {1, 1, 0, 0, 0, 0}, kBool));
  }

  TestGraph g_;
  const ValueId x_ = g_.RandomInput({2, 8, 8});
};

TEST_F(RewriteTest, GeluInAnyGrouping) {
  EXPECT_EQ(Fused(WrittenOutGelu(g_, x_)), "Elementwise(gelu)");
  const ValueId erf = g_.Op("Erf", {Times(x_, std::sqrt(0.5))});
  EXPECT_EQ(Fused(Mul(Times(x_, 0.5), Add(g_.Scalar(1), erf))),
            "Elementwise(gelu)");
  EXPECT_EQ(Fused(Mul(Add(Times(erf, 0.5), g_.Scalar(0.5)), x_)),
            "Elementwise(gelu)");
  const auto by_tanh = [&](ValueId argument) {
    return Mul(Times(x_, 0.5), Add(g_.Op("Tanh", {argument}), g_.Scalar(1)));
  };
  EXPECT_EQ(Fused(by_tanh(Times(
                Add(x_, Times(g_.Op("Pow", {x_, g_.Scalar(3)}), 0.044715)),
                0.7978845608))),
            "Elementwise(gelu_tanh)");
  EXPECT_EQ(
      Fused(by_tanh(Mul(Times(x_, 0.7978845608),
                        Add(g_.Scalar(1), Mul(Times(x_, 0.044715), x_))))),
      "Elementwise(gelu_tanh)");
}

TEST_F(RewriteTest, NotGeluWithOtherConstantsOrAnotherArgument) {
  const auto gated = [&](ValueId argument) {
    return Mul(Times(x_, 0.5), Add(g_.Op("Erf", {argument}), g_.Scalar(1)));
  };
  EXPECT_THAT(Fused(gated(Times(x_, 0.707))), Not(HasSubstr("gelu")));
  EXPECT_THAT(
      Fused(gated(Times(g_.Op("Transpose", {x_}, {{"perm", Ints{0, 2, 1}}}),
                        std::sqrt(0.5)))),
      Not(HasSubstr("gelu")));
}

TEST_F(RewriteTest, LayerAndRmsNorms) {
  EXPECT_EQ(Fused(Normed(x_)), "LayerNorm(x)");
  const auto rms = [&](int64_t axis) {
    const ValueId root =
        g_.Op("Sqrt", {Add(Mean(Mul(x_, x_), axis), g_.Scalar(0.1))});
    return Mul(g_.RandomWeight({8}), Mul(x_, g_.Op("Reciprocal", {root})));
  };
  EXPECT_EQ(Fused(rms(-1)), "RmsNorm(x)");
  EXPECT_THAT(Fused(rms(1)), Not(HasSubstr("Norm")));
}

TEST_F(RewriteTest, AVarianceInFloat64JoinsOnlyA16BitNorm) {
  const auto normed = [&](DataType type, int64_t to) {
    TestGraph g = g_;
    const auto mean = [&](ValueId a) {
      return g.Op("ReduceMean", {a, g.List({-1})});
    };
    const ValueId x = g.Op(type, "Cast", {x_}, {{"to", to}});
    const ValueId d =
        g.Op(kFloat64, "Cast", {g.Op("Sub", {x, mean(x)})}, {{"to", 11}});
    const ValueId variance = g.Op(
        "Add",
        {mean(g.Op("Mul", {d, d})), g.Constant(Tensor({}, {0.1}, kFloat64))});
    g.Output(g.Op(type, "Cast", {g.Op("Div", {d, g.Op("Sqrt", {variance})})},
                  {{"to", to}}));
    EXPECT_LT(ErrorAgainstUnfused(g), 2e-3);
    return Titles(g);
  };
  EXPECT_EQ(normed(kFloat16, 10), "Elementwise(copy) LayerNorm(x)");
  EXPECT_THAT(normed(kFloat32, 1), Not(HasSubstr("Norm")));
}

TEST_F(RewriteTest, AScaleThatVariesByRowStaysOutOfTheNorm) {
  EXPECT_EQ(Fused(Mul(Normed(x_), g_.RandomWeight({8, 1}))),
            "LayerNorm(x) Elementwise(mul)");
}

TEST_F(RewriteTest, NormsAbsorbUpToFourAddends) {
  const ValueId rows = g_.Op(
      "Gather",
      {g_.RandomWeight({3, 8}), g_.Input(Tensor({2, 1}, {-1, 1}, kInt32))});
  ValueId sum =
      Add(Add(Add(x_, rows), g_.RandomWeight({8})), g_.RandomInput({8, 1}));
  EXPECT_EQ(Fused(Normed(sum)), "LayerNorm(x+gather+x+x)");
  sum = Add(sum, g_.RandomInput({8}));
  EXPECT_EQ(Fused(Normed(sum)),
            "Gather(axis=0) Elementwise(add) LayerNorm(x+x+x+x)");
}

TEST_F(RewriteTest, ATransposedLookupStaysOutOfTheNorm) {
  const ValueId rows = g_.Op(
      "Gather", {g_.RandomWeight({3, 8}),
                 g_.Input(Tensor({8}, {0, 1, 2, 0, 1, 2, 2, 2}, kInt64))});
  EXPECT_EQ(Fused(Normed(Add(x_, g_.Op("Transpose", {rows})))),
            "Gather(axis=0) LayerNorm(x+x)");
}

TEST_F(RewriteTest, APreNormLayerGetsItsSumFromTheNorm) {
  const ValueId sum = Add(x_, Linear(x_));
  const ValueId early_reader = g_.Op("Softmax", {sum});
  EXPECT_EQ(Fused(Add(early_reader, Linear(Normed(sum)))),
            "MatMul LayerNorm(x+x+x) Softmax MatMul+bias+residual");
}

TEST_F(RewriteTest, AttentionWithEachKindOfMask) {
  EXPECT_EQ(Fused(Attend(Times(Scores(), 0.3))), "Attention");
  EXPECT_EQ(Fused(Attend(Add(g_.RandomInput({8, 3}), Scores()))),
            "Attention+mask");
  EXPECT_EQ(
      Fused(Attend(g_.Op("Where", {Visible(), Scores(), g_.Scalar(-1e4)}))),
      "Elementwise(select) Attention+mask");
  EXPECT_EQ(
      Fused(Attend(Add(g_.Op("Where", {Visible(), Scores(), g_.Scalar(-3e38)}),
                       g_.RandomInput({3})))),
      "Elementwise(select,mul,select,add) Attention+mask");
}

TEST_F(RewriteTest, AttentionWithAConstantMask) {
  EXPECT_EQ(Fused(Attend(Add(Scores(), g_.Scalar(0)))), "Attention");
  EXPECT_EQ(Fused(Attend(Add(g_.Scalar(-2), Scores()))), "Attention+mask");
  const ValueId all = g_.Constant(Tensor({3}, {1, 1, 1}, kBool));
  EXPECT_EQ(Fused(Attend(g_.Op("Where", {all, Scores(), g_.Scalar(-1e4)}))),
            "Attention");
}

TEST_F(RewriteTest, AttentionWhoseHeadsPartFromTheBatchOnlyForTheMask) {
  const ValueId keys = g_.Op("Transpose", {g_.RandomInput({6, 5, 8})},
                             {{"perm", Ints{0, 2, 1}}});
  const ValueId scores = g_.Op("MatMul", {g_.RandomInput({6, 4, 8}), keys});
  const ValueId masked = Add(g_.Op("Reshape", {scores, g_.List({2, 3, 4, 5})}),
                             g_.RandomInput({2, 1, 4, 5}));
  const ValueId weights =
      g_.Op("Softmax", {g_.Op("Reshape", {masked, g_.List({6, 4, 5})})});
  EXPECT_EQ(Fused(g_.Op("MatMul", {weights, g_.RandomInput({6, 5, 8})})),
            "Attention+mask");
}

TEST_F(RewriteTest, AttentionZeroesMaskedRowsWhereTheModelDoes) {
  const ValueId mask =
      g_.Op("Where", {Visible(), g_.Scalar(0),
                      g_.Scalar(-std::numeric_limits<double>::infinity())});
  const ValueId weights = g_.Op("Softmax", {Add(Scores(), mask)});
  EXPECT_EQ(Fused(Mix(g_.Op("Where", {g_.Op(kBool, "IsNaN", {weights}),
                                      g_.Scalar(0), weights}))),
            "Elementwise(select) Attention+mask");
}

TEST_F(RewriteTest, NotAttentionWhereTheMeaningDiffers) {
  EXPECT_THAT(Fused(Mix(g_.Op("Softmax", {Scores()}, {{"axis", 1}}))),
              Not(HasSubstr("Attention")));
  EXPECT_THAT(
      Fused(Attend(g_.Op("Where", {Visible(), Scores(), g_.Scalar(0)}))),
      Not(HasSubstr("Attention")));
  EXPECT_THAT(Fused(Attend(Times(Add(Scores(), g_.RandomInput({3})), 2))),
              Not(HasSubstr("Attention")));
}

TEST_F(RewriteTest, AttentionWithASoftCap) {
  const auto capped = [&](ValueId scores, double cap) {
    return Times(g_.Op("Tanh", {Times(scores, 0.25)}), cap);
  };
  const ValueId bias = g_.RandomInput({2, 1, 3});
  EXPECT_THAT(Fused(Attend(Add(capped(Scores(), 3), bias))),
              HasSubstr("Attention+mask+softcap"));
  EXPECT_THAT(Fused(Attend(capped(Scores(), -3))), HasSubstr("Softmax"));
  EXPECT_THAT(Fused(Attend(capped(Add(Scores(), bias), 3))),
              HasSubstr("Softmax"));
}

TEST_F(RewriteTest, AttentionWithAMaskForEachWindow) {
  const ValueId x = g_.RandomInput({6, 2, 4, 8});
  const ValueId scores = g_.Op(
      "MatMul", {x, g_.Op("Transpose", {x}, {{"perm", Ints{0, 1, 3, 2}}})});
  const ValueId masked =
      Add(g_.Op("Reshape", {scores, g_.List({2, 3, 2, 4, 4})}),
          g_.RandomInput({3, 1, 4, 4}));
  const ValueId weights =
      g_.Op("Softmax", {g_.Op("Reshape", {masked, g_.List({6, 2, 4, 4})})});
  EXPECT_THAT(Fused(g_.Op("MatMul", {weights, x})),
              HasSubstr("Attention+mask"));
}

TEST_F(RewriteTest, ACastToFewerBitsAndBackStillRounds) {
  const auto rounded = [&](ValueId value) {
    const ValueId narrow = g_.Op(kBFloat16, "Cast", {value}, {{"to", 16}});
    return g_.Op(kFloat32, "Cast", {narrow}, {{"to", 1}});
  };
  EXPECT_THAT(Fused(rounded(Normed(x_))), HasSubstr("Elementwise"));
  EXPECT_THAT(Fused(Attend(rounded(Scores()))), HasSubstr("Softmax"));
  EXPECT_THAT(Fused(Mix(rounded(g_.Op("Softmax", {Scores()})))),
              HasSubstr("Softmax"));
}

TEST_F(RewriteTest, AttentionThatAMaskWidensHalfway) {
  const auto as = [&](DataType type, ValueId a) {
    return g_.Op(type, "Cast", {a}, {{"to", type == kFloat16 ? 10 : 1}});
  };
  const auto half = [&](const Dims& dims) {
    return as(kFloat16, g_.RandomInput(dims));
  };
  const ValueId scores = g_.Op("MatMul", {half({2, 4, 8}), half({2, 8, 3})});
  const ValueId weights =
      g_.Op("Softmax", {Add(as(kFloat32, scores), g_.RandomInput({3}))});
  g_.Output(g_.Op("MatMul", {weights, as(kFloat32, half({2, 3, 8}))}));
  EXPECT_THAT(Titles(g_), HasSubstr("Attention+mask"));
  EXPECT_LT(ErrorAgainstUnfused(g_), 2e-3);
}

TEST_F(RewriteTest, GroupedHeadsAreReadWithoutRepeatingThem) {
  // The heads come out as a a b b from axis 2, and as a b a b from axis 1.
  const auto attend = [&](int64_t key_axis, int64_t value_axis) {
    const auto repeated = [&](int64_t axis) {
      const ValueId x =
          g_.Op("Unsqueeze", {g_.RandomInput({2, 2, 5, 8}), g_.List({axis})});
      return g_.Op("Reshape", {g_.Op("Expand", {x, g_.List({2, 2, 2, 5, 8})}),
                               g_.List({2, 4, 5, 8})});
    };
    const ValueId keys =
        g_.Op("Transpose", {repeated(key_axis)}, {{"perm", Ints{0, 1, 3, 2}}});
    const ValueId scores =
        g_.Op("MatMul", {g_.RandomInput({2, 4, 3, 8}), keys});
    return g_.Op("MatMul", {g_.Op("Softmax", {scores}), repeated(value_axis)});
  };
  EXPECT_EQ(Fused(attend(2, 2)), "Attention");
  EXPECT_EQ(Fused(attend(2, 1)),
            "Elementwise(copy) Elementwise(copy) Attention");
}

TEST_F(RewriteTest, ARotaryEmbeddingIsOneStep) {
  const auto part = [&](ValueId a, int64_t start, int64_t end) {
    return g_.Op("Slice", {a, g_.List({start}), g_.List({end}), g_.List({2})});
  };
  const auto rotate = [&](ValueId second, ValueId first) {
    const ValueId swapped =
        g_.Op("Concat", {g_.Op("Neg", {second}), first}, {{"axis", 2}});
    return Add(Mul(x_, g_.RandomInput({8, 8})),
               Mul(swapped, g_.RandomInput({8, 8})));
  };
  EXPECT_EQ(Fused(rotate(part(x_, 4, 8), part(x_, 0, 4))),
            "Elementwise(mul,mul,mul,add)");
  EXPECT_THAT(Fused(rotate(part(x_, 3, 8), part(x_, 0, 3))), HasSubstr("neg"));
  EXPECT_THAT(
      Fused(rotate(part(x_, 4, 8), part(g_.RandomInput({2, 8, 8}), 0, 4))),
      HasSubstr("neg"));
}

TEST_F(RewriteTest, AGrownCacheIsReadFromItsOutputButNotByAProduct) {
  const ValueId cache =
      g_.Op("Concat", {x_, g_.RandomInput({2, 1, 8})}, {{"axis", 1}});
  g_.Output(cache);
  EXPECT_EQ(Fused(g_.Op("Exp", {cache})),
            "Elementwise(copy) Elementwise(copy) Elementwise(exp)");
  EXPECT_EQ(
      Fused(Linear(cache)),
      "Elementwise(copy) Elementwise(copy) MatMul+bias Elementwise(copy)");
}

TEST_F(RewriteTest, ACacheIsUpdatableInPlaceOnlyIfItsOldValuesAreDoneWith) {
  const auto swapped = [&](ValueId a) {
    return g_.Op("Transpose", {a}, {{"perm", Ints{1, 0, 2}}});
  };
  const ValueId scattered =
      g_.Op("ScatterND", {swapped(x_), g_.Input(Tensor({1, 1}, {5}, kInt64)),
                          g_.RandomInput({1, 2, 8})});
  const ValueId cache = swapped(scattered);
  const ValueId new_reader = g_.Op("Exp", {cache});
  const ValueId old_reader = Add(cache, x_);
  const auto updates = [&](ValueId first, ValueId second) {
    TestGraph g = g_;
    g.Output(first);
    g.Output(second);
    EXPECT_LT(ErrorAgainstUnfused(g), 1e-5);
    return g.MakePlan().value().in_place_updates.size();
  };
  EXPECT_EQ(updates(cache, new_reader), 1);
  EXPECT_EQ(updates(cache, old_reader), 0);
  EXPECT_EQ(updates(cache, x_), 0);
  EXPECT_EQ(updates(scattered, new_reader), 0);
}

TEST_F(RewriteTest, EpiloguesKeepTheirOrder) {
  const ValueId product = g_.Op("MatMul", {x_, g_.RandomWeight({8, 8})});
  EXPECT_EQ(Fused(g_.Op("Relu", {Add(Add(Times(product, 2), x_),
                                     g_.RandomWeight({8}))})),
            "MatMul+scale+bias+residual+relu");
  EXPECT_EQ(Fused(Add(g_.Op("Relu", {product}), x_)),
            "MatMul+relu Elementwise(add)");
  EXPECT_EQ(Fused(Times(Linear(x_), 2)), "MatMul+bias Elementwise(mul)");
  EXPECT_EQ(Fused(Add(product, product)), "MatMul Elementwise(add)");
}

TEST_F(RewriteTest, ExactGeluJoinsAProductAndIsCoarseOnlyOnRequest) {
  const ValueId y = g_.Op("Gelu", {Linear(x_)});
  EXPECT_EQ(Fused(y), "MatMul+bias+gelu");
  g_.Output(Linear(y));
  const auto may_approximate = [&](const PlannerOptions& options) {
    const Plan plan = g_.MakePlan(options).value();
    return std::ranges::any_of(plan.steps, [](const Step& step) {
      const auto* product = std::get_if<MatMul>(&step.operation);
      return product != nullptr && product->may_approximate_gelu;
    });
  };
  EXPECT_FALSE(may_approximate({.approximate_gelu = true}));
  EXPECT_FALSE(may_approximate({.precision = Precision::kFloat16}));
  EXPECT_TRUE(may_approximate(
      {.precision = Precision::kFloat16, .approximate_gelu = true}));
}

TEST_F(RewriteTest, ProductsMergeOnlyIfTheirReadersCanFollow) {
  EXPECT_EQ(Fused(Mul(Linear(x_), Linear(x_))), "MatMul+bias Elementwise(mul)");
  const auto flat = [&] {
    return g_.Op("Reshape", {Linear(x_), g_.List({-1})});
  };
  EXPECT_EQ(Fused(Mul(flat(), flat())),
            "MatMul+bias MatMul+bias Elementwise(mul)");
}

TEST_F(RewriteTest, ChainsKeepRoundingCastsAndSplitAtTheLimit) {
  const ValueId rounded =
      g_.Op(kFloat32, "Cast", {g_.Op(kFloat16, "Cast", {x_}, {{"to", 10}})},
            {{"to", 1}});
  EXPECT_EQ(Fused(g_.Op("Sub", {x_, rounded})), "Elementwise(cast,cast,sub)");
  ValueId sum = x_;
  for (int i = 0; i < 7; ++i) sum = Add(sum, g_.RandomInput({8}));
  EXPECT_EQ(Fused(sum),
            "Elementwise(add,add) Elementwise(add,add,add,add,add)");
}

TEST_F(RewriteTest, RepeatedAndDeadStepsGo) {
  g_.Op("Softmax", {x_});
  EXPECT_EQ(Fused(Add(Mean(Times(x_, 2), 0), Mean(Times(x_, 2), 0))),
            "Elementwise(mul) Reduce(mean) Elementwise(add)");
  EXPECT_EQ(Fused(Add(Times(x_, 2), Times(x_, 3))), "Elementwise(mul,mul,add)");
}

TEST_F(RewriteTest, StepsWriteStraightIntoOutputsWhereTheyCan) {
  EXPECT_EQ(Fused(g_.Op("Concat", {g_.Op("Softmax", {x_}), Normed(x_)},
                        {{"axis", 0}})),
            "Softmax LayerNorm(x) Elementwise(copy)");
  EXPECT_EQ(Fused(g_.Op("Transpose", {g_.Op("Softmax", {x_})})),
            "Softmax Elementwise(copy)");
  EXPECT_EQ(Fused(x_), "Elementwise(copy)");
}

}  // namespace
}  // namespace graphlease::model
