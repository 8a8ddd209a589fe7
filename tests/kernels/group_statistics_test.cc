#include "src/kernels/norm/group_statistics.h"

#include <cmath>

#include "src/base/status_macros.h"
#include "src/kernels/elementwise/elementwise.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/small_card.h"

namespace graphlease::test {
namespace {

using GroupStatisticsTest = KernelTest;

constexpr float kEpsilon = 1e-3F;

// Terms multiply and add in turns. Each plane of the result is an output, so
// that a large mean does not widen the tolerance of the scale.
KernelCase CaseOf(const Operand& image, int64_t groups,
                  const std::vector<Operand>& terms = {}) {
  const int64_t batch = image.layout.dims[0];
  const int64_t pixels = image.layout.dims[1];
  const int64_t channels = image.layout.dims[2];
  KernelCase statistics = {
      {image}, std::vector(3, DenseLayout(kF32, {batch, channels}))};
  statistics.inputs.insert(statistics.inputs.end(), terms.begin(), terms.end());
  statistics.launch = [=](Frame& frame, const Inputs& in,
                          const Outputs& out) -> absl::Status {
    GroupStatistics step = {.in = in[0], .groups = groups, .epsilon = kEpsilon};
    for (size_t i = 1; i < in.size(); ++i)
      step.terms.push_back({i % 2 == 1, in[i]});
    GL_ASSIGN_OR_RETURN(step.out, frame.Scratch(kF32, {3, batch, channels}));
    GL_RETURN_IF_ERROR(kernels::Launch(frame, step));
    View plane = DenseView(step.out.buffer, kF32, {batch, channels});
    for (const View& to : out) {
      GL_RETURN_IF_ERROR(kernels::Copy(frame, plane, to));
      plane.offset += plane.count();
    }
    return absl::OkStatus();
  };
  statistics.reference = [=](const std::vector<Values>& in) {
    const int64_t members = channels / groups;
    const int64_t size = pixels * members;
    std::vector<Values> out(3);
    for (int64_t group = 0; group < batch * groups; ++group) {
      const Number* const first =
          &in[0][group / groups * pixels * channels + group % groups * members];
      const auto element = [&](int64_t i) {
        return first[i / members * channels + i % members];
      };
      Number mean = 0;
      Number variance = 0;
      for (int64_t i = 0; i < size; ++i) mean += element(i) / size;
      for (int64_t i = 0; i < size; ++i)
        variance += (element(i) - mean) * (element(i) - mean) / size;
      out[0].insert(out[0].end(), members, mean);
      out[1].insert(out[1].end(), members, 1 / std::sqrt(variance + kEpsilon));
    }
    out[2].resize(batch * channels);
    for (size_t term = 1; term < in.size(); ++term) {
      for (size_t i = 0; i < out[2].size(); ++i) {
        const Number value = in[term][i / (out[2].size() / in[term].size())];
        out[2][i] = term % 2 == 1 ? out[2][i] * value : out[2][i] + value;
        if (term % 2 == 1) out[1][i] *= value;
      }
    }
    return out;
  };
  return statistics;
}

TEST_F(GroupStatisticsTest, TakesAnyNumberOfChannelsAndPixels) {
  const std::pair<Dims, int64_t> shapes[] = {
      {{2, 1, 6}, 3},     {{1, 5000, 3}, 3},  {{2, 203, 320}, 32},
      {{3, 777, 24}, 24}, {{1, 70, 1032}, 1}, {{2, 131, 35}, 7}};
  for (const DataType type : kFloatTypes) {
    for (const auto& [dims, groups] : shapes) {
      ExpectMatchesReference(
          CaseOf({DenseLayout(type, dims), Normal(1, 2)}, groups));
    }
  }
}

TEST_F(GroupStatisticsTest, ABlockTakesAWholeGroupOfASmallImage) {
  constexpr int kCopies = 3;
  for (const DataType type : kFloatTypes) {
    const KernelCase statistics =
        CaseOf({DenseLayout(type, {4, 1201, 20}), Normal(30, 2)}, 2,
               {{DenseLayout(type, {4, 20})}, {DenseLayout(kF32, {4, 2})}});
    ExpectMatchesReference(statistics);
    EXPECT_EQ(graph_.kernel_nodes, 1 + kCopies);
    ExpectMatchesReference(OnSmallCard(statistics));
    EXPECT_EQ(graph_.kernel_nodes, 2 + kCopies);
  }
  // More channels than threads.
  ExpectMatchesReference(CaseOf({DenseLayout(kF16, {1, 3, 400})}, 1,
                                {{DenseLayout(kF16, {1, 400})}}));
}

TEST_F(GroupStatisticsTest, AppliesTermsOfGroupsAndOfChannels) {
  ExpectMatchesReference(CaseOf({DenseLayout(kF16, {2, 50, 16}), Normal(1)}, 4,
                                {{{kF16, 0, {2, 4}, {0, 1}}},
                                 {DenseLayout(kF32, {2, 4})},
                                 {{kBF16, 1, {2, 16}, {0, 2}}},
                                 {DenseLayout(kF16, {2, 16})}}));
}

TEST_F(GroupStatisticsTest, TakesAnyStrides) {
  ExpectMatchesReference(
      CaseOf({{kF16, 8, {2, 90, 16}, {3000, 32, 1}}, Normal(1)}, 2));
  ExpectMatchesReference(
      CaseOf({{kF32, 0, {2, 90, 16}, {1440, 1, 90}}, Normal(1)}, 2));
}

TEST_F(GroupStatisticsTest, ALargeMeanDoesNotSwampTheVariance) {
  KernelCase shifted =
      CaseOf({DenseLayout(kF32, {1, 9000, 8}), Normal(1e3)}, 2);
  // An input's own rounding is 6e-5 of the deviation.
  shifted.tolerance = 6e-5;
  ExpectMatchesReference(shifted);
}

TEST_F(GroupStatisticsTest, NanSpoilsItsOwnGroupAlone) {
  const Draw draw = [](std::mt19937_64&, int64_t i) -> Number {
    return i == 4001 ? NAN : i % 7;
  };
  ExpectMatchesReference(CaseOf({DenseLayout(kF16, {2, 300, 16}), draw}, 4));
}

TEST_F(GroupStatisticsTest, RefusesGroupsThatDoNotDivide) {
  EXPECT_THAT(StatusOfLaunch(CaseOf({DenseLayout(kF32, {1, 2, 6})}, 4)),
              StatusIs(absl::StatusCode::kInvalidArgument,
                       testing::HasSubstr("do not divide")));
}

}  // namespace
}  // namespace graphlease::test
