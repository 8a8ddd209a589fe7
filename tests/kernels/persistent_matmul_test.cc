// The persistent kernel, and the epilogues that other cards give a second pass.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/image/im2col.h"
#include "src/kernels/launch/tensor_maps.h"
#include "src/kernels/matmul/matmul.h"
#include "src/kernels/matmul/paths.h"
#include "src/kernels/matmul/sm90_persistent_tiling.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/reference.h"
#include "tests/kernels/small_card.h"
#include "tests/model/activation_reference.h"

namespace graphlease::test {
namespace {

using enum Activation;
using kernels::WarpgroupTiling;

struct Epilogue {
  Activation activation = kNone;
  bool has_bias = true;
  bool has_scale = false;
  bool has_residual = false;
  bool adds_residual_last = false;
  Gating gating = Gating::kNone;
  bool is_wide = false;
};

constexpr Epilogue kEpilogues[] = {
    {.has_bias = false},
    {.activation = kGelu},
    {.activation = kRelu, .has_residual = true},
    {.has_scale = true, .has_residual = true},
    {.activation = kHardSwish, .has_scale = true},
    {.activation = kSilu, .has_residual = true, .adds_residual_last = true},
    {.activation = kSilu, .has_bias = false, .gating = Gating::kFirstHalf},
    {.activation = kGeluTanh, .gating = Gating::kSecondHalf},
    {.is_wide = true},
    {.has_scale = true, .has_residual = true, .is_wide = true}};

struct Form {
  DataType type = kF16;
  int64_t m = 0;
  // Of the output.
  int64_t width = 0;
  int64_t k = 0;
  bool b_transposed = false;
  Epilogue epilogue;

  int64_t n() const {
    return epilogue.gating == Gating::kNone ? width : 2 * width;
  }
  float alpha() const { return 1 / std::sqrt(static_cast<float>(k)); }
};

enum Input { kA, kB, kBias, kScale, kResidual };

MatMul MatMulOf(const Form& form, const Inputs& in, const View& out) {
  const Epilogue& epilogue = form.epilogue;
  MatMul matmul = {.a = in[kA],
                   .b = in[kB],
                   .alpha = form.alpha(),
                   .activation = epilogue.activation,
                   .out = out,
                   .adds_residual_last = epilogue.adds_residual_last,
                   .gating = epilogue.gating};
  if (epilogue.has_bias) matmul.bias = in[kBias];
  if (epilogue.has_scale) matmul.scale = in[kScale];
  if (epilogue.has_residual) matmul.residual = in[kResidual];
  return matmul;
}

Values Expected(const Form& form, const std::vector<Values>& in) {
  const Epilogue& epilogue = form.epilogue;
  const Values sums =
      Multiply({1, form.m, form.n(), form.k}, in[kA], in[kB], form.alpha(),
               epilogue.has_bias ? in[kBias] : Values(), {});
  const int64_t gate = epilogue.gating == Gating::kSecondHalf ? form.width : 0;
  Values out(form.m * form.width);
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const int64_t at = i / form.width * form.n() + i % form.width;
    Number x = sums[at + gate];
    if (epilogue.has_scale) x *= in[kScale][i % form.width];
    const Number residual = epilogue.has_residual ? in[kResidual][i] : 0;
    out[i] = epilogue.adds_residual_last
                 ? model::Activate(epilogue.activation, x) + residual
                 : model::Activate(epilogue.activation, x + residual);
    if (epilogue.gating != Gating::kNone)
      out[i] *= sums[at + form.width - gate];
  }
  return out;
}

// Its output has `copies` of the result. All rows have gaps between them.
KernelCase CaseOf(const Form& form, int64_t copies) {
  const DataType result = form.epilogue.is_wide ? kF32 : form.type;
  const auto rows = [](DataType type, int64_t count, int64_t length) {
    return Layout{type, 0, {count, length}, {(length + 15) / 8 * 8, 1}};
  };
  Layout b = rows(form.type, form.k, form.n());
  if (form.b_transposed) b.strides = {1, (form.k + 15) / 8 * 8};
  return {.inputs = {{rows(form.type, form.m, form.k)},
                     {b},
                     {DenseLayout(result, {form.n()})},
                     {DenseLayout(result, {form.n()})},
                     {rows(result, form.m, form.width)}},
          .outputs = {rows(result, copies * form.m, form.width)},
          .reference =
              [=](const std::vector<Values>& in) {
                const Values once = Expected(form, in);
                Values out;
                for (int64_t i = 0; i < copies; ++i)
                  out.insert(out.end(), once.begin(), once.end());
                return std::vector<Values>{out};
              },
          .bound = false};
}

void ExpectTheKernelIsNotOffered() {
  EXPECT_THAT(
      kernels::CandidateWarpgroupTilings(
          {.type = kF16, .m = 16384, .n = 3072, .k = 768}, CardUnderTest()),
      testing::IsEmpty());
}

class PersistentMatMulTest : public KernelTest,
                             public testing::WithParamInterface<int> {
 protected:
  void ExpectEveryTilingMatches(const Form& form, int multiprocessors) {
    const std::vector<WarpgroupTiling> tilings = kernels::PersistentTilings(
        {.type = form.type,
         .m = form.m,
         .n = form.n(),
         .k = form.k,
         .activation = epilogue_.activation,
         .has_fp32_result = epilogue_.is_wide,
         .is_gated = epilogue_.gating != Gating::kNone},
        CardUnderTest());
    ASSERT_FALSE(tilings.empty());
    KernelCase all = CaseOf(form, std::ssize(tilings));
    all.launch = [=](Frame& frame, const Inputs& in,
                     const Outputs& out) -> absl::Status {
      MatMul matmul = MatMulOf(form, in, out[0]);
      matmul.out.dims[0] = form.m;
      View other_b = AsConstant(frame, matmul.b);
      for (const WarpgroupTiling& tiling : tilings) {
        const auto product = *ProductOf(frame, matmul);
        // The harness ends with buffers that are not aligned.
        GL_RETURN_IF_ERROR(
            SuitsWarpgroups(frame, matmul, product)
                ? LaunchOnWarpgroups(frame, matmul, product, tiling)
                : Launch(frame, matmul));
        matmul.out.offset += form.m * matmul.out.strides[0];
        std::swap(matmul.b, other_b);
      }
      return absl::OkStatus();
    };
    ExpectMatchesReference(OnSmallCard(all, multiprocessors));
    EXPECT_EQ(graph_.nodes, tilings.size());
  }

  const Epilogue& epilogue_ = kEpilogues[GetParam()];
};
INSTANTIATE_TEST_SUITE_P(Epilogues, PersistentMatMulTest,
                         testing::Range<int>(0, std::size(kEpilogues)));

TEST_P(PersistentMatMulTest, EveryTilingGivesTheProduct) {
  if (!HasWarpgroups(CardUnderTest())) return ExpectTheKernelIsNotOffered();
  const bool odd = GetParam() % 2 != 0;
  // Each extent ends inside a tile. In the first, a block has many tiles and
  // its ring wraps within some. In the second, one tile goes round the ring.
  ExpectEveryTilingMatches({kF16, 261, 200, 130, odd, epilogue_}, 2);
  ExpectEveryTilingMatches({kBF16, 67, 40, 1000, !odd, epilogue_}, 4);
  // With a single stage, b stays in the ring if the clusters divide evenly
  // among the columns of tiles. Otherwise they cross a band of rows.
  if (GetParam() % 5 == 2) {
    ExpectEveryTilingMatches({odd ? kBF16 : kF16, 1100, 72, 5, !odd, epilogue_},
                             6);
  }
  ExpectEveryTilingMatches({kF16, 9, 520, 64, !odd, epilogue_}, 3);
}

TEST_P(PersistentMatMulTest, TheRuleTakesEveryEpilogueInAnyTypeAndSize) {
  for (const DataType type : kFloatTypes) {
    for (const int64_t width : {72, 35}) {
      const Form form = {type, 37, width, 48, true, epilogue_};
      for (const bool bound : {false, true}) {
        KernelCase product = CaseOf(form, 1);
        product.launch = [=](Frame& frame, const Inputs& in,
                             const Outputs& out) {
          frame.options().allow_tf32 = false;
          return Launch(frame, MatMulOf(form, in, out[0]));
        };
        product.bound = bound;
        ExpectMatchesReference(product);
      }
    }
  }
}

using PersistentKernelTest = KernelTest;

TEST_F(PersistentKernelTest, AGateThatOverflowsANarrowedResultIsFlagged) {
  const Form form = {
      kF16,
      37,
      72,
      16,
      true,
      {.activation = kRelu, .has_bias = false, .gating = Gating::kFirstHalf}};
  // The sums are four times the factor, and fit.
  for (const Number factor : {63, 64}) {
    // The harness ends with unaligned buffers, which take two passes.
    const ErrorFlag flags[2];
    KernelCase product = CaseOf(form, 1);
    product.inputs[kA].draw = Cycle({factor});
    product.inputs[kB].draw = Cycle({1});
    product.reference = [=](const std::vector<Values>&) {
      return std::vector<Values>{
          Values(37 * 72, factor < 64 ? 16 * factor * factor : INFINITY)};
    };
    product.launch = [&](Frame& frame, const Inputs& in, const Outputs& out) {
      frame.MarkNarrowed(out[0].buffer);
      int32_t* const flag = flags[frame.IsAligned(in[kA], 16) ? 0 : 1].get();
      frame.overflow_error = [flag] { return flag; };
      return Launch(frame, MatMulOf(form, in, out[0]));
    };
    ExpectMatchesReference(product);
    for (const ErrorFlag& flag : flags)
      EXPECT_EQ(*flag.get(), factor < 64 ? 0 : 1);
  }
}

TEST_F(PersistentKernelTest, GathersTheWindowsOfAConvolution) {
  if (!HasWarpgroups(CardUnderTest())) return ExpectTheKernelIsNotOffered();
  static constexpr int64_t kSide = 9;
  static constexpr int64_t kChannels = 64;
  static constexpr int64_t kM = 5 * kSide * kSide;
  static constexpr int64_t kN = 24;
  static constexpr int64_t kK = 9 * kChannels;
  const std::vector<WarpgroupTiling> tilings = kernels::PersistentTilings(
      {.type = kF16, .m = kM, .n = kN, .k = kK}, CardUnderTest());
  const auto launch = [&](Frame& frame, const Inputs& in,
                          const Outputs& out) -> absl::Status {
    // A tensor map needs alignment, which the harness ends without.
    GL_ASSIGN_OR_RETURN(const View image, frame.Scratch(kF16, in[0].dims));
    GL_ASSIGN_OR_RETURN(const View filter, frame.Scratch(kF16, in[1].dims));
    GL_ASSIGN_OR_RETURN(const View results, frame.Scratch(kF16, out[0].dims));
    GL_RETURN_IF_ERROR(kernels::Copy(frame, in[0], image));
    GL_RETURN_IF_ERROR(kernels::Copy(frame, in[1], filter));
    const WindowAxis axis = {.taps = 3, .pad_before = 1, .pad_after = 1};
    MatMul matmul = {.a = DenseView(image.buffer, kF16, {kM, kK}),
                     .b = filter,
                     .out = DenseView(results.buffer, kF16, {kM, kN})};
    for (const WarpgroupTiling& tiling : tilings) {
      GL_RETURN_IF_ERROR(LaunchOnWarpgroups(
          frame, matmul, *ProductOf(frame, matmul), tiling,
          kernels::WindowsOf(image, {axis, axis}, image.dims)));
      matmul.out.offset += kM * kN;
    }
    return kernels::Copy(frame, results, out[0]);
  };
  const auto reference = [&](const std::vector<Values>& in) {
    Values windows(kM * kK);
    for (int64_t i = 0; i < kM * kK; ++i) {
      const int64_t pixel = i / kK;
      const int64_t down = i % kK / kChannels / 3 - 1;
      const int64_t right = i % kK / kChannels % 3 - 1;
      const int64_t y = pixel / kSide % kSide + down;
      const int64_t x = pixel % kSide + right;
      if (std::min(x, y) < 0 || std::max(x, y) >= kSide) continue;
      windows[i] =
          in[0][(pixel + down * kSide + right) * kChannels + i % kChannels];
    }
    const Values once = Multiply({1, kM, kN, kK}, windows, in[1], 1, {}, {});
    Values out;
    for (size_t i = 0; i < tilings.size(); ++i)
      out.insert(out.end(), once.begin(), once.end());
    return std::vector<Values>{out};
  };
  ExpectMatchesReference(OnSmallCard(
      {.inputs = {{DenseLayout(kF16, {5, kSide, kSide, kChannels})},
                  {DenseLayout(kF16, {kK, kN})}},
       .outputs = {DenseLayout(kF16, {std::ssize(tilings), kM, kN})},
       .launch = launch,
       .reference = reference},
      2));
}

}  // namespace
}  // namespace graphlease::test
