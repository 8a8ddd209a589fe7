#include "src/kernels/reduction/scan.h"

#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/reduction/rows.h"
#include "src/kernels/reduction/scan_kernel.h"

namespace graphlease::kernels {

absl::Status Launch(Recorder& recorder, const Scan& scan) {
  const Checker checker(recorder, "Scan");
  const Layout& input = scan.input.layout;
  const Layout& output = scan.output.layout;
  GL_RETURN_IF_ERROR(checker.Check("input", scan.input, {.min_rank = 1}));
  GL_RETURN_IF_ERROR(checker.Check("output", scan.output,
                                   {.type = input.type, .dims = input.dims}));
  if (ElementCount(input.dims) == 0) return absl::OkStatus();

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
  return recorder.Launch("scan", ScanKernelFor(input.type), shape,
                         scan.input.buffer, scan.output.buffer, params);
}

}  // namespace graphlease::kernels
