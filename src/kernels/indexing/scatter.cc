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

absl::Status CheckIndexing(const Checker& checker, const Input& data,
                           const Input& indices, int axis) {
  const Dims& dims = data.layout.dims;
  GL_RETURN_IF_ERROR(checker.Check("data", data));
  GL_RETURN_IF_ERROR(
      checker.Check("indices", indices,
                    {.kind = Expected::Kind::kIndex, .rank = dims.size()}));
  if (axis < 0 || axis >= std::ssize(dims))
    return checker.Refuse(
        absl::StrCat("`data` of rank ", dims.size(), " has no axis ", axis));
  for (int other = 0; other < std::ssize(dims); ++other) {
    if (other != axis && indices.layout.dims[other] > dims[other])
      return checker.Refuse(
          absl::StrCat("`indices` exceeds `data` along axis ", other));
  }
  return absl::OkStatus();
}

// Over the dims of the indices, standing still along `axis`.
Layout FirstEntries(Layout layout, const Layout& indices, int axis) {
  layout.dims = indices.dims;
  layout.strides[axis] = 0;
  return layout;
}

MoveParams IndexedAxis(const Layout& layout, const Layout& indices, int axis,
                       int32_t* index_error) {
  return {.indexed = true,
          .index_type = indices.type,
          .entries = layout.dims[axis],
          .entry_stride = ByteStride(layout, axis),
          .index_error = index_error};
}

}  // namespace

absl::Status Launch(Recorder& recorder, const GatherElements& gather) {
  const Checker checker(recorder, "GatherElements");
  const Layout& data = gather.data.layout;
  const Layout& indices = gather.indices.layout;
  GL_RETURN_IF_ERROR(
      CheckIndexing(checker, gather.data, gather.indices, gather.axis));
  GL_RETURN_IF_ERROR(checker.Check("output", gather.output,
                                   {.type = data.type, .dims = indices.dims}));
  return LaunchMove(
      recorder, "gather",
      {gather.data.buffer, FirstEntries(data, indices, gather.axis)},
      &gather.indices, gather.output,
      IndexedAxis(data, indices, gather.axis, gather.index_error));
}

absl::Status Launch(Recorder& recorder, const Scatter& scatter) {
  const Checker checker(recorder, "Scatter");
  const Input source = scatter.data.value_or(
      Input{scatter.output.buffer, scatter.output.layout});
  const Layout& data = source.layout;
  const Layout& indices = scatter.indices.layout;
  const Layout& output = scatter.output.layout;
  GL_RETURN_IF_ERROR(
      CheckIndexing(checker, source, scatter.indices, scatter.axis));
  GL_RETURN_IF_ERROR(checker.Check("updates", scatter.updates,
                                   {.type = data.type, .dims = indices.dims}));
  GL_RETURN_IF_ERROR(checker.Check("output", scatter.output,
                                   {.type = data.type, .dims = data.dims}));
  const ScatterKernel kernel = ScatterKernelFor(data.type);
  if (scatter.reduction &&
      (kernel == nullptr || scatter.reduction == Reduction::kMean))
    return checker.Refuse(
        absl::StrCat("it has no such reduction of ", NameOf(data.type)));
  if (scatter.data) GL_RETURN_IF_ERROR(Copy(recorder, source, scatter.output));
  if (ElementCount(indices.dims) == 0) return absl::OkStatus();

  const Output to = {scatter.output.buffer,
                     FirstEntries(output, indices, scatter.axis)};
  MoveParams params =
      IndexedAxis(output, indices, scatter.axis, scatter.index_error);
  params.scatters = true;
  if (!scatter.reduction)
    return LaunchMove(recorder, "scatter", scatter.updates, &scatter.indices,
                      to, params);

  Traversal traversal(indices.dims);
  traversal.Set(MoveParams::kFrom, scatter.updates.layout);
  traversal.Set(MoveParams::kIndices, indices);
  traversal.Set(MoveParams::kTo, to.layout);
  traversal.Merge();
  traversal.Fill(params.indexer);
  params.words = traversal.count();
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.words));
  return recorder.Launch("scatter", kernel, shape, scatter.updates.buffer,
                         scatter.indices.buffer, to.buffer, params,
                         *scatter.reduction);
}

}  // namespace graphlease::kernels
