#include "src/kernels/indexing/gather.h"

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/move.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

// `list` with its entry at `axis` replaced by all of `replacement`.
Dims Spliced(Dims list, int axis, const Dims& replacement) {
  list.insert(list.erase(list.begin() + axis), replacement.begin(),
              replacement.end());
  return list;
}

absl::Status Check(const Target& target, const Gather& gather) {
  const Checker checker(target, "Gather");
  const View& data = gather.data;
  const View& indices = gather.indices;
  const int axis = gather.axis;
  GL_RETURN_IF_ERROR(checker.Check("data", gather.data));
  GL_RETURN_IF_ERROR(checker.Check("indices", gather.indices,
                                   {.kind = Expected::Kind::kIndex}));
  if (axis < 0 || axis >= std::ssize(data.dims)) {
    return checker.Refuse(absl::StrCat("`data` of rank ", data.dims.size(),
                                       " has no axis ", axis));
  }
  const Dims dims = Spliced(data.dims, axis, indices.dims);
  GL_RETURN_IF_ERROR(checker.CheckOutput("output", gather.out,
                                         {.type = data.type, .dims = dims}));

  return absl::OkStatus();
}

absl::Status LaunchGather(Frame& frame, const Gather& gather) {
  const View& data = gather.data;
  const View& indices = gather.indices;
  const int axis = gather.axis;
  const Dims& dims = gather.out.dims;
  // Over the output's dims, each of the two stands still where the other moves.
  const View from = {data.buffer, data.type, data.offset, dims,
                     Spliced(data.strides, axis, Dims(indices.dims.size(), 0))};
  const View picks = {
      indices.buffer, indices.type, indices.offset, dims,
      Spliced(Dims(data.dims.size(), 0), axis, indices.strides)};
  return LaunchMove(frame, "gather", from, &picks, gather.out,
                    {.indexed = true,
                     .index_type = indices.type,
                     .entries = data.dims[axis],
                     .entry_stride = ByteStride(data, axis),
                     .index_error = frame.index_error()});
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target, const Gather& gather) {
  static constexpr Candidate<Gather> kCandidates[] = {
      {"gather", Always<LaunchGather>}};
  GL_RETURN_IF_ERROR(Check(target, gather));
  return FirstThatApplies(kCandidates, target, gather);
}

}  // namespace graphlease::kernels
