#include "src/kernels/elementwise/move.h"

#include <cstdint>
#include <cstdlib>
#include <span>
#include <utility>

#include "src/base/status_macros.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

bool SuitsManyMoves(const Card& card, const MoveParams& params) {
  // Fewer are done sooner with a thread for each.
  constexpr int64_t kWordsPerMultiprocessor = 2048;
  if (params.scatters ||
      params.words < kWordsPerMultiprocessor * card.multiprocessors ||
      !std::in_range<int32_t>(params.words))
    return false;
  for (int operand = 0; operand < MoveParams::kOperands; ++operand) {
    int64_t span = 0;
    for (const auto& axis : std::span(params.indexer.axes, params.indexer.rank))
      span += (axis.extent - 1) * std::abs(axis.strides[operand]);
    if (!std::in_range<int32_t>(span)) return false;
  }
  return true;
}

}  // namespace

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

  const auto launch = [&](auto kernel, const LaunchShape& shape,
                          const auto& all) {
    return frame.recorder().Launch(
        name, kernel, shape, frame.Read(from),
        indices != nullptr ? frame.Read(*indices) : In<std::byte>(),
        frame.Write(to), all);
  };
  if (!SuitsManyMoves(frame.device(), params)) {
    GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.words));
    return launch(MoveKernelsFor(word).one_each, shape, params);
  }
  ManyMovesParams many = {.move = params};
  for (int axis = 0; axis < params.indexer.rank; ++axis)
    many.extents[axis] = Divisor(params.indexer.axes[axis].extent);
  constexpr int kThreads = ManyMovesParams::kThreads;
  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      BlockShape(
          DivideRoundingUp(params.words, int64_t{kThreads} *
                                             ManyMovesParams::kWordsPerThread),
          kThreads));
  return launch(MoveKernelsFor(word).many_each, shape, many);
}

}  // namespace graphlease::kernels
