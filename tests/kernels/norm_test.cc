#include "src/kernels/norm/norm.h"

#include <algorithm>
#include <cmath>

#include "tests/kernels/kernel_test.h"
#include "tests/kernels/small_card.h"

namespace graphlease::test {
namespace {

using NormTest = KernelTest;

constexpr float kEpsilon = 1e-3F;

struct Form {
  Layout output;
  std::vector<Operand> addends;
  // The first addends are tables that these pick from.
  std::vector<Operand> indices;
  // The type of the scale and the shift.
  std::optional<DataType> affine;
  std::optional<Layout> sum;
  bool subtract_mean = true;
  int32_t* index_error = nullptr;
  // Declares every input so.
  bool constant = false;
  Boxed<Clamp> clamp;
};

// The inputs are the addends, the indices, the scale and the shift.
std::vector<Values> Reference(const Form& form, const std::vector<Values>& in) {
  const int64_t width = form.output.dims.back();
  Values sum(ElementCount(form.output.dims));
  for (size_t addend = 0; addend < form.addends.size(); ++addend) {
    for (int64_t i = 0; i < std::ssize(sum); ++i) {
      int64_t row = i / width;
      if (addend < form.indices.size()) {
        const int64_t entries = form.addends[addend].layout.dims[0];
        row = static_cast<int64_t>(in[form.addends.size() + addend][row]);
        if (row < -entries || row >= entries) continue;
        row = (row + entries) % entries;
      }
      sum[i] += in[addend][row * width + i % width];
    }
  }
  if (form.clamp) {
    const bool overflows =
        std::ranges::any_of(sum, [](Number x) { return std::isinf(x); });
    const auto [low, high] =
        overflows ? form.clamp->after_overflow : form.clamp->usual;
    for (Number& x : sum) x = std::clamp<Number>(x, low, high);
  }
  Values out(sum.size());
  for (size_t start = 0; start < sum.size(); start += width) {
    Number mean = 0;
    Number variance = 0;
    for (int64_t j = 0; j < width && form.subtract_mean; ++j)
      mean += sum[start + j] / width;
    for (int64_t j = 0; j < width; ++j)
      variance += (sum[start + j] - mean) * (sum[start + j] - mean) / width;
    for (int64_t j = 0; j < width; ++j) {
      const Number normal =
          (sum[start + j] - mean) / std::sqrt(variance + kEpsilon);
      out[start + j] = form.affine.has_value()
                           ? normal * in.end()[-2][j] + in.back()[j]
                           : normal;
    }
  }
  return {out, sum};
}

KernelCase CaseOf(const Form& form) {
  KernelCase norm_case = {form.addends, {form.output}};
  for (const Operand& indices : form.indices)
    norm_case.inputs.push_back(indices);
  if (form.affine.has_value()) {
    norm_case.inputs.insert(
        norm_case.inputs.end(), 2,
        {DenseLayout(*form.affine, {form.output.dims.back()})});
  }
  if (form.sum.has_value()) norm_case.outputs.push_back(*form.sum);
  norm_case.launch = [form](Frame& frame, Inputs in, const Outputs& out) {
    if (form.constant) {
      for (View& input : in) input = AsConstant(frame, input);
    }
    frame.index_error = [&form] { return form.index_error; };
    Norm norm = {.subtract_mean = form.subtract_mean,
                 .epsilon = kEpsilon,
                 .out = out[0],
                 .clamp = form.clamp};
    for (size_t i = 0; i < form.addends.size(); ++i) {
      norm.addends.push_back({.values = in[i]});
      if (i < form.indices.size())
        norm.addends[i].indices = in[form.addends.size() + i];
    }
    if (form.affine.has_value()) {
      norm.scale = in.end()[-2];
      norm.shift = in.back();
    }
    if (form.sum.has_value()) norm.sum = out[1];
    return kernels::Launch(frame, norm);
  };
  norm_case.reference = [form](const std::vector<Values>& in) {
    return Reference(form, in);
  };
  return norm_case;
}

TEST_F(NormTest, AddsAResidualAndABiasAtAnyWidth) {
  for (const DataType type : kFloatTypes) {
    for (const int64_t width :
         {0, 1, 12, 77, 384, 772, 4096, 4100, 8196, 8192}) {
      const Dims dims = {width > 100 ? 3 : 35, width};
      const Layout dense = DenseLayout(type, dims);
      ExpectMatchesReference(
          CaseOf({.output = dense,
                  .addends = {{dense}, {dense}, {{kF32, 0, dims, {0, 1}}}},
                  .affine = kF32,
                  .sum = dense}));
    }
  }
  EXPECT_EQ(graph_.nodes, 1);
}

TEST_F(NormTest, TakesConstantParametersAtAnyWidth) {
  for (const DataType type : {kF16, kBF16}) {
    for (const DataType constants : {type, kF32}) {
      for (const int64_t width : {8, 40, 256, 264, 768, 1000, 1032, 8192}) {
        const Dims dims = {2, width > 100 ? 3 : 35, width};
        const Layout dense = DenseLayout(type, dims);
        const Layout padded = {
            type, 8, dims, {dims[1] * (width + 8), width + 8, 1}};
        const Layout bias = {constants, 16, dims, {0, 0, 1}};
        ExpectMatchesReference(
            CaseOf({.output = padded,
                    .addends = {{dense, Normal(3)}, {bias}, {padded}},
                    .affine = constants,
                    .sum = dense,
                    .constant = true}));
        ExpectMatchesReference(CaseOf({.output = dense,
                                       .addends = {{padded, Normal(2)}},
                                       .affine = constants,
                                       .subtract_mean = false,
                                       .constant = true}));
      }
    }
  }
}

TEST_F(NormTest, NarrowsAnFp32Sum) {
  for (const DataType type : {kF16, kBF16}) {
    for (const int64_t width : {8, 264, 768, 1000, 8192}) {
      const Layout narrow = DenseLayout(type, {5, width});
      const Layout wide = DenseLayout(kF32, {5, width});
      for (const Layout& residual : {narrow, wide}) {
        ExpectMatchesReference(CaseOf(
            {.output = narrow,
             .addends = {{residual}, {wide}, {{kF32, 0, wide.dims, {0, 1}}}},
             .affine = kF32,
             .sum = residual,
             .constant = true}));
      }
    }
  }
}

TEST_F(NormTest, TakesManyRowsWithConstantParameters) {
  for (const int64_t width : {24, 200, 768, 2048, 6152}) {
    const Dims dims = {13000 / width + 1, width};
    for (const DataType type : {kF16, kBF16}) {
      const Layout narrow = DenseLayout(type, dims);
      for (const DataType other : {type, kF32}) {
        const Layout terms = DenseLayout(other, dims);
        ExpectMatchesReference(
            OnSmallCard(CaseOf({.output = narrow,
                                .addends = {{terms, Normal(3)},
                                            {terms},
                                            {{other, 0, dims, {0, 1}}}},
                                .affine = other,
                                .sum = terms,
                                .constant = true})));
        ExpectMatchesReference(
            OnSmallCard(CaseOf({.output = narrow,
                                .addends = {{type == kF16 ? terms : narrow}},
                                .affine = other,
                                .subtract_mean = other == kF32,
                                .constant = true})));
      }
    }
  }
}

TEST_F(NormTest, TakesEnoughRowsToFillTheDevice) {
  for (const Dims& dims : {Dims{401, 772}, Dims{7001, 44}}) {
    const Layout dense = DenseLayout(kF16, dims);
    ExpectMatchesReference(
        CaseOf({.output = dense,
                .addends = {{DenseLayout(kF32, {9, dims[1]})},
                            {dense},
                            {{kBF16, 0, dims, {0, 1}}}},
                .indices = {{DenseLayout(kI32, {dims[0]}), Integers(-9, 8)}},
                .affine = kF32,
                .sum = dense}));
  }
}

TEST_F(NormTest, SpreadsLongRowsOverTheCard) {
  for (const DataType type : kFloatTypes) {
    const Layout dense = DenseLayout(type, {2, type == kF16 ? 20008 : 20011});
    const Operand values = {dense, Normal(3)};
    ExpectMatchesReference(CaseOf({.output = dense, .addends = {values}}));
    EXPECT_EQ(graph_.nodes, 3);
    // Here a block reads several stretches.
    const KernelCase rms = CaseOf({.output = dense,
                                   .addends = {values},
                                   .affine = type,
                                   .subtract_mean = false});
    ExpectMatchesReference(OnSmallCard(rms));
  }
  const Layout rows = DenseLayout(kF32, {9, 8201});
  ExpectMatchesReference(OnSmallCard(
      CaseOf({.output = rows, .addends = {{{kF16, 1, rows.dims, {1, 9}}}}})));
  EXPECT_EQ(graph_.nodes, 2);
}

TEST_F(NormTest, ALongRowKeepsItsVarianceAndItsNanToItself) {
  const Layout dense = DenseLayout(kF32, {3, 9000});
  const Draw draw = [](std::mt19937_64&, int64_t i) -> Number {
    if (i == 8999) return NAN;
    return i == 9100 ? INFINITY : 1024 + i % 3;
  };
  KernelCase shifted = CaseOf({.output = dense, .addends = {{dense, draw}}});
  // The mean's own rounding.
  shifted.tolerance = 3e-4;
  ExpectMatchesReference(shifted);
}

TEST_F(NormTest, RmsSubtractsNoMean) {
  const Layout dense = DenseLayout(kF16, {2, 5, 576});
  ExpectMatchesReference(CaseOf({.output = dense,
                                 .addends = {{dense, Normal(2)}},
                                 .affine = kF16,
                                 .subtract_mean = false}));
}

// E[x^2] - E[x]^2 would lose every digit here. Rounding the mean costs 1e-4.
TEST_F(NormTest, ALargeMeanDoesNotSwampTheVariance) {
  const Layout dense = DenseLayout(kF32, {4, 256});
  KernelCase large_mean =
      CaseOf({.output = dense, .addends = {{dense, Normal(2000)}}});
  large_mean.tolerance = 1e-3;
  ExpectMatchesReference(large_mean);
}

TEST_F(NormTest, TakesAnyStrides) {
  const Dims dims = {3, 5, 40};
  ExpectMatchesReference(CaseOf({.output = {kF32, 0, dims, {1, 3, 16}},
                                 .addends = {{{kF16, 1, dims, {200, 1, 5}}},
                                             {{kBF16, 0, dims, {0, 1, 0}}}}}));
}

TEST_F(NormTest, TransposesALargeAddendFirst) {
  const Layout dense = DenseLayout(kF16, {2, 67, 128});
  ExpectMatchesReference(
      CaseOf({.output = dense,
              .addends = {{dense}, {{kF16, 0, dense.dims, {8576, 1, 67}}}},
              .sum = dense}));
  EXPECT_EQ(graph_.nodes, 2);
}

TEST_F(NormTest, SumsRowsOfEmbeddingTables) {
  const ErrorFlag error;
  ExpectMatchesReference(
      CaseOf({.output = DenseLayout(kF16, {2, 9, 384}),
              .addends = {{DenseLayout(kF32, {50, 384})},
                          {{kF16, 8, {2, 384}, {400, 1}}},
                          {DenseLayout(kF32, {9, 384})},
                          {{kF32, 0, {2, 9, 384}, {0, 384, 1}}}},
              .indices = {{DenseLayout(kI64, {2, 9}), Integers(-50, 49)},
                          {DenseLayout(kI32, {2, 9}), Integers(0, 1)},
                          {{kI64, 3, {2, 9}, {0, 1}}, Integers(0, 8)}},
              .affine = kF32,
              .index_error = error.get()}));
  EXPECT_EQ(graph_.nodes, 1);
  EXPECT_EQ(*error.get(), 0);
}

TEST_F(NormTest, SumsSixteenBitEmbeddings) {
  for (const DataType type : {kF16, kBF16}) {
    for (const int64_t width : {24, 776}) {
      const Dims dims = {2, 9, width};
      const KernelCase sum =
          CaseOf({.output = DenseLayout(type, dims),
                  .addends = {{DenseLayout(type, {50, width})},
                              {{type, 8, {2, width}, {width + 8, 1}}},
                              {{type, 16, dims, {0, width, 1}}},
                              {{type, 0, dims, {width, 0, 1}}}},
                  .indices = {{{kI64, 3, {2, 9}, {1, 2}}, Integers(-50, 49)},
                              {DenseLayout(kI32, {2, 9}), Integers(-2, 1)}},
                  .affine = type,
                  .sum = DenseLayout(type, dims)});
      ExpectMatchesReference(sum);
    }
  }
}

TEST_F(NormTest, ClampsAllRowsMoreTightlyIfOneHasAnInfinity) {
  const Clamp clamp = {.usual = {-1.5, 2}, .after_overflow = {-0.5, 1}};
  const Dims dims = {23, 264};
  const Layout dense = DenseLayout(kF16, dims);
  for (const Layout& layout : {dense, Layout{kF16, 1, dims, {265, 1}}}) {
    for (const Number odd : {Number{3}, -Number{INFINITY}}) {
      const Draw draw = [odd](std::mt19937_64&, int64_t i) -> Number {
        return i == 3000 ? odd : (i % 23 - 11) / 4.0;
      };
      const KernelCase clamped = CaseOf({.output = layout,
                                         .addends = {{layout, draw}},
                                         .affine = kF16,
                                         .sum = layout,
                                         .clamp = clamp});
      ExpectMatchesReference(clamped);
      ExpectMatchesReference(OnSmallCard(clamped));
    }
  }
}

TEST_F(NormTest, AnIndexOutOfRangeAddsNothingAndIsFlagged) {
  for (const auto& [type, width] :
       {std::pair{kF32, 64}, {kF32, 63}, {kF16, 64}}) {
    const ErrorFlag error;
    const Layout dense = DenseLayout(type, {4, width});
    ExpectMatchesReference(
        CaseOf({.output = dense,
                .addends = {{DenseLayout(type, {5, width})}, {dense}},
                .indices = {{DenseLayout(kI64, {4}), Cycle({4, 5, -6, 1e15})}},
                .index_error = error.get()}));
    EXPECT_EQ(*error.get(), 1);
  }
}

}  // namespace
}  // namespace graphlease::test
