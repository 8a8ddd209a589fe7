#include "src/kernels/attention/attention.h"

#include <cmath>
#include <cstdlib>
#include <limits>

#include "tests/kernels/kernel_test.h"
#include "tests/kernels/reference.h"
#include "tests/kernels/small_card.h"

namespace graphlease::test {
namespace {

struct Form {
  int64_t batch = 1;
  int64_t heads = 2;
  int64_t kv_heads = heads;
  int64_t queries = 0;
  int64_t keys = queries;
  int64_t head_size = 32;
  int64_t value_size = head_size;
  bool causal = false;
  bool zero_masked_rows = false;
  std::optional<Operand> mask;
};

float ScaleOf(const Form& form) {
  return 1 / std::sqrt(static_cast<float>(form.head_size));
}

// The inputs are the query, the key, the value and the mask.
Values Reference(const Form& form, const std::vector<Values>& in) {
  Values out;
  for (int64_t row = 0; row < form.batch * form.heads * form.queries; ++row) {
    const int64_t first_key =
        row / form.queries / (form.heads / form.kv_heads) * form.keys;
    const Number* query = &in[0][row * form.head_size];
    Values scores(form.keys);
    bool masked = true;
    for (int64_t j = 0; j < form.keys; ++j) {
      const Number* key = &in[1][(first_key + j) * form.head_size];
      Number score = 0;
      for (int64_t d = 0; d < form.head_size; ++d) score += query[d] * key[d];
      score = score * ScaleOf(form) +
              (form.mask.has_value() ? in[3][row * form.keys + j] : 0);
      scores[j] =
          form.causal && j > row % form.queries + form.keys - form.queries
              ? -INFINITY
              : score;
      masked = masked && scores[j] == -INFINITY;
    }
    const Values weights =
        masked && form.zero_masked_rows ? Values(form.keys) : Softmax(scores);
    const auto values = in[2].begin() + first_key * form.value_size;
    for (const Number value :
         Multiply({1, 1, form.value_size, form.keys}, weights,
                  {values, values + form.keys * form.value_size})) {
      out.push_back(value);
    }
  }
  return out;
}

// Heads side by side within each token, as a projection leaves them.
Layout TokenMajor(DataType type, const Dims& dims) {
  const int64_t pitch = dims[1] * dims[3] + 8;
  return {type, 8, dims, {dims[2] * pitch, dims[3], pitch, 1}};
}

struct Arithmetic {
  const char* name;
  DataType type;
  bool allow_tf32;
};

class AttentionTest : public KernelTest,
                      public testing::WithParamInterface<Arithmetic> {
 protected:
  static KernelCase CaseOf(const Form& form) {
    const DataType type = GetParam().type;
    KernelCase attend = {
        {{TokenMajor(type,
                     {form.batch, form.heads, form.queries, form.head_size})},
         {TokenMajor(type,
                     {form.batch, form.kv_heads, form.keys, form.head_size})},
         {DenseLayout(
             type, {form.batch, form.kv_heads, form.keys, form.value_size})}},
        {TokenMajor(type,
                    {form.batch, form.heads, form.queries, form.value_size})}};
    if (form.mask.has_value()) attend.inputs.push_back(*form.mask);
    attend.launch = [form](Frame& frame, const Inputs& in, const Outputs& out) {
      Attention attention = {.q = in[0],
                             .k = in[1],
                             .v = in[2],
                             .scale = ScaleOf(form),
                             .causal = form.causal,
                             .zero_rows = form.zero_masked_rows
                                              ? ZeroRows::kMasked
                                              : ZeroRows::kNone,
                             .out = out[0]};
      frame.options().allow_tf32 = GetParam().allow_tf32;
      if (form.mask.has_value()) attention.mask = in[3];
      return kernels::Launch(frame, attention);
    };
    attend.reference = [form](const std::vector<Values>& in) {
      return std::vector<Values>{Reference(form, in)};
    };
    if (GetParam().allow_tf32) attend.tolerance = kTf32Tolerance;
    return attend;
  }

  void Check(const Form& form) { ExpectMatchesReference(CaseOf(form)); }
};

TEST_P(AttentionTest, TakesAnyHeadSize) {
  for (const int64_t size : {8, 32, 40, 64, 96, 128, 7, 136, 256, 264})
    Check({.queries = 19, .keys = 135, .head_size = size});
  Check({.queries = 19, .keys = 45, .head_size = 64, .value_size = 24});
  Check({.queries = 19, .keys = 45, .head_size = 16, .value_size = 72});
  EXPECT_EQ(graph_.nodes, 1);
}

TEST_P(AttentionTest, TakesAnyLengths) {
  for (const int64_t keys : {0, 1, 31, 33, 64, 65, 128, 300})
    Check({.batch = 2, .heads = 1, .queries = 17, .keys = keys});
  Check({.queries = 0, .keys = 5});
  Check({.heads = 1, .queries = 1, .keys = 4099, .head_size = 64});
}

// With this many heads, each warp takes all the keys, or half of them.
TEST_P(AttentionTest, TakesEnoughWorkToFillTheDevice) {
  for (const int64_t heads : {40, 80}) {
    Check({.batch = 2,
           .heads = heads,
           .kv_heads = 2,
           .queries = 35,
           .keys = 131,
           .head_size = 8,
           .causal = heads == 80});
  }
}

TEST_P(AttentionTest, SharesKeysAndValuesAmongHeads) {
  Check({.batch = 2,
         .heads = 9,
         .kv_heads = 3,
         .queries = 1,
         .keys = 70,
         .head_size = 64});
}

TEST_P(AttentionTest, HidesLaterKeys) {
  Check({.heads = 1, .queries = 150, .causal = true});
  Check({.queries = 21, .keys = 140, .causal = true});
  Check({.queries = 50, .keys = 9, .causal = true});
}

TEST_P(AttentionTest, AddsAMaskOfAnyTypeAndStrides) {
  const Dims dims = {2, 2, 20, 150};
  for (const Layout& mask :
       {Layout{kF32, 0, dims, {150, 0, 0, 1}}, DenseLayout(kF16, dims),
        Layout{kBF16, 1, dims, {0, 0, 1, 20}}}) {
    Check({.batch = 2, .queries = 20, .keys = 150, .mask = Operand{mask}});
  }
}

// Masks whose rows are whole chunks or not, and one that all queries share.
TEST_P(AttentionTest, AddsAMaskAcrossSeveralTilesOfQueriesAndKeys) {
  for (const DataType type : {GetParam().type, kF32}) {
    for (const Dims& strides :
         {Dims{0, 0, 272, 1}, Dims{0, 0, 267, 1}, Dims{0, 272, 0, 1},
          Dims{0, 267, 0, 1}, Dims{0, 0, 1, 0}}) {
      Check({.queries = 101,
             .keys = 267,
             .head_size = 64,
             .mask = Operand{Layout{type, 0, {1, 2, 101, 267}, strides}}});
    }
  }
}

// It sends 16-bit attention to the kernel for devices without warpgroups.
TEST_P(AttentionTest, AddsAMaskOfTheOther16BitTypeAtAnyHeadSize) {
  const DataType type = GetParam().type == kF16 ? kBF16 : kF16;
  for (const int64_t head_size : {24, 64, 128}) {
    for (const bool causal : {false, true}) {
      Check(
          {.queries = 19,
           .keys = 139,
           .head_size = head_size,
           .causal = causal,
           .mask = Operand{Layout{type, 0, {1, 2, 19, 139}, {0, 0, 139, 1}}}});
    }
  }
}

TEST_P(AttentionTest, TreatsMaskedRowsAsSoftmaxDoes) {
  constexpr int64_t kKeys = 170;
  // In turn, a row is masked nowhere, everywhere, early or late.
  const auto mask_of = [](Number low) {
    return Operand{DenseLayout(kF32, {1, 1, 8, kKeys}),
                   [low](std::mt19937_64&, int64_t position) {
                     const int64_t key = position % kKeys;
                     const bool masked[] = {false, true, key < 165, key >= 3};
                     return masked[position / kKeys % 4] ? low : 0;
                   }};
  };
  for (const Number low :
       Values{-INFINITY, std::numeric_limits<float>::lowest()}) {
    for (const bool zero : {false, true}) {
      Check({.heads = 1,
             .queries = 8,
             .keys = kKeys,
             .zero_masked_rows = zero,
             .mask = mask_of(low)});
    }
  }
}

class SixteenBitAttentionTest : public AttentionTest {};
INSTANTIATE_TEST_SUITE_P(In, SixteenBitAttentionTest,
                         testing::Values(Arithmetic{"Fp16", kF16, false},
                                         Arithmetic{"Bf16", kBF16, false}),
                         [](const auto& instance) {
                           return instance.param.name;
                         });

// On one multiprocessor, these reach the pipelined kernel of compute capability
// 9.0, whose one block then takes all jobs.
TEST_P(SixteenBitAttentionTest, TakesManyQueriesAtAnyHeadSize) {
  for (const int64_t size : {24, 64, 72, 128, 136, 256}) {
    ExpectMatchesReference(OnSmallCard(CaseOf({.heads = size <= 72 ? 2 : 1,
                                               .kv_heads = 1,
                                               .queries = size <= 72 ? 131 : 67,
                                               .keys = size <= 128 ? 133 : 70,
                                               .head_size = size,
                                               .value_size = size - 8,
                                               .causal = size % 64 == 0})));
  }
}

TEST_P(SixteenBitAttentionTest, SkipsTheTilesThatAMaskHides) {
  constexpr int64_t kQueries = 170;
  for (const int64_t keys : {390, 391}) {
    for (const DataType type : {GetParam().type, kF32}) {
      // A window, but for one query that is masked throughout.
      const Operand mask = {
          Layout{type, 0, {1, 1, kQueries, keys}, {0, 0, keys, 1}},
          [keys](std::mt19937_64&, int64_t position) -> Number {
            const int64_t query = position / keys;
            return query != 70 && std::abs(position % keys - 2 * query) < 30
                       ? 0
                       : -INFINITY;
          }};
      ExpectMatchesReference(OnSmallCard(CaseOf({.heads = 1,
                                                 .queries = kQueries,
                                                 .keys = keys,
                                                 .head_size = 16,
                                                 .zero_masked_rows = true,
                                                 .mask = mask})));
    }
  }
}

TEST_P(SixteenBitAttentionTest, TakesOneTileOfKeysUnderARowOfAnyMask) {
  for (const DataType type : kFloatTypes) {
    for (const int64_t keys : {5, 77, 128}) {
      Check(
          {.batch = 2,
           .kv_heads = 1,
           .queries = 70,
           .keys = keys,
           .head_size = keys == 77 ? 24 : 64,
           .causal = keys == 77,
           .mask = Operand{Layout{type, 1, {2, 2, 70, keys}, {300, 1, 0, 2}}}});
    }
  }
}

TEST_P(SixteenBitAttentionTest, TakesManyShortSequences) {
  for (const int64_t size : {16, 56}) {
    const Dims dims = {5, 2, 70, 49};
    for (const Dims& strides : {Dims{0, 3430, 49, 1}, Dims{49, 0, 0, 1}}) {
      ExpectMatchesReference(OnSmallCard(CaseOf(
          {.batch = 5,
           .queries = 70,
           .keys = 49,
           .head_size = size,
           .causal = size == 16,
           .mask = Operand{Layout{GetParam().type, 0, dims, strides}}})));
    }
  }
}

TEST_P(AttentionTest, RefusesHeadsThatDoNotDivide) {
  EXPECT_THAT(StatusOfLaunch(CaseOf({.heads = 3, .kv_heads = 2, .queries = 4})),
              StatusIs(absl::StatusCode::kInvalidArgument,
                       testing::HasSubstr("do not divide 3")));
}

INSTANTIATE_TEST_SUITE_P(In, AttentionTest,
                         testing::Values(Arithmetic{"Fp16", kF16, false},
                                         Arithmetic{"Bf16", kBF16, false},
                                         Arithmetic{"Tf32", kF32, true},
                                         Arithmetic{"Fp32", kF32, false}),
                         [](const auto& instance) {
                           return instance.param.name;
                         });

}  // namespace
}  // namespace graphlease::test
