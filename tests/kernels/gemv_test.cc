// The GEMV of a decoder's single token.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "src/base/status_macros.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/matmul/gemv.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/reference.h"
#include "tests/model/activation_reference.h"

namespace graphlease::test {
namespace {

using ::testing::HasSubstr;

enum class Normed : uint8_t { kNo, kRms, kLayer };

struct ProductForm {
  int64_t m = 1;
  int64_t k = 0;
  int64_t n = 0;
  Normed normed = Normed::kNo;
  // Whether the elements of a row of b, and not of a column, are adjacent.
  bool row_major = false;
  bool adds = false;  // A bias, a residual and a factor.
  Activation activation = Activation::kNone;
  Gating gating = Gating::kNone;
  // Of all but b, and a if it is not normalized.
  std::optional<DataType> other_type;
  double mean = 0.5;
};

constexpr float kAlpha = 0.75F;
constexpr float kEpsilon = 1e-3F;

// The inputs are a, b, the scale, the shift, the bias and the residual.
Values Reference(const ProductForm& form, DataType type,
                 const std::vector<Values>& in) {
  Values a = in[0];
  for (int64_t i = 0; form.normed != Normed::kNo && i < form.m; ++i) {
    const std::span<Number> row(&a[i * form.k], form.k);
    const bool centers = form.normed == Normed::kLayer;
    Number mean = 0;
    Number variance = 0;
    for (const Number x : row) mean += centers ? x / form.k : 0;
    for (const Number x : row) variance += (x - mean) * (x - mean) / form.k;
    for (int64_t j = 0; j < form.k; ++j) {
      row[j] =
          Rounded((row[j] - mean) / std::sqrt(variance + kEpsilon) * in[2][j] +
                      (centers ? in[3][j] : 0),
                  type);
    }
  }
  const ProductShape shape = {1, form.m, form.n, form.k};
  const Values sums = form.adds
                          ? Multiply(shape, a, in[1], kAlpha, in[4], in[5])
                          : Multiply(shape, a, in[1]);
  const bool gated = form.gating != Gating::kNone;
  const int64_t width = gated ? form.n / 2 : form.n;
  const int64_t gate = form.gating == Gating::kSecondHalf ? width : 0;
  Values out;
  for (int64_t i = 0; i < form.m * width; ++i) {
    const Number* column = &sums[i / width * form.n + i % width];
    out.push_back(model::Activate(form.activation, column[gate]) *
                  (gated ? column[width - gate] : 1));
  }
  return out;
}

RowProduct StepOf(const ProductForm& form, const Inputs& in, const View& out) {
  RowProduct rows = {.a = in[0],
                     .b = in[1],
                     .activation = form.activation,
                     .gating = form.gating,
                     .out = out};
  if (form.normed == Normed::kRms) rows.norm = RowNorm{false, kEpsilon, in[2]};
  if (form.normed == Normed::kLayer)
    rows.norm = RowNorm{true, kEpsilon, in[2], in[3]};
  if (form.adds) {
    rows.alpha = kAlpha;
    rows.bias = in[4];
    rows.residual = in[5];
  }
  return rows;
}

Layout PaddedRows(DataType type, int64_t rows, int64_t width) {
  return {type, 8, {rows, width}, {width + 8, 1}};
}

class RowProductTest : public KernelTest,
                       public testing::WithParamInterface<DataType> {
 protected:
  static KernelCase CaseOf(const ProductForm& form) {
    const DataType type = GetParam();
    const DataType other = form.other_type.value_or(type);
    const auto [m, k, n] = std::tuple(form.m, form.k, form.n);
    const Layout b = form.row_major ? PaddedRows(type, k, n)
                                    : Layout{type, 0, {k, n}, {1, k}};
    KernelCase product = {
        {{PaddedRows(form.normed == Normed::kNo ? type : other, m, k),
          Normal(form.mean)},
         {b, Normal(0, 1 / std::sqrt(static_cast<double>(k)))},
         {DenseLayout(other, {k}), Normal(1, 0.2)},
         {DenseLayout(other, {k})},
         {DenseLayout(other, {n})},
         {PaddedRows(other, m, n)}},
        {PaddedRows(other, m, form.gating == Gating::kNone ? n : n / 2)}};
    product.launch = [form](Frame& frame, const Inputs& in,
                            const Outputs& out) {
      return kernels::Launch(frame, StepOf(form, in, out[0]));
    };
    product.reference = [=](const std::vector<Values>& in) {
      return std::vector<Values>{Reference(form, type, in)};
    };
    return product;
  }

  void Check(const ProductForm& form) { ExpectMatchesReference(CaseOf(form)); }
};

TEST_P(RowProductTest, AnySizeInBothLayouts) {
  for (const bool row_major : {false, true}) {
    for (const auto [m, k, n] : {std::array<int64_t, 3>{1, 576, 48},
                                 {1, 1, 1},
                                 {3, 37, 19},
                                 {8, 136, 34},
                                 {5, 2048, 18},
                                 {2, 4200, 21}}) {
      Check({.m = m, .k = k, .n = n, .row_major = row_major, .adds = m > 1});
    }
  }
  EXPECT_EQ(graph_.kernel_nodes, 1);
}

TEST_P(RowProductTest, KeepsInfinitiesAndTheLargestFloats) {
  const Number large =
      GetParam() == kF32 ? std::numeric_limits<float>::lowest() : -1024;
  KernelCase product = CaseOf({.m = 2, .k = 4, .n = 4});
  product.inputs[0].draw = Cycle({-INFINITY, 1, 2, 3, large, 1, 2, 3});
  product.inputs[1].draw = Cycle({0.5, -0.25, 0.3, 0});
  ExpectMatchesReference(product);
}

TEST_P(RowProductTest, MoreTilesThanBlocks) {
  Check({.m = 3, .k = 8, .n = 70002, .row_major = true, .adds = true});
  Check({.m = 8, .k = 136, .n = 4400, .normed = Normed::kRms});
}

TEST_P(RowProductTest, NormalizesItsRows) {
  for (const Normed normed : {Normed::kRms, Normed::kLayer}) {
    for (const auto [m, k] : {std::array<int64_t, 2>{1, 576},
                              {3, 200},
                              {7, 37},
                              {8, 776},
                              {1, 4104}}) {
      Check({.m = m, .k = k, .n = 40, .normed = normed, .row_major = m == 3});
    }
  }
}

TEST_P(RowProductTest, AMeanFarFromZeroKeepsTheVariance) {
  Check({.k = 512, .n = 32, .normed = Normed::kLayer, .mean = 20});
}

TEST_P(RowProductTest, ActivatesAndGates) {
  using enum Activation;
  for (const Activation activation : {kRelu, kSilu, kGeluTanh, kGelu}) {
    for (const Gating gating :
         {Gating::kNone, Gating::kFirstHalf, Gating::kSecondHalf}) {
      Check({.m = 3,
             .k = 64,
             .n = 42,
             .row_major = activation == kRelu,
             .adds = true,
             .activation = activation,
             .gating = gating});
    }
  }
}

TEST_P(RowProductTest, OtherOperandsHaveTheirOwnType) {
  // The result is narrow, so that it hides how the normalized rows round.
  KernelCase wide = CaseOf({.m = 2,
                            .k = 96,
                            .n = 30,
                            .normed = Normed::kLayer,
                            .adds = true,
                            .other_type = kF32});
  wide.outputs[0].type = kBF16;
  ExpectMatchesReference(wide);
  Check({.m = 2, .k = 96, .n = 30, .adds = true, .other_type = kF32});
  Check({.m = 2, .k = 96, .n = 30, .adds = true, .other_type = kF16});
}

TEST_P(RowProductTest, RefusesWhatItCannotDo) {
  const auto refusal = [&](const ProductForm& form) {
    return std::string(StatusOfLaunch(CaseOf(form)).message());
  };
  EXPECT_THAT(refusal({.m = 9, .k = 9, .n = 8}), HasSubstr("up to 8 rows"));
  EXPECT_THAT(refusal({.m = 17, .k = 8, .n = 8}), HasSubstr("up to 8 rows"));
  EXPECT_THAT(refusal({.k = 8, .n = 9, .gating = Gating::kFirstHalf}),
              HasSubstr("even number"));
  EXPECT_THAT(refusal({.m = 8, .k = 8192, .n = 8, .normed = Normed::kRms}),
              HasSubstr("too long"));
}

struct WeightForm {
  // Zero for weights that are not packed.
  int64_t block = 0;
  bool has_zeros = false;
};

constexpr WeightForm kWeightForms[] = {{}, {32, false}, {32, true}};

// The [k, n] values of int4 weights.
Values Unpacked(const ProductForm& form, WeightForm weights, DataType type,
                const Values& bytes, const Values& scales,
                const Values& zeros) {
  const auto nibble = [&](const Values& all, int64_t column, int64_t i) {
    const int64_t start = column * (std::ssize(all) / form.n);
    return static_cast<int>(all[start + i / 2]) >> i % 2 * 4 & 15;
  };
  const int64_t blocks = std::ssize(scales) / form.n;
  Values b(form.k * form.n);
  for (int64_t i = 0; i < std::ssize(b); ++i) {
    const int64_t column = i % form.n;
    const int64_t block = i / form.n / weights.block;
    const int zero = weights.has_zeros ? nibble(zeros, column, block) : 8;
    b[i] = (nibble(bytes, column, i / form.n) - zero) *
           scales[column * blocks + block];
    // For one or two rows, the kernel never forms the weights.
    if (form.m > 2) b[i] = Rounded(b[i], type);
  }
  return b;
}

// Its weights and the norm's are constants, which stay aligned in every round.
class PipelinedProductTest : public RowProductTest {
 protected:
  void Check(const ProductForm& form, WeightForm weights = {}) {
    SCOPED_TRACE(testing::Message() << form.m << " x " << form.k << " x "
                                    << form.n << ", block " << weights.block);
    const DataType type = GetParam();
    const int64_t block = weights.block;
    const int64_t blocks = block > 0 ? (form.k + block - 1) / block : 1;
    KernelCase product = CaseOf(form);
    const Operand bytes = {
        DenseLayout(DataType::kUInt8, {form.n, blocks * block / 2})};
    const Operand operands[] = {
        block > 0 ? bytes : product.inputs[1],
        {DenseLayout(type, {form.n, blocks}),
         Normal(0, 0.2 / std::sqrt(static_cast<double>(form.k)))},
        {DenseLayout(DataType::kUInt8, {form.n, (blocks + 1) / 2})},
        product.inputs[2],
        product.inputs[3]};
    std::mt19937_64 random;
    std::vector<GuardedTensor> constants;
    std::vector<Values> held;
    for (const auto& [layout, draw] : operands) {
      Values values(ElementCount(layout.dims));
      for (Number& value : values) value = draw(random, 0);
      constants.emplace_back(layout, 0xff, 0).Upload(values);
      held.push_back(constants.back().values());
    }
    const Values b =
        block > 0 ? Unpacked(form, weights, type, held[0], held[1], held[2])
                  : held[0];
    product.inputs[1] = {DenseLayout(type, {1})};
    // A narrow result hides how the normalized rows round.
    if (form.normed != Normed::kNo) product.outputs[0].type = type;
    product.launch = [&](Frame& frame, Inputs in, const Outputs& out) {
      Inputs views;
      for (size_t i = 0; i < constants.size(); ++i) {
        const std::span<std::byte> buffer = constants[i].buffer();
        const Layout& layout = operands[i].layout;
        views.push_back({frame.AddConstant({buffer.data(), buffer.size()}),
                         layout.type, layout.offset, layout.dims,
                         layout.strides});
      }
      in[1] = views[0];
      in[2] = views[3];
      in[3] = views[4];
      RowProduct rows = StepOf(form, in, out[0]);
      if (block > 0) {
        rows.packing =
            Packing{4, block, views[1],
                    weights.has_zeros ? std::optional(views[2]) : std::nullopt};
      }
      return kernels::LaunchPipelinedGemv(frame, rows);
    };
    product.reference = [&](const std::vector<Values>& in) {
      return std::vector<Values>{
          Reference(form, type, {in[0], b, held[3], held[4], in[4], in[5]})};
    };
    ExpectMatchesReference(product);
  }
};

TEST_P(PipelinedProductTest, AnySizeOfPlainWeights) {
  Check({.k = 8, .n = 1});
  Check({.m = 3, .k = 1192, .n = 19, .adds = true});
  for (const bool row_major : {false, true}) {
    for (const auto [m, k, n] : {std::array<int64_t, 3>{1, 576, 56},
                                 {8, 136, 8},
                                 {9, 72, 40},
                                 {7, 9256, 24},
                                 {16, 4200, 24}}) {
      Check({.m = m, .k = k, .n = n, .row_major = row_major, .adds = m > 1});
    }
  }
}

TEST_P(PipelinedProductTest, AnySizeOfInt4Weights) {
  for (const bool has_zeros : {false, true}) {
    Check({.k = 64, .n = 1}, {32, has_zeros});
    Check({.k = 576, .n = 50}, {32, has_zeros});
    Check({.m = 2, .k = 1216, .n = 21, .adds = true}, {128, has_zeros});
    Check({.k = 17024, .n = 5, .mean = 3}, {32, has_zeros});
    Check({.m = 3, .k = 1088, .n = 19, .adds = true}, {128, has_zeros});
    Check({.m = 7, .k = 9280, .n = 18, .adds = true}, {64, has_zeros});
    Check({.m = 13, .k = 4160, .n = 9}, {512, has_zeros});
    Check({.m = 29, .k = 192, .n = 33, .adds = true}, {32, has_zeros});
  }
}

TEST_P(PipelinedProductTest, TeamsOfEverySizeAndSeveralRounds) {
  const int64_t tile_for_each = int64_t{16} * CardUnderTest().multiprocessors;
  Check({.k = 200, .n = tile_for_each + 3, .adds = true});
  Check({.m = 9, .k = 8, .n = 16 * tile_for_each + 5});
  Check({.k = 72, .n = 8 * tile_for_each + 1, .normed = Normed::kRms});
  Check({.k = 64, .n = 8 * tile_for_each + 2, .adds = true},
        {32, true});
}

TEST_P(PipelinedProductTest, NormalizesItsRows) {
  for (const Normed normed : {Normed::kRms, Normed::kLayer}) {
    for (const auto [m, k] : {std::array<int64_t, 2>{1, 576},
                              {2, 64},
                              {3, 2112},
                              {8, 832},
                              {11, 320},
                              {16, 3072},
                              {1, 7744}}) {
      Check({.m = m, .k = k, .n = 20, .normed = normed});
      Check({.m = m, .k = k, .n = 20, .normed = normed}, {32, false});
    }
  }
  Check({.k = 512, .n = 32, .normed = Normed::kLayer, .mean = 20});
}

TEST_P(PipelinedProductTest, ActivatesAndGates) {
  using enum Activation;
  for (const Activation activation : {kRelu, kSilu, kGeluTanh, kGelu}) {
    for (const Gating gating :
         {Gating::kNone, Gating::kFirstHalf, Gating::kSecondHalf}) {
      ProductForm form = {.m = activation == kSilu ? 12 : 3,
                          .k = 256,
                          .n = 42,
                          .adds = true,
                          .activation = activation,
                          .gating = gating};
      Check(form, kWeightForms[static_cast<int>(gating)]);
      form.n = 48;
      form.row_major = activation == kRelu;
      Check(form);
    }
  }
}

TEST_P(PipelinedProductTest, LongRowsAreSplitAcrossBlocks) {
  for (const Gating gating : {Gating::kNone, Gating::kFirstHalf, Gating::kSecondHalf}) {
    Check({.m = 8, .k = 10304, .n = 18, .adds = true, .activation = Activation::kSilu, .gating = gating},
          kWeightForms[static_cast<int>(gating)]);
    EXPECT_EQ(graph_.kernel_nodes, 2);
  }
}

TEST_P(PipelinedProductTest, OtherOperandsHaveTheirOwnType) {
  for (const WeightForm weights : kWeightForms) {
    Check({.m = 3, .k = 128, .n = 30, .adds = true, .other_type = kF32},
          weights);
    Check({.m = 5,
           .k = 576,
           .n = 30,
           .normed = Normed::kLayer,
           .other_type = kF32},
          weights);
  }
}

INSTANTIATE_TEST_SUITE_P(Decoding, PipelinedProductTest,
                         testing::Values(kF16, kBF16),
                         [](const auto& run) { return NameOf(run.param); });

INSTANTIATE_TEST_SUITE_P(Decoding, RowProductTest,
                         testing::ValuesIn(kFloatTypes),
                         [](const auto& run) { return NameOf(run.param); });

}  // namespace
}  // namespace graphlease::test
