// The rewrites that complete a GEMM's epilogue: each fires where it should,
// holds back where it must, and agrees with the unfused plan either way.

#include <cstdint>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/tensor/data_type.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr DataType kHalf = DataType::kFloat16;
constexpr int64_t kTokens = 20;
constexpr int64_t kWidth = 16;

class ProductEndingsTest : public ::testing::Test {
 protected:
  // Checks the plan for these outputs, and lists its steps.
  std::string Fused(const std::vector<ValueId>& outputs) {
    TestGraph g = g_;
    for (const ValueId output : outputs) g.Output(output);
    EXPECT_LT(ErrorAgainstUnfused(g), 2e-3) << Titles(g);
    return Titles(g);
  }

  HostTensor Halves(const Dims& dims) {
    Values values(ElementCount(dims));
    for (double& value : values) value = (count_++ * 37 % 101 - 50) / 64.0;
    return Tensor(dims, values, kHalf);
  }
  ValueId Input(const Dims& dims) { return g_.Input(Halves(dims)); }
  ValueId Weight(const Dims& dims) { return g_.Constant(Halves(dims)); }

  ValueId Add(ValueId a, ValueId b) { return g_.Op("Add", {a, b}); }
  ValueId Mul(ValueId a, ValueId b) { return g_.Op("Mul", {a, b}); }
  ValueId Silu(ValueId a) { return Mul(a, g_.Op("Sigmoid", {a})); }
  ValueId Project(ValueId a, int64_t n = kWidth) {
    return g_.Op("MatMul", {a, Weight({kWidth, n})});
  }
  ValueId Linear(ValueId a) { return Add(Project(a), Weight({kWidth})); }
  ValueId Cut(ValueId a, int64_t start, int64_t end) {
    return g_.Op("Slice", {a, g_.List({start}), g_.List({end}), g_.List({-1})});
  }

  TestGraph g_;
  int64_t count_ = 0;
  ValueId x_ = Input({2, kTokens, kWidth});
};

TEST_F(ProductEndingsTest, GatesOfSplitProjections) {
  EXPECT_EQ(Fused({Mul(Silu(Project(x_)), Project(x_))}), "MatMul+silu+gate");
  const ValueId activated = g_.Op("Gelu", {Linear(x_)});
  EXPECT_EQ(Fused({Mul(activated, Linear(x_))}), "MatMul+bias+gelu+gate");
  const ValueId other = Project(x_);
  EXPECT_EQ(Fused({Mul(other, g_.Op("Relu", {Project(x_)}))}),
            "MatMul+relu+gate");
}

TEST_F(ProductEndingsTest, GatesOfEitherHalfOfOneProjection) {
  const ValueId both = Project(x_, 48);
  EXPECT_EQ(Fused({Mul(Silu(Cut(both, 0, 24)), Cut(both, 24, 48))}),
            "MatMul+silu+gate");
  EXPECT_EQ(Fused({Mul(Cut(both, 0, 24), g_.Op("Gelu", {Cut(both, 24, 48)}))}),
            "MatMul+gelu+gate");
}

TEST_F(ProductEndingsTest, NotAGateOfOtherColumnsOrWithOtherReaders) {
  const ValueId both = Project(x_, 48);
  const ValueId gated = Mul(Silu(Cut(both, 0, 24)), Cut(both, 24, 48));
  EXPECT_THAT(Fused({Mul(Silu(Cut(both, 0, 24)), Cut(both, 8, 32))}),
              Not(HasSubstr("gate")));
  EXPECT_THAT(Fused({gated, g_.Op("Neg", {both})}), Not(HasSubstr("gate")));
  EXPECT_THAT(Fused({Add(gated, Input({2, kTokens, 24}))}),
              Not(HasSubstr("residual")));
  EXPECT_THAT(Fused({Mul(Silu(Project(x_)), x_)}), Not(HasSubstr("gate")));
}

TEST_F(ProductEndingsTest, ALayerScaleAndItsResidual) {
  const ValueId scaled = Mul(Weight({kWidth}), Linear(x_));
  EXPECT_EQ(Fused({scaled}), "MatMul+bias+column_scale");
  EXPECT_EQ(Fused({Add(x_, scaled)}), "MatMul+bias+column_scale+residual");
}

TEST_F(ProductEndingsTest, NotAScaleOfRowsOrAfterAnActivation) {
  EXPECT_THAT(Fused({Mul(Linear(x_), Weight({kTokens, 1}))}),
              Not(HasSubstr("scale")));
  EXPECT_THAT(Fused({Mul(g_.Op("Gelu", {Linear(x_)}), Weight({kWidth}))}),
              Not(HasSubstr("scale")));
  EXPECT_THAT(Fused({Mul(Add(Linear(x_), x_), Weight({kWidth}))}),
              Not(HasSubstr("scale")));
}

TEST_F(ProductEndingsTest, AResidualAfterTheActivation) {
  EXPECT_EQ(Fused({Add(Silu(Linear(x_)), x_)}), "MatMul+bias+silu+residual");
  EXPECT_EQ(Fused({Add(x_, g_.Op("Relu", {Project(x_)}))}),
            "MatMul+relu+residual");
  EXPECT_THAT(Fused({g_.Op("Sub", {Silu(Linear(x_)), x_})}),
              Not(HasSubstr("residual")));
}

TEST_F(ProductEndingsTest, TheSumBeforeALargeNorm) {
  const auto layer = [&](int64_t rows, bool keeps_sum) {
    constexpr int64_t kColumns = 1024;
    g_ = TestGraph();
    const ValueId residual = Input({rows, kColumns});
    const ValueId product =
        g_.Op("MatMul", {Input({rows, 2}), Weight({2, kColumns})});
    const ValueId sum = Add(Add(product, Weight({kColumns})), residual);
    const ValueId normed =
        g_.Op("LayerNormalization", {sum, Weight({kColumns})});
    g_.Output(keeps_sum ? Mul(normed, sum) : normed);
    return Titles(g_);
  };
  EXPECT_EQ(layer(4096, true),
            "MatMul+bias+residual LayerNorm(x) Elementwise(mul)");
  EXPECT_EQ(layer(64, true), "MatMul LayerNorm(x+x+x) Elementwise(mul)");
  // Here the sum is never rounded to 16 bits.
  EXPECT_EQ(layer(4096, false), "MatMul LayerNorm(x+x+x)");
}

}  // namespace
}  // namespace graphlease::model
