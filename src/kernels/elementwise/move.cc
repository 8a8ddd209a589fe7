#include "src/kernels/elementwise/move.h"

#include "src/base/status_macros.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {

absl::Status LaunchMove(Frame& frame, std::string_view name, const View& from,
                        const View* indices, const View& to,
                        MoveParams params) {
  if (ElementCount(to.dims) == 0) return absl::OkStatus();
  Traversal traversal(to.dims);
  traversal.Set(MoveParams::kFrom, from);
  if (indices != nullptr) traversal.Set(MoveParams::kIndices, *indices);
  traversal.Set(MoveParams::kTo, to);
  traversal.Merge();

  // Adjacent elements move as the widest words that alignment allows.
  int word = SizeOf(to.type);
  Traversal::Axis row = traversal.PopInnermost();
  if (row.strides[MoveParams::kFrom] == word &&
      row.strides[MoveParams::kTo] == word &&
      row.strides[MoveParams::kIndices] == 0) {
    const auto allows = [&](int bytes) {
      return params.entry_stride % bytes == 0 &&
             traversal.IsAligned(MoveParams::kFrom, bytes) &&
             traversal.IsAligned(MoveParams::kTo, bytes) &&
             frame.IsAligned(from, bytes) && frame.IsAligned(to, bytes);
    };
    while (word < 16 && row.extent % 2 == 0 && allows(2 * word)) {
      word *= 2;
      row.extent /= 2;
    }
    row.strides[MoveParams::kFrom] = row.strides[MoveParams::kTo] = word;
  }
  traversal.PushInnermost(row);
  traversal.Fill(params.indexer);
  params.words = traversal.count();

  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.words));
  return frame.recorder().Launch(
      name, MoveKernelFor(word), shape, frame.Read(from),
      indices != nullptr ? frame.Read(*indices) : In<std::byte>(),
      frame.Write(to), params);
}

}  // namespace graphlease::kernels
