#include "src/kernels/elementwise/pipeline.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/pipeline_kernel.h"
#include "src/kernels/elementwise/pipeline_match.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

using Params = PipelineParams;
using Operand = Params::Operand;

constexpr int kOutput = kMaxExpressionInputs;
constexpr int kBlockVectors = Params::kThreads * Params::kVectorsPerThread;

// The step's tensors in the order of the output's memory.
struct Layout {
  Traversal::Axis row;
  Traversal rows;
  Indexer<kOutput + 1> outer = {};
};

Layout LayoutOf(const Elementwise& step) {
  Traversal all(step.out.dims);
  for (int i = 0; i < std::ssize(step.inputs); ++i) all.Set(i, step.inputs[i]);
  all.Set(kOutput, step.out);
  all.SortBy(kOutput);
  all.Merge();
  const Traversal::Axis row = all.PopInnermost();
  Layout layout = {row, all};
  all.Fill(layout.outer);
  return layout;
}

// That of any input which has rows of a 16-bit type, unless all is bools.
DataType KernelTypeOf(const Elementwise& step, const Layout& layout) {
  if (step.out.type == DataType::kBool &&
      std::ranges::count(step.inputs, DataType::kBool, &View::type) ==
          std::ssize(step.inputs))
    return DataType::kBool;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    if (SizeOf(step.inputs[i].type) == 2 && layout.row.strides[i] != 0)
      return step.inputs[i].type;
  }
  return DataType::kFloat32;
}

// Empty unless each vector is one element, or adjacent ones that are aligned.
std::optional<Params::Tensor> TensorOf(const Target& target, const View& view,
                                       const Layout& layout, int operand,
                                       int lanes) {
  const int size = SizeOf(view.type);
  const int64_t stride = layout.row.strides[operand];
  const int alignment = std::min(lanes * size, kChunkBytes);
  if (stride != 0 &&
      (stride != size || !layout.rows.IsAligned(operand, alignment) ||
       !target.IsAligned(view, alignment)))
    return std::nullopt;
  Params::Tensor tensor = {layout.outer.starts[operand],
                           {static_cast<int32_t>(stride * lanes)}};
  int64_t span = layout.row.extent * stride;
  for (int i = 0; i < layout.outer.rank; ++i) {
    const auto& axis = layout.outer.axes[i];
    tensor.strides[i + 1] = static_cast<int32_t>(axis.strides[operand]);
    span += (axis.extent - 1) * std::abs(axis.strides[operand]);
  }
  return std::in_range<int32_t>(span) ? std::optional(tensor) : std::nullopt;
}

bool RepeatsRows(const Layout& layout, int operand) {
  return std::any_of(
      layout.outer.axes, layout.outer.axes + layout.outer.rank,
      [operand](const auto& axis) { return axis.strides[operand] == 0; });
}

using Streams = std::array<int, Params::kStreams>;

// What is not repeated comes from farthest away, and so goes first.
Streams StreamsOf(const Elementwise& step, const Layout& layout,
                  DataType type) {
  Streams streams = {-1, -1};
  int count = 0;
  if (type == DataType::kBool) {
    // In the order of the truth table.
    std::iota(streams.begin(), streams.begin() + step.inputs.size(), 0);
    return streams;
  }
  for (const bool repeats : {false, true}) {
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      if (count < Params::kStreams && step.inputs[i].type == type &&
          layout.row.strides[i] != 0 && RepeatsRows(layout, i) == repeats)
        streams[count++] = i;
    }
  }
  return streams;
}

// Empty if no kernel has the step's types and program.
std::optional<PipelineMatch> MatchOf(const Elementwise& step,
                                     const Program& program,
                                     const Layout& layout, DataType type) {
  const auto suits = [type](DataType other) {
    return other == type || other == DataType::kFloat32;
  };
  InputSet scalars;
  for (int i = 0; i < program.input_count; ++i) {
    scalars[i] = layout.row.strides[i] == 0;
    const DataType input = step.inputs[i].type;
    if (scalars[i] ? !IsKernelFloat(input) : !suits(input)) return std::nullopt;
  }
  if (type == DataType::kBool) {
    const std::optional<uint8_t> table = TruthTableOf(program);
    if (!table.has_value()) return std::nullopt;
    PipelineMatch match = {.params = {.truth_table = *table}};
    match.inputs.fill(-1);
    return match;
  }
  const DataType out = step.out.type;
  if (type != DataType::kFloat32 && out != DataType::kBool && !suits(out))
    return std::nullopt;
  return MatchPipeline(program, scalars, type, out);
}

absl::Status LaunchPipeline(Frame& frame, const Elementwise& step,
                            DataType type, const PipelineMatch& match,
                            const Streams& streams) {
  const auto read = [&](int input) {
    return input < 0 ? In<std::byte>() : frame.Read(step.inputs[input]);
  };
  std::array<In<std::byte>, Params::kStages> late;
  for (int stage = 0; stage < Params::kStages; ++stage) {
    if (match.params.operands[stage].kind >= Operand::kScalar)
      late[stage] = read(match.inputs[stage]);
  }
  Params params = match.params;
  if (!match.ends_rounded) params.overflow = frame.OverflowFlag(step.out);
  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      BlockShape(DivideRoundingUp(params.vectors, kBlockVectors),
                 Params::kThreads));
  return frame.recorder().Launch("elementwise", PipelineKernelFor(type), shape,
                                 read(streams[0]), read(streams[1]), late[0],
                                 late[1], late[2], late[3], late[4], late[5],
                                 frame.Write(step.out), params);
}

}  // namespace

Offer OfferPipeline(const Target& target, const Elementwise& elementwise,
                    const Program& program) {
  const View& out = elementwise.out;
  const Layout layout = LayoutOf(elementwise);
  const DataType type = KernelTypeOf(elementwise, layout);
  const int lanes = kChunkBytes / SizeOf(type);
  if (layout.row.extent % lanes != 0 || layout.outer.rank >= Params::kAxes)
    return Decline();
  std::optional<PipelineMatch> match =
      MatchOf(elementwise, program, layout, type);
  const auto output = TensorOf(target, out, layout, kOutput, lanes);
  if (!match || !output) return Decline();

  Params& params = match->params;
  params.vectors = static_cast<uint32_t>(out.count() / lanes);
  params.extents[0] = Divisor(layout.row.extent / lanes);
  for (int i = 0; i < std::min(layout.outer.rank, Params::kAxes - 2); ++i)
    params.extents[i + 1] = Divisor(layout.outer.axes[i].extent);
  params.output = *output;
  params.output_type = out.type;
  std::array<Params::Tensor, kMaxExpressionInputs> tensors;
  for (int i = 0; i < program.input_count; ++i) {
    const auto tensor =
        TensorOf(target, elementwise.inputs[i], layout, i, lanes);
    if (!tensor) return Decline();
    tensors[i] = *tensor;
  }
  const Streams streams = StreamsOf(elementwise, layout, type);
  for (const int input : streams) {
    if (input >= 0) params.stream_tensors[params.streams++] = tensors[input];
  }
  for (int stage = 0; stage < Params::kStages; ++stage) {
    const int input = match->inputs[stage];
    if (input < 0) continue;
    Operand& operand = params.operands[stage];
    operand.type = elementwise.inputs[input].type;
    operand.tensor = tensors[input];
    if (input == streams[0]) {
      operand.kind = Operand::kFirstStream;
    } else if (input == streams[1]) {
      operand.kind = Operand::kSecondStream;
    } else if (layout.row.strides[input] == 0) {
      operand.kind = Operand::kScalar;
    } else {
      operand.kind =
          operand.type == type ? Operand::kVector : Operand::kWideVector;
    }
  }
  return {[&elementwise, type, match = *match, streams](Frame& frame) {
    return LaunchPipeline(frame, elementwise, type, match, streams);
  }};
}

}  // namespace graphlease::kernels
