#include "src/kernels/reduction/softmax.h"

#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/reduction/softmax_kernel.h"

namespace graphlease::kernels {

absl::Status Launch(Recorder& recorder, const Softmax& softmax) {
  const Checker checker(recorder, "Softmax");
  const Layout& input = softmax.input.layout;
  const Layout& output = softmax.output.layout;
  GL_RETURN_IF_ERROR(checker.Check(
      "input", softmax.input, {.kind = Expected::Kind::kFloat, .min_rank = 1}));
  GL_RETURN_IF_ERROR(checker.Check("output", softmax.output,
                                   {.type = input.type, .dims = input.dims}));
  if (ElementCount(input.dims) == 0) return absl::OkStatus();

  Traversal rows(Leading(input.dims, input.dims.size() - 1));
  rows.Set(SoftmaxParams::kInput, input);
  rows.Set(SoftmaxParams::kOutput, output);
  rows.Merge();
  SoftmaxParams params = {.row_count = rows.count(),
                          .width = input.dims.back(),
                          .input_stride = ByteStride(input, -1),
                          .output_stride = ByteStride(output, -1)};
  rows.Fill(params.rows);
  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      RowShape(params.row_count,
               DivideRoundingUp(params.width, kSoftmaxCachedElements)));
  return recorder.Launch("softmax", SoftmaxKernelFor(input.type), shape,
                         softmax.input.buffer, softmax.output.buffer, params);
}

}  // namespace graphlease::kernels
