#include "src/kernels/elementwise/vectorized.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "src/base/status_macros.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/elementwise/transpose.h"
#include "src/kernels/elementwise/vectorized_kernel.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

using Source = VectorizedParams::Source;
using Tensor = VectorizedParams::Tensor;

constexpr int kChunkBytesOfBlock = VectorizedParams::kThreads * kChunkBytes;

bool FitsInts(const View& view) {
  constexpr int64_t kLimit =
      std::numeric_limits<int32_t>::max() - VectorizedParams::kBlockElements;
  int64_t span = 0;
  for (int axis = 0; axis < view.rank(); ++axis)
    span += (view.dims[axis] - 1) * std::abs(view.strides[axis]);
  return span <= kLimit && view.count() <= kLimit;
}

bool IsBroadcast(const View& view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.dims[axis] > 1 && view.strides[axis] == 0) return true;
  }
  return false;
}

// `view` with its axes in the order in which `output` goes through memory.
View InOrderOf(const View& output, const View& view) {
  Dims order(output.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) {
    return std::abs(output.strides[axis]);
  });
  View ordered = view;
  for (int axis = 0; axis < view.rank(); ++axis) {
    ordered.dims[axis] = view.dims[order[axis]];
    ordered.strides[axis] = view.strides[order[axis]];
  }
  return ordered;
}

Tensor TensorOf(const Target& target, const View& view, int run) {
  const int size = SizeOf(view.type);
  Traversal rows(view.dims);
  rows.Set(0, view);
  rows.Merge();
  Indexer<1> indexer = {};
  rows.Fill(indexer);
  const Traversal::Axis row = rows.PopInnermost();
  const auto divides_into = [&](int width) {
    return rows.count() == 1 || row.extent % width == 0;
  };
  const auto allows = [&](int width) {
    return row.strides[0] == size && divides_into(width) &&
           rows.IsAligned(0, width * size) &&
           target.IsAligned(view, width * size);
  };
  Tensor tensor = {.start = ByteOffset(view),
                   .element_bytes = static_cast<uint8_t>(size),
                   .width = 1,
                   .has_whole_quads = divides_into(4),
                   .is_broadcast = IsBroadcast(view),
                   .rank = std::max(indexer.rank, 1)};
  if (run == 8 && size == 2 && allows(8)) {
    tensor.width = 8;
  } else if (allows(4)) {
    tensor.width = 4;
  }
  for (int i = 0; i < indexer.rank; ++i) {
    tensor.axes[i] = {Divisor(indexer.axes[i].extent),
                      static_cast<int32_t>(indexer.axes[i].strides[0] / size)};
  }
  return tensor;
}

// The plain copy then needs no shared memory, and is a little faster.
bool MovesWholeChunks(const Target& target, const View& from, const View& to) {
  Traversal rows(to.dims);
  rows.Set(0, from);
  rows.Set(1, to);
  rows.Merge();
  const Traversal::Axis row = rows.PopInnermost();
  const int size = SizeOf(to.type);
  const auto has_chunks = [&](int operand, const View& view) {
    return row.strides[operand] == size &&
           rows.IsAligned(operand, kChunkBytes) &&
           target.IsAligned(view, kChunkBytes);
  };
  return row.extent * size % kChunkBytes == 0 && has_chunks(0, from) &&
         has_chunks(1, to);
}

// A thread's adjacent elements would then be stored one by one, each to its own
// sector, where the plain copy's warp stores adjacent ones.
bool HasLongUnalignedRows(const View& to) {
  constexpr int64_t kLongRow = 16;
  Traversal rows(to.dims);
  rows.Set(0, to);
  rows.Merge();
  const Traversal::Axis row = rows.PopInnermost();
  const int size = SizeOf(to.type);
  return size <= 2 && row.strides[0] == size && row.extent >= kLongRow &&
         (!rows.IsAligned(0, 4 * size) ||
          (rows.count() > 1 && row.extent % 4 != 0));
}

// What a launch needs whatever the addresses and strides.
struct Compiled {
  VectorizedParams params = {};
  // Of each thread.
  int chunks = 0;
};

int SourceCount(const Program::Step& step) {
  return step.opcode == Opcode::kInput ? 1 : OperandCount(step.opcode);
}

// Whether step `i` is a sigmoid that only the next step reads, to multiply it
// by its operand.
bool StartsSilu(const Program& program, int i) {
  if (program.steps[i].opcode != Opcode::kSigmoid ||
      i + 1 == program.step_count)
    return false;
  const auto reads = [](const Program::Step& step, int slot) {
    return std::count(step.slots, step.slots + SourceCount(step), slot) > 0;
  };
  const int sigmoid = program.input_count + i;
  const Program::Step& next = program.steps[i + 1];
  return next.opcode == Opcode::kMul && reads(next, sigmoid) &&
         reads(next, program.steps[i].slots[0]) &&
         IsFloat(program.steps[i].type) && IsFloat(next.type) &&
         program.result_slot != sigmoid &&
         std::none_of(
             program.steps + i + 2, program.steps + program.step_count,
             [&](const Program::Step& later) { return reads(later, sigmoid); });
}

// Constants become operands. A result stays in the accumulator for the next
// step, and is kept in shared memory only for a later one.
Compiled ForAccumulator(const Program& program, const Elementwise& step) {
  Compiled compiled;
  VectorizedParams& params = compiled.params;
  struct Value {
    Source source = {};
    int step = -1;
  };
  std::array<Value, kMaxExpressionInputs + kMaxExpressionLength> values;
  const auto allocate = [&](DataType type) {
    const auto chunk = static_cast<uint8_t>(compiled.chunks);
    compiled.chunks += SizeOf(type);
    return Source{Source::kShared, type, chunk};
  };
  const auto source_of = [&](int slot) {
    Value& value = values[slot];
    if (value.step < 0) return value.source;
    if (value.step == params.step_count - 1)
      return Source{Source::kAccumulator};
    VectorizedParams::Step& producer = params.steps[value.step];
    if (!std::exchange(producer.is_kept, true)) {
      value.source = allocate(DataType::kFloat32);
      producer.chunk = value.source.chunk;
    }
    return value.source;
  };

  for (int i = 0; i < program.input_count; ++i)
    values[i].source = allocate(step.inputs[i].type);
  for (int i = 0; i < program.step_count; ++i) {
    const Program::Step& from = program.steps[i];
    const bool is_silu = StartsSilu(program, i);
    if (is_silu) ++i;
    Value& value = values[program.input_count + i];
    if (from.opcode == Opcode::kConstant) {
      value.source = {.kind = Source::kConstant,
                      .constant = from.type == DataType::kBool
                                      ? from.constant.integer != 0
                                      : static_cast<float>(from.constant.real)};
      continue;
    }
    VectorizedParams::Step to = {from.opcode, from.type, is_silu};
    for (int j = 0; j < SourceCount(from); ++j)
      to.sources[j] = source_of(from.slots[j]);
    if (from.opcode == Opcode::kSelect)
      std::ranges::rotate(to.sources, to.sources + 1);
    value.step = params.step_count;
    params.steps[params.step_count++] = to;
  }
  if (const Source result = source_of(program.result_slot);
      result.kind != Source::kAccumulator) {
    params.steps[params.step_count++] = {.opcode = Opcode::kInput,
                                         .type = DataType::kFloat32,
                                         .sources = {result}};
  }
  compiled.chunks = std::max(compiled.chunks, SizeOf(step.out.type));
  return compiled;
}

// What a repeated input repeats, if that has gaps within its rows, as a table
// of biases does that was gathered with its heads last. It is packed once.
std::optional<View> PartToPack(const View& input) {
  constexpr int64_t kManyRepeats = 4;
  View distinct = input;
  int64_t row_stride = 0;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (input.dims[axis] > 1) row_stride = input.strides[axis];
    if (input.strides[axis] == 0) distinct.dims[axis] = 1;
  }
  if (std::abs(row_stride) <= 1 ||
      kManyRepeats * distinct.count() > input.count())
    return std::nullopt;
  return distinct;
}

// The step may then suit a quicker kernel.
absl::Status LaunchOnPacked(Frame& frame, const Elementwise& given) {
  Elementwise step = given;
  step.out = InOrderOf(given.out, given.out);
  for (View& input : step.inputs) {
    input = InOrderOf(given.out, input);
    const std::optional<View> part = PartToPack(input);
    if (!part.has_value()) continue;
    GL_ASSIGN_OR_RETURN(View packed, frame.Scratch(input.type, part->dims));
    GL_RETURN_IF_ERROR(Copy(frame, *part, packed));
    packed.dims = input.dims;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (input.strides[axis] == 0) packed.strides[axis] = 0;
    }
    input = std::move(packed);
  }
  return Launch(frame, step);
}

bool HasPartsToPack(const Elementwise& step) {
  return std::ranges::any_of(step.inputs, [&](const View& input) {
    return PartToPack(InOrderOf(step.out, input)).has_value();
  });
}

absl::Status LaunchVectorized(Frame& frame, Compiled compiled,
                              std::span<const View> given, const View& out) {
  const View output = InOrderOf(out, out);
  std::vector<View> inputs;
  for (const View& view : given) {
    View& input = inputs.emplace_back(InOrderOf(out, view));
    // A pass through tiles costs far less than a sector for each element.
    if (IsBroadcast(input) ||
        !SuitsTiles(input, DenseView(0, input.type, input.dims)))
      continue;
    GL_ASSIGN_OR_RETURN(const View dense,
                        frame.Scratch(input.type, input.dims));
    GL_RETURN_IF_ERROR(LaunchTranspose(frame, input, dense));
    input = dense;
  }

  VectorizedParams& params = compiled.params;
  params.count = static_cast<uint32_t>(output.count());
  // Eight floats to a thread would make each access use half of its sectors.
  const auto streams_floats = [](const View& view) {
    return SizeOf(view.type) == 4 && !IsBroadcast(view);
  };
  params.run =
      streams_floats(output) || std::ranges::any_of(inputs, streams_floats) ? 4
                                                                            : 8;
  params.input_count = static_cast<int>(inputs.size());
  params.output_type = output.type;
  params.overflow = frame.OverflowFlag(output);
  std::array<In<std::byte>, kMaxExpressionInputs> buffers;
  for (int i = 0, chunk = 0; i < params.input_count; ++i) {
    buffers[i] = frame.Read(inputs[i]);
    params.inputs[i] = TensorOf(frame, inputs[i], params.run);
    params.inputs[i].chunk = static_cast<uint8_t>(chunk);
    chunk += SizeOf(inputs[i].type);
  }
  // It takes the first chunks, which nothing reads after the last step.
  params.output = TensorOf(frame, output, params.run);

  GL_ASSIGN_OR_RETURN(
      LaunchShape shape,
      BlockShape(
          DivideRoundingUp(params.count, VectorizedParams::kBlockElements),
          VectorizedParams::kThreads));
  shape.shared_bytes = size_t{kChunkBytesOfBlock} * compiled.chunks;
  return frame.recorder().Launch("elementwise", VectorizedExpressionKernel(),
                                 shape, buffers[0], buffers[1], buffers[2],
                                 buffers[3], buffers[4], buffers[5],
                                 frame.Write(output), params);
}

}  // namespace

Offer OfferVectorized(const Target& target, const Elementwise& elementwise,
                      const Program& program) {
  if (!FitsInts(elementwise.out) ||
      !std::ranges::all_of(elementwise.inputs, FitsInts))
    return Decline("its offsets need more than 32 bits");
  if (HasPartsToPack(elementwise))
    return InScratchScope(Always<LaunchOnPacked>(target, elementwise));
  const Compiled compiled = ForAccumulator(program, elementwise);
  if (size_t{kChunkBytesOfBlock} * compiled.chunks >
      target.device().max_shared_bytes_per_block)
    return Decline("its values do not fit in shared memory");
  return InScratchScope({[compiled, &elementwise](Frame& frame) {
    return LaunchVectorized(frame, compiled, elementwise.inputs,
                            elementwise.out);
  }});
}

Offer OfferVectorizedCopy(const Target& target, const View& from,
                          const View& to) {
  if (SizeOf(to.type) > 4 || MovesWholeChunks(target, from, to) ||
      HasLongUnalignedRows(to))
    return Decline();
  if (!FitsInts(from) || !FitsInts(to))
    return Decline("its offsets need more than 32 bits");
  if (Elementwise copy = MakeCopy(from, to); HasPartsToPack(copy)) {
    return InScratchScope({[copy = std::move(copy)](Frame& frame) {
      return LaunchOnPacked(frame, copy);
    }});
  }
  return InScratchScope({[&from, &to](Frame& frame) {
    return LaunchVectorized(frame, {.chunks = SizeOf(to.type)}, {&from, 1}, to);
  }});
}

}  // namespace graphlease::kernels
