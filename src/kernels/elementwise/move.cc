#include "src/kernels/elementwise/move.h"

#include "src/base/status_macros.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {

absl::Status LaunchMove(Recorder& recorder, std::string_view name,
                        const Input& from, const Input* indices,
                        const Output& to, MoveParams params) {
  if (ElementCount(to.layout.dims) == 0) return absl::OkStatus();
  Traversal traversal(to.layout.dims);
  traversal.Set(MoveParams::kFrom, from.layout);
  if (indices != nullptr) traversal.Set(MoveParams::kIndices, indices->layout);
  traversal.Set(MoveParams::kTo, to.layout);
  traversal.Merge();

  // Adjacent elements move as the widest words that alignment allows.
  int word = SizeOf(to.layout.type);
  Traversal::Axis row = traversal.PopInnermost();
  if (row.strides[MoveParams::kFrom] == word &&
      row.strides[MoveParams::kTo] == word &&
      row.strides[MoveParams::kIndices] == 0) {
    const auto allows = [&](int bytes) {
      return params.entry_stride % bytes == 0 &&
             traversal.IsAligned(MoveParams::kFrom, bytes) &&
             traversal.IsAligned(MoveParams::kTo, bytes) &&
             recorder.IsAligned(from.buffer, bytes) &&
             recorder.IsAligned(to.buffer, bytes);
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
  return recorder.Launch(name, MoveKernelFor(word), shape, from.buffer,
                         indices != nullptr ? indices->buffer : In<std::byte>(),
                         to.buffer, params);
}

}  // namespace graphlease::kernels
