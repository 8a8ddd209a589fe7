#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/kernels/image/image.h"
#include "src/kernels/image/roi_align_kernel.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

absl::Status Check(const Target& target, const RoiAlign& step) {
  constexpr auto kFloat = Expected::Kind::kFloat;
  const Checker checker(target, "RoiAlign");
  GL_RETURN_IF_ERROR(
      checker.Check("input", step.in, {.kind = kFloat, .rank = 4}));
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", step.out, {.type = step.in.type, .rank = 4, .dense = true}));
  const int64_t regions = step.out.dims[0];
  GL_RETURN_IF_ERROR(checker.Check("regions", step.regions,
                                   {.kind = kFloat, .dims = Dims{regions, 4}}));
  if (step.in.count() == 0 || step.in.dims[3] != step.out.dims[3])
    return checker.Refuse(
        "its input is empty, or differs from its output in channels");
  return checker.Check("images", step.images,
                       {.kind = Expected::Kind::kIndex, .dims = Dims{regions}});
}

absl::Status LaunchBins(Frame& frame, const RoiAlign& step) {
  RoiAlignParams params = {.count = step.out.count(),
                           .input_start = ByteOffset(step.in),
                           .output_start = ByteOffset(step.out),
                           .regions_start = ByteOffset(step.regions),
                           .regions_strides = {ByteStride(step.regions, 0),
                                               ByteStride(step.regions, 1)},
                           .images_start = ByteOffset(step.images),
                           .images_stride = ByteStride(step.images, 0),
                           .index_error = frame.index_error(),
                           .scale = step.scale,
                           .samples = static_cast<float>(step.samples),
                           .type = step.in.type,
                           .regions_type = step.regions.type,
                           .images_type = step.images.type,
                           .half_pixel = step.half_pixel,
                           .maximum = step.maximum};
  for (int axis = 0; axis < 4; ++axis) {
    params.input_extents[axis] = step.in.dims[axis];
    params.output_extents[axis] = step.out.dims[axis];
    params.input_strides[axis] = ByteStride(step.in, axis);
  }
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.count));
  return frame.recorder().Launch("roi_align", GetRoiAlignKernel(), shape,
                                 frame.Read(step.in), frame.Read(step.regions),
                                 frame.Read(step.images), frame.Write(step.out),
                                 params);
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const RoiAlign& step) {
  static constexpr Candidate<RoiAlign> kCandidates[] = {
      {"RoiAlign", Always<LaunchBins>}};
  GL_RETURN_IF_ERROR(Check(target, step));
  return FirstThatApplies(kCandidates, target, step);
}

}  // namespace graphlease::kernels
