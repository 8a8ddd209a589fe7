#include "src/kernels/elementwise/elementwise.h"

#include <algorithm>
#include <array>

#include "absl/container/inlined_vector.h"
#include "src/base/status_macros.h"
#include "src/kernels/device/indexer.h"
#include "src/kernels/elementwise/comparisons.h"
#include "src/kernels/elementwise/expression_kernel.h"
#include "src/kernels/elementwise/few_integers.h"
#include "src/kernels/elementwise/move.h"
#include "src/kernels/elementwise/pipeline.h"
#include "src/kernels/elementwise/program.h"
#include "src/kernels/elementwise/requantize.h"
#include "src/kernels/elementwise/transpose.h"
#include "src/kernels/elementwise/vectorized.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

bool FitsFloat(DataType type) {
  return IsKernelFloat(type) || type == DataType::kBool;
}

bool UsesOnlyFloats(const Elementwise& elementwise) {
  return FitsFloat(elementwise.out.type) &&
         std::ranges::all_of(
             elementwise.inputs,
             [](const View& input) { return FitsFloat(input.type); }) &&
         std::ranges::all_of(elementwise.expression, FitsFloat,
                             &Instruction::type);
}

absl::StatusOr<Program> ProgramOf(const Elementwise& elementwise) {
  absl::InlinedVector<DataType, kMaxExpressionInputs> input_types;
  for (const View& input : elementwise.inputs)
    input_types.push_back(input.type);
  return Compile(elementwise.expression, input_types);
}

size_t SharedBytesOfThread(const ExpressionKernel& kernel,
                           const Program& program) {
  return static_cast<size_t>(kernel.slot_bytes) *
         (program.input_count + program.step_count);
}

// Rows that are shorter would leave most of a thread's elements idle.
bool SuitsLargeGeneral(const Target& target, const Elementwise& elementwise,
                       const Program& program, int64_t row_length) {
  const ExpressionKernel kernel = LargeGeneralExpressionKernel();
  return elementwise.out.count() >= int64_t{kernel.elements_per_thread} *
                                        kLargeGeneralThreads * 2 *
                                        target.device().multiprocessors &&
         2 * row_length >= kernel.elements_per_thread &&
         kLargeGeneralThreads * SharedBytesOfThread(kernel, program) <=
             target.device().max_shared_bytes_per_block;
}

absl::Status Interpret(Frame& frame, const Elementwise& elementwise) {
  GL_ASSIGN_OR_RETURN(const Program program, ProgramOf(elementwise));
  const View& output = elementwise.out;
  Traversal rows(output.dims);
  for (int i = 0; i < program.input_count; ++i)
    rows.Set(i, elementwise.inputs[i]);
  rows.Set(ExpressionParams::kOutput, output);
  rows.Merge();
  const Traversal::Axis row = rows.PopInnermost();

  const bool floats = UsesOnlyFloats(elementwise);
  const bool is_large =
      !floats && SuitsLargeGeneral(frame, elementwise, program, row.extent);
  ExpressionKernel kernel =
      floats ? FloatExpressionKernel() : GeneralExpressionKernel();
  if (is_large) kernel = LargeGeneralExpressionKernel();
  ExpressionParams params = {.threads_per_row = DivideRoundingUp(
                                 row.extent, kernel.elements_per_thread),
                             .row_length = row.extent,
                             .overflow = frame.OverflowFlag(output),
                             .program = program};
  params.threads = rows.count() * params.threads_per_row;
  rows.Fill(params.rows);

  const auto describe = [&](int operand, const View& view) {
    const DataType type = view.type;
    const int quad_bytes = 4 * SizeOf(type);
    const bool quads = floats && IsFloat(type) &&
                       row.strides[operand] == SizeOf(type) &&
                       rows.IsAligned(operand, quad_bytes) &&
                       frame.IsAligned(view, quad_bytes);
    params.operands[operand] = {type, quads, row.strides[operand]};
  };
  std::array<In<std::byte>, kMaxExpressionInputs> inputs;
  for (int i = 0; i < program.input_count; ++i) {
    inputs[i] = frame.Read(elementwise.inputs[i]);
    describe(i, elementwise.inputs[i]);
  }
  describe(ExpressionParams::kOutput, output);

  GL_ASSIGN_OR_RETURN(
      LaunchShape shape,
      is_large
          ? BlockShape(DivideRoundingUp(params.threads, kLargeGeneralThreads),
                       kLargeGeneralThreads)
          : FlatShape(params.threads));
  params.block_threads = shape.block.x;
  // So few blocks would spend most of their time fetching instructions.
  constexpr unsigned kMaxRehearsingBlocks = 32;
  if (!is_large && shape.grid.x <= kMaxRehearsingBlocks)
    shape.block.x += kWarpSize;
  shape.shared_bytes = shape.block.x * SharedBytesOfThread(kernel, program);
  return frame.recorder().Launch(
      "elementwise", kernel.function, shape, inputs[0], inputs[1], inputs[2],
      inputs[3], inputs[4], inputs[5], frame.Write(output), params);
}

// Null unless the step only moves the bits of that input.
const View* CopiedInput(const Elementwise& elementwise) {
  if (!IsCopy(elementwise)) return nullptr;
  const Instruction& load = elementwise.expression[0];
  const View& from = elementwise.inputs[load.operands[0]];
  // A program holds all kernel floats alike, so such a load rounds nothing.
  const bool loads_exactly =
      from.type == load.type ||
      (IsKernelFloat(from.type) && IsKernelFloat(load.type));
  return loads_exactly && from.type == elementwise.out.type ? &from : nullptr;
}

Offer OfferTranspose(const Target& target, const Elementwise& elementwise) {
  const View* const from = CopiedInput(elementwise);
  const View& to = elementwise.out;
  if (from == nullptr || !FillsDevice(target, to) || !SuitsTiles(*from, to))
    return Decline();
  return {
      [from, &to](Frame& frame) { return LaunchTranspose(frame, *from, to); }};
}

Offer OfferStraightLine(const Target& target, const Elementwise& elementwise) {
  if (CopiedInput(elementwise) != nullptr || !UsesOnlyFloats(elementwise))
    return Decline();
  return OfferPipeline(target, elementwise, ProgramOf(elementwise).value());
}

Offer OfferLarge(const Target& target, const Elementwise& elementwise) {
  if (!FillsDevice(target, elementwise.out)) return Decline();
  if (const View* const from = CopiedInput(elementwise))
    return OfferVectorizedCopy(target, *from, elementwise.out);
  if (!UsesOnlyFloats(elementwise)) return Decline();
  return OfferVectorized(target, elementwise, ProgramOf(elementwise).value());
}

Offer OfferCopy(const Target& /*target*/, const Elementwise& elementwise) {
  const View* const from = CopiedInput(elementwise);
  if (from == nullptr) return Decline("it computes or converts");
  return {[from, &to = elementwise.out](Frame& frame) {
    return LaunchMove(frame, "copy", *from, nullptr, to, {});
  }};
}

absl::Status Check(const Target& target, const Elementwise& elementwise) {
  const Checker checker(target, "Elementwise");
  GL_RETURN_IF_ERROR(checker.CheckOutput("output", elementwise.out));
  for (const View& input : elementwise.inputs) {
    GL_RETURN_IF_ERROR(
        checker.Check("input", input, {.dims = elementwise.out.dims}));
  }
  return ProgramOf(elementwise).status();
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target,
                              const Elementwise& elementwise) {
  static constexpr Candidate<Elementwise> kCandidates[] = {
      {"mask from comparisons", OfferComparisons},
      {"padding mask", OfferPaddingMask},
      {"requantizing elementwise", OfferRequantize},
      {"tiled transpose", OfferTranspose},
      {"straight-line elementwise", OfferStraightLine},
      {"vectorized elementwise", OfferLarge},
      {"strided copy", OfferCopy},
      {"elementwise on a few integers", OfferFewIntegers},
      {"fused elementwise", Always<Interpret>}};
  GL_RETURN_IF_ERROR(Check(target, elementwise));
  return FirstThatApplies(kCandidates, target, elementwise);
}

absl::Status Copy(Frame& frame, const View& from, const View& to) {
  return Launch(frame, MakeCopy(from, to));
}

absl::Status CopyBytes(Recorder& recorder, const In<std::byte>& from,
                       const Out<std::byte>& to) {
  // A copy is the same on every card.
  Frame frame(recorder, kH100);
  const Dims dims = {static_cast<int64_t>(from.size())};
  const View source = DenseView(frame.AddInput(from), DataType::kUInt8, dims);
  return Copy(frame, source,
              DenseView(frame.AddOutput(to), DataType::kUInt8, dims));
}

}  // namespace graphlease::kernels
