#include "src/kernels/reduction/scan.h"

#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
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

absl::Status LaunchRows(Frame& frame, const Scan& scan) {
  const View& input = scan.in;
  const View& output = scan.out;
  const Traversal rows = RowsOf(input, output);
  ScanParams params = {.type = input.type,
                       .multiplies = scan.multiplies,
                       .exclusive = scan.exclusive,
                       .row_count = rows.count(),
                       .length = input.dims.back(),
                       .input_stride = ByteStride(input, -1),
                       .output_stride = ByteStride(output, -1)};
  rows.Fill(params.rows);
  GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                      RowShape(params.row_count, ThreadsPerRow(input, 1)));
  return frame.recorder().Launch("scan", ScanKernelFor(input.type), shape,
                                 frame.Read(scan.in), frame.Write(scan.out),
                                 params);
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const Scan& scan) {
  static constexpr Candidate<Scan> kCandidates[] = {
      {"row scan", Always<LaunchRows>}};
  GL_RETURN_IF_ERROR(Check(target, scan));
  return FirstThatApplies(kCandidates, target, scan);
}

}  // namespace graphlease::kernels
