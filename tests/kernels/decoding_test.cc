// Flash decoding: attention of one token over a cache.

#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <vector>

#include "src/base/status_macros.h"
#include "src/kernels/attention/decode.h"
#include "src/kernels/elementwise/elementwise.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/reference.h"

namespace graphlease::test {
namespace {

using ::testing::HasSubstr;

struct CacheForm {
  int64_t batch = 1;
  int64_t heads = 3;
  int64_t kv_heads = 1;
  int64_t keys = 0;
  int64_t size = 64;
  int64_t pairs = size / 2;
  Pairing pairing = Pairing::kHalves;
  // For each batch in turn. With none, the caches grow.
  Values positions;
  bool in_place = false;
  int64_t mask_heads = 1;
  Draw mask = Normal();
  bool zero_masked_rows = false;
  bool has_norms = false;
  // Of the angles, the norms' scales, the mask and the output.
  std::optional<DataType> other_type;
};

enum CacheInput : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKeys,
  kPastValues,
  kCos,
  kSin,
  kMask,
  kPosition,
  kQueryScale,
  kKeyScale
};

constexpr float kEpsilon = 1e-2F;

void Normalize(const Values& scale, DataType type, Values& heads) {
  const int64_t size = std::ssize(scale);
  for (auto head = heads.begin(); head != heads.end(); head += size) {
    const Number squares =
        std::inner_product(head, head + size, head, Number{0});
    for (int64_t i = 0; i < size; ++i) {
      head[i] = Rounded(
          head[i] / std::sqrt(squares / size + kEpsilon) * scale[i], type);
    }
  }
}

Values Rotated(const CacheForm& form, DataType type,
               const std::vector<Values>& in, CacheInput input) {
  Values heads = in[input];
  const int64_t count = std::ssize(heads) / form.size;
  const bool halves = form.pairing == Pairing::kHalves;
  for (int64_t head = 0; head < count; ++head) {
    for (int64_t i = 0; i < form.pairs; ++i) {
      const int64_t x = head * form.size + (halves ? i : 2 * i);
      const int64_t y = x + (halves ? form.pairs : 1);
      const int64_t a = head / (count / form.batch) * 2 * form.pairs + i;
      const int64_t b = a + form.pairs;
      heads[x] = Rounded(
          in[input][x] * in[kCos][a] - in[input][y] * in[kSin][a], type);
      heads[y] = Rounded(
          in[input][y] * in[kCos][b] + in[input][x] * in[kSin][b], type);
    }
  }
  return heads;
}

Values Updated(const CacheForm& form, const Values& past, const Values& entries,
               const Values& positions) {
  Values present;
  const int64_t length = std::ssize(past) / (form.batch * form.kv_heads);
  for (int64_t head = 0; head < form.batch * form.kv_heads; ++head) {
    present.insert(present.end(), past.begin() + head * length,
                   past.begin() + (head + 1) * length);
    present.resize((head + 1) * form.keys * form.size);
    auto key = static_cast<int64_t>(positions[head / form.kv_heads]);
    if (key < 0) key += form.keys;
    if (key < 0 || key >= form.keys) continue;
    std::copy_n(&entries[head * form.size], form.size,
                &present[(head * form.keys + key) * form.size]);
  }
  return present;
}

std::vector<Values> Reference(const CacheForm& form, DataType type,
                              std::vector<Values> in) {
  if (form.has_norms) {
    Normalize(in[kQueryScale], type, in[kQuery]);
    Normalize(in[kKeyScale], type, in[kKey]);
  }
  const Values queries = Rotated(form, type, in, kQuery);
  const Values keys = Updated(form, in[kPastKeys],
                              Rotated(form, type, in, kKey), in[kPosition]);
  const Values values =
      Updated(form, in[kPastValues], in[kValue], in[kPosition]);
  const int64_t length = form.keys * form.size;
  Values out;
  for (int64_t head = 0; head < form.batch * form.heads; ++head) {
    const int64_t first = head / (form.heads / form.kv_heads) * length;
    const auto part = [](const Values& all, int64_t start, int64_t count) {
      return Values(all.begin() + start, all.begin() + start + count);
    };
    const Values scores = Multiply(
        {1, form.keys, 1, form.size}, part(keys, first, length),
        part(queries, head * form.size, form.size), 1 / std::sqrt(form.size),
        {}, part(in[kMask], head * form.keys, form.keys));
    const bool is_zero = form.zero_masked_rows &&
                         std::ranges::count(scores, -INFINITY) == form.keys;
    for (const Number x :
         Multiply({1, 1, form.size, form.keys},
                  is_zero ? Values(form.keys) : Softmax(scores),
                  part(values, first, length)))
      out.push_back(x);
  }
  return {out, keys, values};
}

class CachedAttentionTest : public KernelTest,
                            public testing::WithParamInterface<DataType> {
 protected:
  KernelCase CaseOf(const CacheForm& form) const {
    const DataType type = GetParam();
    const DataType other = form.other_type.value_or(type);
    const bool grows = form.positions.empty();
    const auto heads = [&](DataType of, int64_t count) {
      return Layout{of,
                    3,
                    {form.batch, count, form.size},
                    {count * form.size + 5, form.size, 1}};
    };
    const auto cache = [&](int64_t keys) {
      return DenseLayout(type, {form.batch, form.kv_heads, keys, form.size});
    };
    const Operand past = {cache(form.keys - (grows ? 1 : 0))};
    // With so few bits, the rotation rounds once in any precision.
    const Operand angles = {DenseLayout(other, {form.batch, 2, form.pairs}),
                            [](std::mt19937_64& random, int64_t) {
                              return static_cast<Number>(random() % 17) / 8 - 1;
                            }};
    const Operand scale = {DenseLayout(other, {form.size}), Normal(1, 0.2)};
    const Layout mask = {
        other,
        0,
        {form.batch, form.heads, form.keys},
        {form.mask_heads * form.keys, form.mask_heads > 1 ? form.keys : 0, 1}};
    KernelCase attend = {
        {{heads(type, form.heads)},
         {heads(type, form.kv_heads)},
         {heads(type, form.kv_heads)},
         past,
         past,
         angles,
         angles,
         {mask, form.mask},
         {DenseLayout(form.batch == 2 ? kI32 : kI64, {form.batch}),
          Cycle(grows ? Values{-1} : form.positions)},
 scale, scale},
        {heads(other, form.heads), cache(form.keys), cache(form.keys)}};
    attend.launch = [form, flag = flag_.get()](Frame& frame, const Inputs& in,
                                               const Outputs& out) {
      CachedAttention attention = {
          .q = in[kQuery],
          .keys = CacheUpdate{in[kKey], in[kPastKeys], out[1]},
          .values = CacheUpdate{in[kValue], in[kPastValues], out[2]},

          .mask = in[kMask],
          .scale = 1 / std::sqrt(static_cast<float>(form.size)),
          .zero_rows =
              form.zero_masked_rows ? ZeroRows::kMasked : ZeroRows::kNone,
          .out = out[0]};
      frame.index_error = [flag] { return flag; };
      if (form.has_norms)
        attention.norms = HeadNorms{in[kQueryScale], in[kKeyScale], kEpsilon};
      if (form.pairs > 0)
        attention.rotation = Rotation{in[kCos], in[kSin], form.pairing};
      if (!form.positions.empty()) attention.position = in[kPosition];
      for (auto* each : {&*attention.keys, &*attention.values}) {
        if (!form.in_place) break;
        GL_RETURN_IF_ERROR(kernels::Copy(frame, each->past, each->present));
        frame.MarkInPlace(each->present.buffer);
      }
      return kernels::Launch(frame, attention);
    };
    attend.reference = [=](const std::vector<Values>& in) {
      return Reference(form, type, in);
    };
    return attend;
  }

  void Check(const CacheForm& form) { ExpectMatchesReference(CaseOf(form)); }

  ErrorFlag flag_;
};

TEST_P(CachedAttentionTest, AGrowingCacheOfAnyLength) {
  for (const int64_t keys : {1, 2, 33, 256, 257, 1000, 2100})
    Check({.keys = keys});
  EXPECT_EQ(graph_.kernel_nodes,
            CardUnderTest().max_cluster_blocks > 1 ? 1 : 2);
}

TEST_P(CachedAttentionTest, ALongCacheIsSplitAcrossBlocks) {
  const auto check = [this](const auto& form) {
    Check(form);
    // The test itself copies the two caches that are updated in place.
    EXPECT_EQ(graph_.kernel_nodes, form.in_place ? 4 : 2);
  };
  check(CacheForm{.heads = 9, .kv_heads = 1, .keys = 8200, .size = 8});
  check(CacheForm{.heads = 2, .kv_heads = 1, .keys = 8200, .size = 128});
  for (const bool in_place : {false, true}) {
    check(CacheForm{.batch = 2,
                    .heads = 4,
                    .kv_heads = 2,
                    .keys = 20000,
                    .size = 16,
                    .positions = {19999, 300},
                    .in_place = in_place});
  }
  // Whole blocks see only hidden keys, and then all do.
  check(CacheForm{
      .keys = 9000, .size = 16, .mask = [](std::mt19937_64&, int64_t position) {
        return position % 9000 < 8990 ? -INFINITY : 0;
      }});
  for (const bool zeros : {false, true})
    check(CacheForm{.keys = 9000,
                    .size = 16,
                    .mask = Cycle({-INFINITY}),
                    .zero_masked_rows = zeros});
}

TEST_P(CachedAttentionTest, AFixedCacheAtAnyPosition) {
  for (const bool in_place : {false, true}) {
    Check({.batch = 4,
           .heads = 6,
           .kv_heads = 2,
           .keys = 70,
           .size = 32,
           .positions = {0, 69, 37, -5},
           .in_place = in_place});
    Check({.batch = 2,
           .keys = 2300,
           .size = 16,
           .positions = {2299, 300},
           .in_place = in_place});
  }
  EXPECT_EQ(*flag_.get(), 0);
}

TEST_P(CachedAttentionTest, AnyHeadSizeAndGroup) {
  for (const int64_t size : {8, 40, 80, 128})
    Check({.heads = 2, .kv_heads = 2, .keys = 150, .size = size});
  for (const int64_t group : {7, 8, 19}) {
    Check({.heads = 2 * group,
           .kv_heads = 2,
           .keys = 45,
           .size = 96,
           .positions = {20},
           .in_place = true,
           .mask_heads = 2 * group});
  }
  Check({.heads = 8, .keys = 2100, .size = 8, .mask_heads = 8});
}

TEST_P(CachedAttentionTest, RotatesAllSomeOrNone) {
  for (const Pairing pairing : {Pairing::kHalves, Pairing::kNeighbours}) {
    for (const int64_t pairs : {0, 5, 32})
      Check({.batch = 2, .keys = 9, .pairs = pairs, .pairing = pairing});
  }
}

TEST_P(CachedAttentionTest, NormalizesEachHeadBeforeItRotates) {
  for (const int64_t size : {8, 40, 64, 128}) {
    Check({.batch = 2,
           .heads = size == 40 ? 16 : 4,
           .kv_heads = 2,
           .keys = 37,
           .size = size,
           .has_norms = true});
  }
  for (const int64_t pairs : {0, 5}) {
    Check({.keys = 2100,
           .size = 24,
           .pairs = pairs,
           .pairing = Pairing::kNeighbours,
           .positions = {2070},
           .in_place = true,
           .has_norms = true,
           .other_type = kBF16});
  }
}

TEST_P(CachedAttentionTest, SeveralPassesOverWideHeads) {
  for (const bool in_place : {false, true}) {
    Check({.heads = 4,
           .keys = 2101,
           .size = 104,
           .positions = {1500},
           .in_place = in_place,
           .mask_heads = 4});
  }
}

TEST_P(CachedAttentionTest, OneQueryOfAnAttentionOnlyReadsItsKeys) {
  for (const int64_t keys : {256, 1501, 9001}) {
    const CacheForm form = {.batch = keys < 2000 ? 2 : 1,
                            .heads = 2,
                            .keys = keys,
                            .size = 24,
                            .pairs = 0,
                            .positions = {static_cast<Number>(keys)}};
    KernelCase attend = CaseOf(form);
    attend.outputs.resize(1);
    attend.launch = [](Frame& frame, const Inputs& in, const Outputs& out) {
      const auto one_query = [](View view) {
        view.dims.insert(view.dims.begin() + 2, 1);
        view.strides.insert(view.strides.begin() + 2, 0);
        return view;
      };
      const Attention attention = {.q = one_query(in[kQuery]),
                                   .k = in[kPastKeys],
                                   .v = in[kPastValues],
                                   .scale = 1 / std::sqrt(24.0F),
                                   .mask = one_query(in[kMask]),
                                   .out = one_query(out[0])};
      return kernels::OfferOneQuery(frame, attention).launch(frame);
    };
    // The position is outside the caches, so the reference writes no entry.
    attend.reference = [&](const std::vector<Values>& in) {
      return std::vector<Values>{Reference(form, GetParam(), in)[0]};
    };
    ExpectMatchesReference(attend);
  }
}

TEST_P(CachedAttentionTest, AnglesMaskAndOutputHaveTheirOwnType) {
  Check({.keys = 40, .other_type = kBF16});
  KernelCase wide = CaseOf({.keys = 40, .other_type = kF32});
  // The weights are rounded to the caches' type.
  wide.tolerance = GetParam() == kBF16 ? 1.6e-2 : 2e-3;
  ExpectMatchesReference(wide);
}

TEST_P(CachedAttentionTest, HiddenKeysHaveNoWeight) {
  Check({.keys = 600, .mask = [](std::mt19937_64&, int64_t position) {
           return position % 600 < 590 ? -INFINITY : 0;
         }});
  for (const bool zeros : {false, true})
    Check({.keys = 300, .mask = Cycle({-INFINITY}), .zero_masked_rows = zeros});
}

TEST_P(CachedAttentionTest, WhatTheEntryReplacesIsNotSeen) {
  KernelCase attend = CaseOf({.keys = 20, .positions = {13}});
  attend.inputs[kPastKeys].draw = attend.inputs[kPastValues].draw =
      [](std::mt19937_64& random, int64_t position) {
        return position / 64 == 13 ? NAN : Normal()(random, position);
      };
  ExpectMatchesReference(attend);
}

TEST_P(CachedAttentionTest, APositionOutOfRangeIsFlaggedAndWritesNothing) {
  for (const Number position : {20.0, -21.0, std::ldexp(1.0, 32) + 3}) {
    *flag_.get() = 0;
    Check({.keys = 20, .positions = {position}});
    EXPECT_EQ(*flag_.get(), 1);
  }
}

TEST_P(CachedAttentionTest, RefusesWhatItCannotDo) {
  const auto refusal = [&](const CacheForm& form) {
    return std::string(StatusOfLaunch(CaseOf(form)).message());
  };
  EXPECT_THAT(refusal({.keys = 2, .size = 12}), HasSubstr("multiple of 8"));
  EXPECT_THAT(refusal({.kv_heads = 2, .keys = 2}), HasSubstr("must divide"));
  EXPECT_THAT(refusal({.keys = 2, .pairs = 33}), HasSubstr("`cos`"));
}

INSTANTIATE_TEST_SUITE_P(Decoding, CachedAttentionTest,
                         testing::ValuesIn(kFloatTypes),
                         [](const auto& run) { return NameOf(run.param); });

}  // namespace
}  // namespace graphlease::test
