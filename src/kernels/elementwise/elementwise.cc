#include "src/kernels/elementwise/elementwise.h"

#include <algorithm>
#include <array>

#include "absl/container/inlined_vector.h"
#include "src/base/status_macros.h"
#include "src/kernels/device/indexer.h"
#include "src/kernels/elementwise/expression_kernel.h"
#include "src/kernels/elementwise/move.h"
#include "src/kernels/elementwise/program.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

bool FitsFloat(DataType type) {
  return IsKernelFloat(type) || type == DataType::kBool;
}

bool UsesOnlyFloats(const Elementwise& elementwise) {
  return FitsFloat(elementwise.output.layout.type) &&
         std::ranges::all_of(
             elementwise.inputs,
             [](const Input& input) { return FitsFloat(input.layout.type); }) &&
         std::ranges::all_of(elementwise.expression, FitsFloat,
                             &Instruction::type);
}

absl::Status Interpret(Recorder& recorder, const Elementwise& elementwise,
                       const Program& program) {
  const Output& output = elementwise.output;
  Traversal rows(output.layout.dims);
  for (int i = 0; i < program.input_count; ++i)
    rows.Set(i, elementwise.inputs[i].layout);
  rows.Set(ExpressionParams::kOutput, output.layout);
  rows.Merge();
  const Traversal::Axis row = rows.PopInnermost();

  const bool floats = UsesOnlyFloats(elementwise);
  const ExpressionKernel kernel =
      floats ? FloatExpressionKernel() : GeneralExpressionKernel();
  ExpressionParams params = {.threads_per_row = DivideRoundingUp(
                                 row.extent, kernel.elements_per_thread),
                             .row_length = row.extent,
                             .program = program};
  params.threads = rows.count() * params.threads_per_row;
  rows.Fill(params.rows);

  const auto describe = [&](int operand, const In<std::byte>& buffer,
                            DataType type) {
    const int quad_bytes = 4 * SizeOf(type);
    const bool quads = floats && IsFloat(type) &&
                       row.strides[operand] == SizeOf(type) &&
                       rows.IsAligned(operand, quad_bytes) &&
                       recorder.IsAligned(buffer, quad_bytes);
    params.operands[operand] = {type, quads, row.strides[operand]};
  };
  std::array<In<std::byte>, kMaxExpressionInputs> inputs;
  for (int i = 0; i < program.input_count; ++i) {
    inputs[i] = elementwise.inputs[i].buffer;
    describe(i, inputs[i], elementwise.inputs[i].layout.type);
  }
  describe(ExpressionParams::kOutput, output.buffer, output.layout.type);

  GL_ASSIGN_OR_RETURN(LaunchShape shape, FlatShape(params.threads));
  params.block_threads = shape.block.x;
  // So few blocks would spend most of their time fetching instructions.
  constexpr unsigned kMaxRehearsingBlocks = 32;
  if (shape.grid.x <= kMaxRehearsingBlocks) shape.block.x += kWarpSize;
  shape.shared_bytes = size_t{shape.block.x} * kernel.slot_bytes *
                       (program.input_count + program.step_count);
  return recorder.Launch("elementwise", kernel.function, shape, inputs[0],
                         inputs[1], inputs[2], inputs[3], inputs[4], inputs[5],
                         output.buffer, params);
}

}  // namespace

absl::Status Launch(Recorder& recorder, const Elementwise& elementwise) {
  const Checker checker(recorder, "Elementwise");
  const Output& output = elementwise.output;
  GL_RETURN_IF_ERROR(checker.Check("output", output));
  absl::InlinedVector<DataType, kMaxExpressionInputs> input_types;
  for (const Input& input : elementwise.inputs) {
    GL_RETURN_IF_ERROR(
        checker.Check("input", input, {.dims = output.layout.dims}));
    input_types.push_back(input.layout.type);
  }
  GL_ASSIGN_OR_RETURN(const Program program,
                      Compile(elementwise.expression, input_types));
  if (ElementCount(output.layout.dims) == 0) return absl::OkStatus();

  const bool is_copy = program.step_count == 0 &&
                       input_types[program.result_slot] == output.layout.type;
  if (is_copy)
    return LaunchMove(recorder, "copy", elementwise.inputs[program.result_slot],
                      nullptr, output, {});
  return Interpret(recorder, elementwise, program);
}

absl::Status Copy(Recorder& recorder, const Input& from, const Output& to) {
  return Launch(recorder,
                Elementwise{{from}, {{Opcode::kInput, from.layout.type}}, to});
}

}  // namespace graphlease::kernels
