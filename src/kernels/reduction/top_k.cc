#include "src/kernels/reduction/top_k.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/reduction/rows.h"
#include "src/kernels/reduction/top_k_kernel.h"

namespace graphlease::kernels {
namespace {

// Up to here, comparing every pair beats a block's passes over the row.
constexpr int64_t kShortRow = 64;
constexpr int64_t kElementsPerThread = 4;

absl::Status Check(const Target& target, const TopK& top) {
  const Checker checker(target, "TopK");
  const View& input = top.in;
  const View& output = top.out;
  GL_RETURN_IF_ERROR(checker.Check("input", top.in, {.min_rank = 1}));
  Dims dims = input.dims;
  const int64_t length = dims.back();
  const int64_t k = dims.back() = output.dims.empty() ? 0 : output.dims.back();
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "positions", top.out, {.type = DataType::kInt64, .dims = dims}));
  if (k > length || length > std::numeric_limits<uint32_t>::max())
    return checker.Refuse(
        absl::StrCat("cannot pick ", k, " from a row of ", length));
  if (k > 1 && output.strides.back() != 1)
    return checker.Refuse("`positions` needs a last stride of one");
  return absl::OkStatus();
}

int64_t RowCount(const TopK& top) {
  return top.out.count() / top.out.dims.back();
}

Offer OfferOf(const TopK& top, TopKKernel kernel,
              const absl::StatusOr<LaunchShape>& shape) {
  return {[&top, kernel, shape](Frame& frame) -> absl::Status {
    GL_RETURN_IF_ERROR(shape.status());
    const Traversal rows = RowsOf(top.in, top.out);
    TopKParams params = {.type = top.in.type,
                         .largest = top.largest,
                         .row_count = rows.count(),
                         .length = top.in.dims.back(),
                         .stride = ByteStride(top.in, -1),
                         .k = top.out.dims.back()};
    rows.Fill(params.rows);
    return frame.recorder().Launch("top_k", kernel, *shape, frame.Read(top.in),
                                   frame.Write(top.out), params);
  }};
}

Offer OfferBest(const Target& /*target*/, const TopK& top) {
  if (top.out.dims.back() != 1) return Decline("k is more than one");
  return OfferOf(
      top, FindBestKernel(),
      RowShape(RowCount(top), ThreadsPerRow(top.in, kElementsPerThread)));
}

Offer OfferRanks(const Target& /*target*/, const TopK& top) {
  if (top.in.dims.back() > kShortRow) return Decline("the rows are long");
  return OfferOf(top, CountRanksKernel(), FlatShape(top.in.count()));
}

Offer OfferSelection(const Target& /*target*/, const TopK& top) {
  const int64_t warps =
      DivideRoundingUp(top.in.dims.back(), kElementsPerThread * kWarpSize);
  return OfferOf(
      top, SelectAndSortKernel(),
      BlockShape(RowCount(top),
                 std::min<int64_t>(warps * kWarpSize, kMaxBlockThreads)));
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const TopK& top) {
  static constexpr Candidate<TopK> kCandidates[] = {
      {"argmax", OfferBest},
      {"top-k by ranks", OfferRanks},
      {"top-k by radix select", OfferSelection}};
  GL_RETURN_IF_ERROR(Check(target, top));
  return FirstThatApplies(kCandidates, target, top);
}

}  // namespace graphlease::kernels
