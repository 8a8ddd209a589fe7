// The operators of published language models, and the stages around them.

#include <cstdint>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/planner.h"
#include "src/model/stages.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

using enum DataType;
using ::testing::ElementsAre;
using ::testing::EndsWith;

constexpr int64_t kCapacity = 12;

ValueId Bytes(TestGraph& g, const Dims& dims, int seed) {
  Values values(ElementCount(dims));
  for (int i = 0; i < std::ssize(values); ++i)
    values[i] = (i * 37 + seed) % 251;
  return g.Constant(Tensor(dims, values, kUInt8));
}

// From 64 columns to 16.
ValueId Packed(TestGraph& g, ValueId x, int seed, int64_t bits = 4) {
  const ValueId y =
      g.Op("MatMulNBits",
           {x, Bytes(g, {16, 2, 4 * bits}, seed), g.RandomWeight({16, 2}),
            Bytes(g, {16, bits / 4}, seed)},
           {{"K", 64}, {"N", 16}, {"bits", bits}, {"block_size", 32}});
  g.MakeMicrosofts();
  return y;
}

TestGraph Gated(int64_t rows, int64_t up_bits) {
  TestGraph g;
  const ValueId x = g.RandomInput({rows, 64});
  const ValueId gate = Packed(g, x, 1);
  const ValueId up = Packed(g, x, 2, up_bits);
  g.Output(g.Op("Mul", {g.Op("Mul", {gate, g.Op("Sigmoid", {gate})}), up}));
  return g;
}

TEST(PackedWeightsTest, ThoseOfOneFormAreMergedAsTheyAre) {
  EXPECT_EQ(Titles(Gated(2, 4)), "RowMatMul(int4)+silu+gate");
  EXPECT_EQ(Titles(Gated(9, 4)),
            "Dequantize MatMul Elementwise(sigmoid,mul,mul)");
  EXPECT_EQ(Titles(Gated(2, 8)),
            "RowMatMul(int4) RowMatMul(int8) Elementwise(sigmoid,mul,mul)");
  for (const TestGraph& g : {Gated(2, 4), Gated(9, 4), Gated(2, 8)})
    EXPECT_LT(ErrorAgainstUnfused(g), 1e-5);
}

TEST(PackedWeightsTest, AnActivationThatNoGemvHasKeepsItsProductAGemm) {
  const auto titles = [](const char* activation) {
    TestGraph g;
    const ValueId y = g.Op(
        "MatMulNBits",
        {g.Input(Tensor({16, 64}, std::vector(1024, 1.0), DataType::kFloat16)),
         Bytes(g, {16, 2, 16}, 1),
         g.Constant(Tensor({16, 2}, std::vector(32, 1.0), DataType::kFloat16))},
        {{"K", 64}, {"N", 16}, {"bits", 4}, {"block_size", 32}});
    g.MakeMicrosofts();
    g.Output(g.Op("Softmax", {g.Op(activation, {y})}));
    return Titles(g);
  };
  EXPECT_EQ(titles("Relu"), "RowMatMul(int4)+relu Softmax");
  EXPECT_EQ(titles("HardSwish"), "Dequantize MatMul+hard_swish Softmax");
}

// Two rows, with two heads of 8 that share one. The total is the last input.
TestGraph Attending(int64_t tokens, double total) {
  TestGraph g;
  const ValueId x = g.RandomInput({2, tokens, 32});
  const ValueId keys = g.RandomInput({2, 1, kCapacity, 8});
  const ValueId values = g.RandomInput({2, 1, kCapacity, 8});
  const ValueId last =
      g.Op("Identity", {g.Input(Tensor({2}, {total - 1, 3}, kInt32))});
  g.Output(
      g.Op("GroupQueryAttention",
           {x, kNoValue, kNoValue, keys, values, last,
            g.Input(Tensor({}, {total}, kInt32)), g.RandomWeight({20, 4}),
            g.RandomWeight({20, 4}), kNoValue, kNoValue, g.RandomWeight({2})},
           {{"num_heads", 2},
            {"kv_num_heads", 1},
            {"do_rotary", 1},
            {"local_window_size", 5},
            {"softcap", 0.5F}}));
  g.MakeMicrosofts();
  g.Output(g.AnotherResult());
  g.Output(g.AnotherResult());
  return g;
}

TEST(GroupQueryAttentionTest, OneTokenFusesWithAllItsParameters) {
  EXPECT_THAT(
      Titles(Attending(1, 9)),
      EndsWith("CachedAttention(fixed)+rotary+lengths+window+softcap+sink"));
  for (const TestGraph& g :
       {Attending(1, 9), Attending(1, 13), Attending(6, 6)})
    EXPECT_LT(ErrorAgainstUnfused(g), 1e-5);
}

TEST(GroupQueryAttentionTest, APromptIsRotatedAndCachedInOneStep) {
  EXPECT_THAT(Titles(Attending(6, 6)),
              EndsWith("RotaryEmbedding+cache "
                       "Attention+causal+lengths+window+softcap+sink"));
}

TEST(GroupQueryAttentionTest, ATotalIsInTheKeyOnlyIfTheCacheMustGrow) {
  const auto in_key = [](double total) {
    const TestGraph g = Attending(1, total);
    const std::vector<PlanInput> inputs = g.PlanInputs();
    DerivedInputs storage;
    const PlanInput last =
        Planner::Create(g.graph())->Derive(inputs, storage)->back();
    return ValuesOf(MakeHostTensor(kInt32, {}, last.value).value())[0];
  };
  EXPECT_EQ(in_key(4), kCapacity);
  EXPECT_EQ(in_key(kCapacity), kCapacity);
  EXPECT_EQ(in_key(kCapacity + 1), kCapacity + 1);
}

TEST(GroupQueryAttentionTest, ATotalThatIsAlsoAnOutputKeepsItsValue) {
  TestGraph g = Attending(1, 9);
  g.Output(g.graph().inputs.back());
  EXPECT_THAT(ValuesOf(g.Run().value().back()), ElementsAre(9));
}

TEST(StagesTest, LengthsComeInAPrologueOnRequest) {
  const TestGraph g = Attending(1, 9);
  EXPECT_THAT(FindStages(g.graph()), ElementsAre(0, 0));
  EXPECT_THAT(FindStages(g.graph(), {.with_prologue = true}),
              ElementsAre(0, 1));
}

TEST(StagesTest, OnlyWhatNeedsARunStartsAnother) {
  TestGraph g;
  const ValueId x = g.RandomInput({2});
  const ValueId y = g.Op("Softmax", {x});
  g.Op("Reshape", {x, g.Op(kInt64, "Shape", {y})});
  const ValueId sizes = g.Op(kInt64, "Cast", {y}, {{"to", 7}});
  const ValueId z = g.Op("Expand", {x, sizes});
  g.Op("Expand", {z, g.Op("Add", {g.Op(kInt64, "Shape", {z}), sizes})});
  g.Op(kInt64, "Shape", {g.Op(kInt64, "NonZero", {z})});
  EXPECT_THAT(FindStages(g.graph()), ElementsAre(0, 0, 0, 0, 1, 1, 1, 2, 1, 2));
  EXPECT_FALSE(g.MakePlan().ok());
}

TEST(IntegerProductTest, ALongSumIsExact) {
  constexpr int64_t kTerms = 2001;
  for (const bool is_weight : {false, true}) {
    TestGraph g;
    const HostTensor column = Tensor({kTerms, 1}, Values(kTerms, 255), kUInt8);
    const ValueId zero = g.Constant(Tensor({}, {2}, kUInt8));
    g.Output(
        g.Op(kInt32, "MatMulInteger",
             {g.Input(Tensor({1, kTerms}, Values(kTerms, 255), kUInt8)),
              is_weight ? g.Constant(column) : g.Input(column), zero, zero}));
    for (const Precision precision : {Precision::kModel, Precision::kFloat16})
      EXPECT_THAT(ValuesOf(g.Run({precision}).value()[0]),
                  ElementsAre(kTerms * 253 * 253));
  }
}

TEST(IntegerProductTest, ItTakesConstantScalesAndABias) {
  TestGraph g;
  const ValueId sums = g.Op(kInt32, "MatMulInteger",
                            {g.Input(Tensor({1, 2}, {3, 4}, kUInt8)),
                             g.Constant(Tensor({2, 2}, {1, -2, 5, 1}, kInt8))});
  const ValueId scaled =
      g.Op("Mul", {g.Op(kFloat32, "Cast", {sums}, {{"to", 1}}),
                   g.Constant(Tensor({}, {0.5}))});
  g.Output(g.Op("Add", {scaled, g.Constant(Tensor({2}, {10, 20}))}));
  EXPECT_EQ(g.MakePlan().value().steps.size(), 1);
  EXPECT_THAT(ValuesOf(g.Run().value()[0]), ElementsAre(21.5, 19));
}

}  // namespace
}  // namespace graphlease::model
