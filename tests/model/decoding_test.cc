// The rewrites for a decoder's single token: each fires where it should, holds
// back where it must, and agrees with the unfused plan either way.

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/planner.h"
#include "src/tensor/data_type.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

using enum DataType;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr int64_t kBatch = 2;
constexpr int64_t kWidth = 32;
constexpr int64_t kHeads = 4;
constexpr int64_t kCacheHeads = 2;
constexpr int64_t kHeadSize = kWidth / kHeads;
constexpr int64_t kKeys = 5;

class DecodingTest : public ::testing::Test {
 protected:
  // Checks the plan for these outputs, and lists its steps.
  std::string Fused(const std::vector<ValueId>& outputs) {
    TestGraph g = g_;
    for (const ValueId output : outputs) g.Output(output);
    EXPECT_LT(ErrorAgainstUnfused(g), 1e-5) << Titles(g);
    plan_ = g.MakePlan().value();
    return Titles(g);
  }

  ValueId Add(ValueId a, ValueId b) { return g_.Op("Add", {a, b}); }
  ValueId Mul(ValueId a, ValueId b) { return g_.Op("Mul", {a, b}); }
  ValueId Silu(ValueId a) { return Mul(a, g_.Op("Sigmoid", {a})); }
  ValueId Project(ValueId a, int64_t n = kWidth, int64_t k = kWidth) {
    return g_.Op("MatMul", {a, g_.RandomWeight({k, n})});
  }
  ValueId Rms(ValueId a) {
    return g_.Op("RMSNormalization", {a, g_.RandomWeight({kWidth})});
  }
  ValueId Cut(ValueId a, int64_t start, int64_t end) {
    return g_.Op("Slice", {a, g_.List({start}), g_.List({end}), g_.List({-1})});
  }
  ValueId Join(ValueId a, ValueId b, int64_t axis) {
    return g_.Op("Concat", {a, b}, {{"axis", axis}});
  }
  ValueId Heads(ValueId a, int64_t heads) {
    return g_.Op("Reshape", {Project(a, heads * kHeadSize),
                             g_.List({kBatch, heads, 1, kHeadSize})});
  }
  ValueId Past(int64_t keys) {
    return g_.RandomInput({kBatch, kCacheHeads, keys, kHeadSize});
  }
  ValueId Grown(ValueId entry) { return Join(Past(kKeys - 1), entry, 2); }
  ValueId Written(ValueId entry, ValueId positions) {
    return g_.Op("TensorScatter", {Past(kKeys), entry, positions});
  }
  ValueId Positions(const Values& values) {
    return g_.Input(Tensor({kBatch}, values, kInt64));
  }
  // As the transformers package writes it.
  ValueId Rotate(ValueId a, ValueId cos, ValueId sin) {
    const ValueId negated = g_.Op("Neg", {Cut(a, kHeadSize / 2, kHeadSize)});
    return Add(Mul(a, cos),
               Mul(Join(negated, Cut(a, 0, kHeadSize / 2), -1), sin));
  }
  ValueId Angles() { return g_.RandomInput({kBatch, 1, 1, kHeadSize}); }
  ValueId Attend(ValueId q, ValueId keys, ValueId values) {
    return g_.Op("Attention", {q, keys, values, mask_});
  }
  // The steps of attention with these and a new value over caches that grow.
  std::string FusedAttention(ValueId q, ValueId k) {
    const ValueId keys = Grown(k);
    const ValueId values = Grown(v_);
    return Fused({Attend(q, keys, values), keys, values});
  }

  // Returns the next layer's input, and appends the caches to `outputs`.
  ValueId Layer(ValueId x, ValueId positions, std::vector<ValueId>& outputs) {
    const ValueId normed = Rms(x);
    const ValueId q = Rotate(Heads(normed, kHeads), cos_, sin_);
    const ValueId k = Rotate(Heads(normed, kCacheHeads), cos_, sin_);
    const ValueId v = Heads(normed, kCacheHeads);
    const ValueId keys =
        positions == kNoValue ? Grown(k) : Written(k, positions);
    const ValueId values =
        positions == kNoValue ? Grown(v) : Written(v, positions);
    outputs.insert(outputs.end(), {keys, values});
    const ValueId mixed = g_.Op(
        "Reshape", {Attend(q, keys, values), g_.List({kBatch, 1, kWidth})});
    x = Add(x, Project(mixed));
    const ValueId inner = Rms(x);
    return Add(x, Project(Mul(Silu(Project(inner, 40)), Project(inner, 40)),
                          kWidth, 40));
  }

  TestGraph g_{24};
  Plan plan_;
  const ValueId x_ = g_.RandomInput({kBatch, 1, kWidth});
  const ValueId mask_ = g_.RandomInput({kBatch, 1, 1, kKeys});
  const ValueId cos_ = Angles();
  const ValueId sin_ = Angles();
  const ValueId q_ = g_.RandomInput({kBatch, kHeads, 1, kHeadSize});
  const ValueId k_ = Past(1);
  const ValueId v_ = Past(1);
};

TEST_F(DecodingTest, AProductOfFewRowsWithAWeight) {
  EXPECT_EQ(
      Fused({g_.Op("Relu", {Add(Project(x_), g_.RandomWeight({kWidth}))})}),
      "RowMatMul+bias+relu");
  EXPECT_EQ(Fused({Project(g_.RandomInput({9, kWidth}))}), "MatMul");
  EXPECT_EQ(Fused({g_.Op("MatMul", {x_, g_.RandomInput({kWidth, 8})})}),
            "MatMul");
}

TEST_F(DecodingTest, ALargeWeightIsKeptOnceAndColumnByColumn) {
  constexpr int64_t kTerms = 2056;
  constexpr int64_t kColumns = 2041;
  const ValueId weight = g_.RandomWeight({kTerms, kColumns});
  const auto times = [&](int64_t rows) {
    return g_.Op("MatMul", {g_.RandomInput({rows, kTerms}), weight});
  };
  const auto plan_of = [&](const std::vector<ValueId>& outputs) {
    TestGraph g = g_;
    for (const ValueId output : outputs) g.Output(output);
    return g.MakePlan().value();
  };
  const ValueId token = times(1);
  EXPECT_EQ(Fused({token}), "RowMatMul");
  const Plan prompt = plan_of({times(40)});
  ASSERT_EQ(prompt.weights.size(), 1);
  EXPECT_EQ(prompt.weights[0].key, plan_.weights[0].key);
  // As an embedding, it is needed as it is too.
  const Plan tied = plan_of({token, g_.Op("Gather", {weight, Positions({1, 2})})});
  EXPECT_EQ(tied.weights.size(), 1);
}

TEST_F(DecodingTest, SixteenRowsFuseWithSizableWeightsOfSixteenBits) {
  constexpr int64_t kSide = 512;
  const auto titles = [](int64_t rows, int64_t n, DataType type) {
    TestGraph g(24);
    const auto ones = [type](const Dims& dims) {
      return Tensor(dims, Values(ElementCount(dims), 1), type);
    };
    const ValueId normed = g.Op(
        "RMSNormalization",
        {g.Input(ones({rows, kSide})), g.Constant(ones({kSide}))});
    g.Output(g.Op("MatMul", {normed, g.Constant(ones({kSide, n}))}));
    return Titles(g);
  };
  EXPECT_EQ(titles(16, kSide, kFloat16), "RowMatMul+rms_norm");
  for (const std::string& unfused :
       {titles(17, kSide, kFloat16), titles(16, kSide, kFloat32),
        titles(16, kSide + 2, kFloat16), titles(16, 64, kFloat16)})
    EXPECT_EQ(unfused, "RmsNorm(x) MatMul");
}

TEST_F(DecodingTest, OnlyAWeightIsReadAsABias) {
  const ValueId row = g_.RandomInput({1, kWidth});
  const ValueId bias = g_.RandomWeight({kWidth});
  EXPECT_EQ(Fused({Add(Project(x_), row)}), "RowMatMul+residual");
  EXPECT_EQ(Fused({Add(Add(Project(row), row), bias)}),
            "RowMatMul+bias+residual");
  EXPECT_EQ(Fused({Add(Add(Project(x_), row), x_)}), "MatMul+bias+residual");
}

TEST_F(DecodingTest, TheSumBeforeANormJoinsItsProduct) {
  const ValueId product = Project(x_);
  const ValueId sum = Add(x_, Add(product, g_.RandomWeight({kWidth})));
  EXPECT_EQ(Fused({Rms(sum)}), "RowMatMul+bias+residual RmsNorm(x)");
  EXPECT_THAT(Fused({Rms(sum), Silu(sum)}),
              HasSubstr("RowMatMul+bias+residual RmsNorm(x)"));
  EXPECT_THAT(Fused({Rms(Add(x_, product)), Silu(product)}),
              HasSubstr("RmsNorm(x+x)"));
  EXPECT_EQ(Fused({Rms(Add(x_, g_.Op("Relu", {product})))}),
            "RowMatMul+relu RmsNorm(x+x)");
}

TEST_F(DecodingTest, ANormJoinsTheOnlyProductThatReadsIt) {
  const ValueId rms = Rms(x_);
  EXPECT_EQ(Fused({Project(rms)}), "RowMatMul+rms_norm");
  EXPECT_EQ(Fused({Project(g_.Op(
                "LayerNormalization",
                {x_, g_.RandomWeight({kWidth}), g_.RandomWeight({kWidth})}))}),
            "RowMatMul+layer_norm");
  EXPECT_EQ(Fused({Add(Project(rms), rms)}), "RmsNorm(x) RowMatMul+residual");
  EXPECT_EQ(Fused({Project(
                g_.Op("RMSNormalization", {x_, g_.RandomInput({kWidth})}))}),
            "RmsNorm(x) RowMatMul");
  EXPECT_EQ(Fused({Project(g_.Op("Reshape", {rms, g_.List({1, -1})}), 8,
                           kBatch * kWidth)}),
            "RmsNorm(x) RowMatMul");
}

TEST_F(DecodingTest, GatesInAnyOrder) {
  const ValueId a = Project(x_);
  const ValueId b = Project(x_);
  EXPECT_EQ(Fused({Silu(a)}), "RowMatMul+silu");
  EXPECT_EQ(Fused({Mul(Silu(a), b)}), "RowMatMul+silu+gate");
  EXPECT_EQ(Fused({Mul(g_.Op("Sigmoid", {b}), Mul(a, b))}),
            "RowMatMul+silu+gate");
  EXPECT_EQ(Fused({Mul(Cut(a, 0, 16), g_.Op("Gelu", {Cut(a, 16, 32)}))}),
            "RowMatMul+gelu+gate");
}

TEST_F(DecodingTest, NotAGateOfOtherColumnsOrFactors) {
  const ValueId a = Project(x_);
  const ValueId gated = Mul(Silu(Cut(a, 0, 16)), Cut(a, 16, 32));
  EXPECT_THAT(Fused({Mul(Silu(Cut(a, 0, 16)), Cut(a, 8, 24))}),
              Not(HasSubstr("gate")));
  EXPECT_THAT(Fused({Mul(g_.Op("Sigmoid", {Cut(a, 0, 16)}), Cut(a, 16, 32))}),
              Not(HasSubstr("gate")));
  EXPECT_THAT(Fused({Mul(gated, g_.Scalar(2))}), Not(HasSubstr("gate")));
  EXPECT_THAT(Fused({gated, g_.Op("Exp", {a})}), Not(HasSubstr("gate")));
}

TEST_F(DecodingTest, ACacheThatGrows) {
  EXPECT_EQ(FusedAttention(q_, k_), "CachedAttention(growing)+mask");
  EXPECT_EQ(FusedAttention(q_, g_.Op("Exp", {k_})),
            "Elementwise(exp) CachedAttention(growing)+mask");
  EXPECT_TRUE(plan_.in_place_updates.empty());
}

TEST_F(DecodingTest, NotACacheThatIsReadEarlierOrGrowsOtherwise) {
  const ValueId keys = Grown(k_);
  const ValueId values = Grown(v_);
  const ValueId earlier = g_.Op("ReduceMax", {keys});
  EXPECT_THAT(Fused({Attend(Mul(q_, earlier), keys, values)}),
              Not(HasSubstr("Cached")));
  EXPECT_THAT(Fused({Attend(q_, Join(k_, Past(kKeys - 1), 2), values)}),
              Not(HasSubstr("Cached")));
  EXPECT_THAT(Fused({Attend(q_, Join(Past(kKeys - 2), Past(2), 2), values)}),
              Not(HasSubstr("Cached")));
  EXPECT_THAT(Fused({Attend(g_.RandomInput({kBatch, kHeads, 2, kHeadSize}),
                            keys, values)}),
              Not(HasSubstr("Cached")));
}

TEST_F(DecodingTest, AResultThatIsCopiedIntoAnotherCache) {
  const ValueId mixed = Attend(k_, Grown(k_), Grown(v_));
  g_.Output(Attend(q_, Grown(mixed), Grown(v_)));
  for (const std::string_view name : RewriteNames()) {
    EXPECT_LT(
        ErrorAgainstUnfused(g_, {.disabled_rewrites = {std::string(name)}}),
        1e-5)
        << name;
  }
}

TEST_F(DecodingTest, AFixedCacheStaysUpdatableInPlace) {
  const ValueId positions = Positions({3, 0});
  const ValueId keys = Written(k_, positions);
  const ValueId values = Written(v_, positions);
  EXPECT_THAT(Fused({Attend(q_, keys, values), keys, values}),
              EndsWith(" CachedAttention(fixed)+mask"));
  EXPECT_EQ(plan_.in_place_updates.size(), 2);
  EXPECT_THAT(Fused({Attend(q_, keys, Written(v_, Positions({3, 1})))}),
              Not(HasSubstr("Cached")));
}

TEST_F(DecodingTest, OnlyAScatterOfWholeKeysUpdatesACache) {
  const auto scattered = [&](const Dims& dims, const Values& values,
                             const std::string& reduction) {
    const ValueId indices =
        g_.Op("Expand", {g_.Input(Tensor(dims, values, kInt64)),
                         g_.List({kBatch, kCacheHeads, 1, kHeadSize})});
    const auto update = [&](ValueId entry) {
      return g_.Op("ScatterElements", {Past(kKeys), indices, entry},
                   {{"axis", int64_t{2}}, {"reduction", reduction}});
    };
    return Fused({Attend(q_, update(k_), update(v_))});
  };
  EXPECT_EQ(scattered({1}, {-2}, "none"), "CachedAttention(fixed)+mask");
  EXPECT_THAT(scattered({1}, {1}, "add"), Not(HasSubstr("Cached")));
  EXPECT_THAT(scattered({kCacheHeads, 1, 1}, {1, 2}, "none"),
              Not(HasSubstr("Cached")));
}

TEST_F(DecodingTest, APositionOutOfRangeStillFailsTheRun) {
  const ValueId positions = Positions({0, kKeys});
  g_.Output(Attend(q_, Written(k_, positions), Written(v_, positions)));
  EXPECT_THAT(Titles(g_), HasSubstr("CachedAttention"));
  EXPECT_FALSE(g_.Run().ok());
}

TEST_F(DecodingTest, RotationsWrittenOutOrAsAnOperator) {
  constexpr std::string_view kFused = "CachedAttention(growing)+rotary+mask";
  EXPECT_EQ(FusedAttention(Rotate(q_, cos_, sin_), Rotate(k_, cos_, sin_)),
            kFused);
  for (const int64_t interleaved : {0, 1}) {
    for (const int64_t rotated : {kHeadSize, kHeadSize / 2}) {
      const ValueId cos = g_.RandomInput({kBatch, 1, rotated / 2});
      const ValueId sin = g_.RandomInput({kBatch, 1, rotated / 2});
      const auto rotate = [&](ValueId a) {
        return g_.Op(
            "RotaryEmbedding", {a, cos, sin},
            {{"interleaved", interleaved}, {"rotary_embedding_dim", rotated}});
      };
      EXPECT_EQ(FusedAttention(rotate(q_), rotate(k_)), kFused)
          << interleaved << " " << rotated;
    }
  }
}

TEST_F(DecodingTest, NotRotationsThatDifferOrTurnBackward) {
  const auto backward = [&](ValueId a) {
    const ValueId negated = g_.Op("Neg", {Cut(a, 0, kHeadSize / 2)});
    return Add(Mul(a, cos_),
               Mul(Join(Cut(a, kHeadSize / 2, kHeadSize), negated, -1), sin_));
  };
  const ValueId q = Rotate(q_, cos_, sin_);
  const ValueId per_head = g_.RandomInput({kCacheHeads, 1, kHeadSize});
  EXPECT_THAT(FusedAttention(q, k_), Not(HasSubstr("rotary")));
  EXPECT_THAT(FusedAttention(q, Rotate(k_, cos_, Angles())),
              Not(HasSubstr("rotary")));
  EXPECT_THAT(FusedAttention(q, Rotate(k_, cos_, per_head)),
              Not(HasSubstr("rotary")));
  EXPECT_THAT(FusedAttention(backward(q_), backward(k_)),
              Not(HasSubstr("rotary")));
}

TEST_F(DecodingTest, NormsOfEachQueryAndKeyHead) {
  const auto rms = [&](ValueId a, float epsilon = 1e-2F) {
    return g_.Op("RMSNormalization", {a, g_.RandomWeight({kHeadSize})},
                 {{"epsilon", epsilon}});
  };
  EXPECT_EQ(FusedAttention(Rotate(rms(q_), cos_, sin_),
                           Rotate(rms(k_), cos_, sin_)),
            "CachedAttention(growing)+rms_norm+rotary+mask");
  const ValueId centered =
      g_.Op("LayerNormalization", {q_, g_.RandomWeight({kHeadSize})},
            {{"epsilon", 1e-2F}});
  for (const ValueId q : {q_, rms(q_, 0.5F), centered}) {
    EXPECT_THAT(
        FusedAttention(Rotate(q, cos_, sin_), Rotate(rms(k_), cos_, sin_)),
        Not(HasSubstr("+rms_norm")));
  }
  // A norm after the rotation leaves that outside.
  EXPECT_THAT(FusedAttention(rms(Rotate(q_, cos_, sin_)),
                             rms(Rotate(k_, cos_, sin_))),
              Not(HasSubstr("+rotary")));
}

TEST_F(DecodingTest, AnglesNeedNoProductAndNoConcatenation) {
  const ValueId frequencies = g_.RandomWeight({4, 1});
  const ValueId angles = g_.Op("MatMul", {frequencies, g_.RandomInput({1, 1})});
  EXPECT_EQ(Fused({g_.Op("Cos", {Join(angles, angles, 0)})}),
            "Elementwise(mul) Elementwise(cos)");
  EXPECT_EQ(Fused({g_.Op("MatMul",
                         {g_.RandomWeight({4, 2}), g_.RandomInput({2, 1})})}),
            "MatMul");
}

TEST_F(DecodingTest, AGatherOfEvenlySpacedIndicesIsASlice) {
  const ValueId data = g_.RandomInput({8});
  for (const char* op_type : {"Gather", "GatherElements"}) {
    const auto gathered = [&](const Ints& indices) {
      return Fused({g_.Op("Exp", {g_.Op(op_type, {data, g_.List(indices)})})});
    };
    EXPECT_EQ(gathered({1, 3, 5}), "Elementwise(exp)");
    EXPECT_EQ(gathered({7, 6}), "Elementwise(exp)");
    EXPECT_THAT(gathered({1, 2, 5}), HasSubstr("Gather"));
    EXPECT_THAT(gathered({-1, 0, 1}), HasSubstr("Gather"));
  }
}

TEST_F(DecodingTest, ALayerIsFiveSteps) {
  for (const bool grows : {false, true}) {
    const ValueId positions = grows ? kNoValue : Positions({4, 1});
    std::vector<ValueId> outputs;
    const ValueId x = Layer(Layer(x_, positions, outputs), positions, outputs);
    outputs.push_back(Project(Rms(x)));
    EXPECT_THAT(Fused(outputs),
                EndsWith(std::string("RowMatMul+rms_norm CachedAttention(") +
                         (grows ? "growing" : "fixed") +
                         ")+rotary+mask RowMatMul+residual "
                         "RowMatMul+rms_norm+silu+gate RowMatMul+residual "
                         "RowMatMul+rms_norm"));
    std::vector<bool> idle;
    for (const Step& step : plan_.steps) {
      if (const auto* cached = std::get_if<CachedAttention>(&step.operation))
        idle.push_back(cached->caches_are_idle);
    }
    EXPECT_THAT(idle, ::testing::ElementsAre(false, true));
  }
}

TEST_F(DecodingTest, ALayerIsRightWithoutAnyOneRewrite) {
  std::vector<ValueId> outputs;
  g_.Output(Project(
      Rms(Layer(Layer(x_, kNoValue, outputs), Positions({2, 3}), outputs))));
  for (const ValueId output : outputs) g_.Output(output);
  for (const std::string_view name : RewriteNames()) {
    EXPECT_LT(
        ErrorAgainstUnfused(g_, {.disabled_rewrites = {std::string(name)}}),
        1e-5)
        << name;
  }
  EXPECT_LT(ErrorAgainstUnfused(g_, {.precision = Precision::kFloat16}), 2e-2);
}

}  // namespace
}  // namespace graphlease::model
