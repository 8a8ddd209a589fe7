#include "src/kernels/indexing/scatter.h"

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/elementwise/move.h"
#include "src/kernels/indexing/scatter_kernel.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

absl::Status CheckIndexing(const Checker& checker, const View& data,
                           const View& indices, int axis) {
  const Dims& dims = data.dims;
  GL_RETURN_IF_ERROR(checker.Check("data", data));
  GL_RETURN_IF_ERROR(
      checker.Check("indices", indices,
                    {.kind = Expected::Kind::kIndex, .rank = dims.size()}));
  if (axis < 0 || axis >= std::ssize(dims))
    return checker.Refuse(
        absl::StrCat("`data` of rank ", dims.size(), " has no axis ", axis));
  for (int other = 0; other < std::ssize(dims); ++other) {
    if (other != axis && indices.dims[other] > dims[other])
      return checker.Refuse(
          absl::StrCat("`indices` exceeds `data` along axis ", other));
  }
  return absl::OkStatus();
}

// Over the dims of the indices, standing still along `axis`.
View FirstEntries(View view, const View& indices, int axis) {
  view.dims = indices.dims;
  view.strides[axis] = 0;
  return view;
}

MoveParams IndexedAxis(const View& view, const View& indices, int axis,
                       int32_t* index_error) {
  return {.indexed = true,
          .index_type = indices.type,
          .entries = view.dims[axis],
          .entry_stride = ByteStride(view, axis),
          .index_error = index_error};
}

absl::Status Check(const Target& target, const GatherElements& gather) {
  const Checker checker(target, "GatherElements");
  const View& data = gather.data;
  const View& indices = gather.indices;
  GL_RETURN_IF_ERROR(
      CheckIndexing(checker, gather.data, gather.indices, gather.axis));
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", gather.out, {.type = data.type, .dims = indices.dims}));
  return absl::OkStatus();
}

absl::Status LaunchGather(Frame& frame, const GatherElements& gather) {
  const View& data = gather.data;
  const View& indices = gather.indices;
  return LaunchMove(
      frame, "gather", FirstEntries(data, indices, gather.axis),
      &gather.indices, gather.out,
      IndexedAxis(data, indices, gather.axis, frame.index_error()));
}

absl::Status Check(const Target& target, const Scatter& scatter) {
  const Checker checker(target, "Scatter");
  const View& data = scatter.data;
  const View& indices = scatter.indices;
  GL_RETURN_IF_ERROR(
      CheckIndexing(checker, data, scatter.indices, scatter.axis));
  GL_RETURN_IF_ERROR(checker.Check("updates", scatter.updates,
                                   {.type = data.type, .dims = indices.dims}));
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", scatter.out, {.type = data.type, .dims = data.dims}));

  if (scatter.reduction && (ScatterKernelFor(data.type) == nullptr ||
                            scatter.reduction == Reduction::kMean))
    return checker.Refuse(
        absl::StrCat("it has no such reduction of ", NameOf(data.type)));
  if (data.count() == 0 && indices.count() > 0)
    return checker.Refuse("`data` is empty, so every index is out of range");
  return absl::OkStatus();
}

absl::Status LaunchScatter(Frame& frame, const Scatter& scatter) {
  const View& indices = scatter.indices;
  const View& output = scatter.out;
  // A loop updates its state where it lies.
  if (!frame.IsInPlace(output) && scatter.data.buffer != output.buffer)
    GL_RETURN_IF_ERROR(Copy(frame, scatter.data, output));
  if (ElementCount(indices.dims) == 0) return absl::OkStatus();

  const View to = FirstEntries(output, indices, scatter.axis);
  MoveParams params =
      IndexedAxis(output, indices, scatter.axis, frame.index_error());
  params.scatters = true;
  if (!scatter.reduction)
    return LaunchMove(frame, "scatter", scatter.updates, &scatter.indices, to,
                      params);

  Traversal traversal(indices.dims);
  traversal.Set(MoveParams::kFrom, scatter.updates);
  traversal.Set(MoveParams::kIndices, indices);
  traversal.Set(MoveParams::kTo, to);
  traversal.Merge();
  traversal.Fill(params.indexer);
  params.words = traversal.count();
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.words));
  return frame.recorder().Launch("scatter", ScatterKernelFor(output.type),
                                 shape, frame.Read(scatter.updates),
                                 frame.Read(scatter.indices), frame.Write(to),
                                 params, *scatter.reduction);
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target,
                              const GatherElements& gather) {
  static constexpr Candidate<GatherElements> kCandidates[] = {
      {"gather", Always<LaunchGather>}};
  GL_RETURN_IF_ERROR(Check(target, gather));
  return FirstThatApplies(kCandidates, target, gather);
}

absl::StatusOr<Choice> Choose(const Target& target, const Scatter& scatter) {
  static constexpr Candidate<Scatter> kCandidates[] = {
      {"scatter", Always<LaunchScatter>}};
  GL_RETURN_IF_ERROR(Check(target, scatter));
  return FirstThatApplies(kCandidates, target, scatter);
}

}  // namespace graphlease::kernels
