#include "src/kernels/reduction/scan.h"

#include <algorithm>
#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/reduction/reduce_kernel.h"
#include "src/kernels/reduction/rows.h"
#include "src/kernels/reduction/scan_kernel.h"

namespace graphlease::kernels {
namespace {

absl::Status Check(const Target& target, const Scan& scan) {
  const Checker checker(target, "Scan");
  const View& input = scan.in;
  GL_RETURN_IF_ERROR(checker.Check("input", scan.in, {.min_rank = 1}));
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", scan.out, {.type = input.type, .dims = input.dims}));
  return absl::OkStatus();
}

ScanParams ParamsOf(const Scan& scan) {
  const Traversal rows = RowsOf(scan.in, scan.out);
  ScanParams params = {.type = scan.in.type,
                       .multiplies = scan.multiplies,
                       .exclusive = scan.exclusive,
                       .row_count = rows.count(),
                       .length = scan.in.dims.back(),
                       .span = scan.in.dims.back(),
                       .input_stride = ByteStride(scan.in, -1),
                       .output_stride = ByteStride(scan.out, -1)};
  rows.Fill(params.rows);
  return params;
}

absl::Status LaunchRows(Frame& frame, const Scan& scan) {
  const ScanParams params = ParamsOf(scan);
  int64_t threads = ThreadsPerRow(scan.in, 1);
  const bool is_long = params.length > kMaxBlockThreads ||
                       (params.length >= kLongScanTurns &&
                        (threads == 1 || FillsDevice(frame, scan.in)));
  if (is_long) {
    threads = std::min<int64_t>(ThreadsPerRow(scan.in, kLongScanTurns),
                                kLongScanThreads);
  }
  GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                      RowShape(params.row_count, threads));
  return frame.recorder().Launch(
      "scan",
      is_long ? LongScanKernelFor(params.type) : ScanKernelFor(params.type),
      shape, frame.Read(scan.in), In<std::byte>(), frame.Write(scan.out),
      params);
}

// Totals each part, scans the totals, and starts each part from its carry.
// Unlike a scan that looks back, this adds in the same order every time.
absl::Status LaunchParts(Frame& frame, const Scan& scan) {
  const Parts parts = PartsOfRows(frame, scan.in);
  ScanParams params = ParamsOf(scan);
  params.span = parts.span;
  const DataType wide = AccumulatorOf(params.type);
  const Dims dims = {params.row_count, parts.count};
  GL_ASSIGN_OR_RETURN(const View totals, frame.Scratch(wide, dims));
  GL_ASSIGN_OR_RETURN(const View carries, frame.Scratch(wide, dims));
  GL_ASSIGN_OR_RETURN(LaunchShape shape,
                      RowShape(params.row_count, kLongScanThreads));
  shape.grid.y = parts.count;
  const auto launch = [&](const View& to) {
    return frame.recorder().Launch(
        "scan", LongScanKernelFor(params.type), shape, frame.Read(scan.in),
        frame.Read(carries), frame.Write(to), params);
  };
  params.only_totals = true;
  GL_RETURN_IF_ERROR(launch(totals));
  GL_RETURN_IF_ERROR(LaunchRows(
      frame, {totals, scan.multiplies, /*exclusive=*/true, carries}));
  params.only_totals = false;
  params.has_carries = true;
  return launch(scan.out);
}

Offer OfferParts(const Target& target, const Scan& scan) {
  if (scan.in.dims.back() <= kLongRow ||
      PartsOfRows(target, scan.in).count <= 2)
    return Decline();
  return InScratchScope(Always<LaunchParts>(target, scan));
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const Scan& scan) {
  static constexpr Candidate<Scan> kCandidates[] = {
      {"three-pass scan", OfferParts}, {"row scan", Always<LaunchRows>}};
  GL_RETURN_IF_ERROR(Check(target, scan));
  return FirstThatApplies(kCandidates, target, scan);
}

}  // namespace graphlease::kernels
