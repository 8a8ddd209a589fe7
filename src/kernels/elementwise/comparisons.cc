#include "src/kernels/elementwise/comparisons.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "src/base/status_macros.h"
#include "src/kernels/elementwise/comparisons_kernel.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

using Params = ComparisonParams;

// What an instruction gives, if the kernel can express it.
struct Meaning {
  // Of an int64.
  std::optional<Params::Side> side;
  // Of a bool, as Params::truth. A float is values[1] there and else values[0].
  std::optional<uint64_t> truth;
  std::array<float, 2> values = {0, 1};
};

bool IsOneValue(const Params::Side& side) {
  return side.b.input < 0 && side.b.constant == 0 && !side.is_absolute;
}

class Translator {
 public:
  explicit Translator(const Elementwise& step) : step_(step) {}

  std::optional<Params> Translate() && {
    for (const Instruction& instruction : step_.expression) {
      const Meaning& meaning = meanings_.emplace_back(Of(instruction));
      if (!meaning.side.has_value() && !meaning.truth.has_value())
        return std::nullopt;
    }
    auto [side, truth, values] = meanings_.back();
    if (!truth.has_value()) return std::nullopt;
    const int numbers = 1 << params_.test_count;
    const uint64_t all = ~uint64_t{0} >> (64 - numbers);
    if (2 * std::popcount(*truth & all) > numbers) {
      truth = ~*truth;
      std::swap(values[0], values[1]);
    }
    params_.truth = *truth & all;
    std::ranges::copy(values, params_.values);
    return params_;
  }

 private:
  Meaning Test(Opcode opcode, const Params::Side& left,
               const Params::Side& right) {
    if (params_.test_count == Params::kMaxTests) return {};
    uint64_t truth = 0;
    for (uint64_t number = 0; number < 64; ++number)
      truth |= (number >> params_.test_count & 1) << number;
    params_.tests[params_.test_count++] = {opcode, left, right};
    return {.truth = truth};
  }

  Meaning IsNotZero(const Params::Side& side) {
    Meaning meaning = Test(Opcode::kEqual, side, {});
    if (meaning.truth.has_value()) meaning.truth = ~*meaning.truth;
    return meaning;
  }

  Meaning OfInput(int input, DataType type) {
    const DataType stored = step_.inputs[input].type;
    if (stored != DataType::kInt64 && stored != DataType::kBool) return {};
    const Params::Side side = {{input}};
    if (type == DataType::kInt64) return {.side = side};
    return type == DataType::kBool ? IsNotZero(side) : Meaning();
  }

  static Meaning OfConstant(const Instruction& constant) {
    if (constant.type == DataType::kInt64)
      return {.side = Params::Side{{.constant = constant.integer}}};
    if (constant.type == DataType::kBool)
      return {.truth = constant.integer != 0 ? ~uint64_t{0} : 0};
    if (!IsKernelFloat(constant.type)) return {};
    const auto value = static_cast<float>(constant.real);
    return {.truth = 0, .values = {value, value}};
  }

  Meaning OfIntegers(const Instruction& instruction, Params::Side a,
                     const std::optional<Params::Side>& b) {
    switch (instruction.opcode) {
      case Opcode::kCast:
        if (instruction.type == DataType::kBool) return IsNotZero(a);
        return instruction.type == DataType::kInt64 ? Meaning{a} : Meaning();
      case Opcode::kAbs:
        a.is_absolute = true;
        return {a};
      case Opcode::kAdd:
      case Opcode::kSub:
        if (!b.has_value() || !IsOneValue(a) || !IsOneValue(*b)) return {};
        return {Params::Side{a.a, b->a, instruction.opcode == Opcode::kAdd}};
      case Opcode::kEqual:
      case Opcode::kLess:
      case Opcode::kLessOrEqual:
        return b.has_value() ? Test(instruction.opcode, a, *b) : Meaning();
      default:
        return {};
    }
  }

  Meaning Of(const Instruction& instruction) {
    const auto [first, second, third] = instruction.operands;
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::kInput) return OfInput(first, instruction.type);
    if (opcode == Opcode::kConstant) return OfConstant(instruction);
    const Meaning a = meanings_[first];
    const Meaning b = OperandCount(opcode) > 1 ? meanings_[second] : a;
    if (a.side.has_value()) return OfIntegers(instruction, *a.side, b.side);
    if (!b.truth.has_value()) return {};
    const DataType from = step_.expression[first].type;
    const bool gives_bool = instruction.type == DataType::kBool;
    if (opcode == Opcode::kCast) {
      // Only the store may round.
      const bool is_exact = from == DataType::kBool
                                ? gives_bool || IsKernelFloat(instruction.type)
                                : instruction.type == DataType::kFloat32 ||
                                      IsStoredAs(instruction);
      return is_exact ? a : Meaning();
    }
    if (from != DataType::kBool) return {};
    if (opcode == Opcode::kNot) return {.truth = ~*a.truth};
    if (opcode == Opcode::kAnd) return {.truth = *a.truth & *b.truth};
    if (opcode == Opcode::kOr) return {.truth = *a.truth | *b.truth};
    if (opcode == Opcode::kXor) return {.truth = *a.truth ^ *b.truth};
    if (opcode != Opcode::kSelect) return {};
    const Meaning& c = meanings_[third];
    if (!c.truth.has_value()) return {};
    if (!gives_bool) return Selected(*a.truth, b, c);
    return {.truth = (*a.truth & *b.truth) | (~*a.truth & *c.truth)};
  }

  bool IsStoredAs(const Instruction& cast) const {
    return &cast == &step_.expression.back() && cast.type == step_.out.type;
  }

  // Empty if that makes more than two values.
  static Meaning Selected(uint64_t condition, const Meaning& yes,
                          const Meaning& no) {
    const std::pair<uint64_t, float> cases[] = {
        {condition & ~*yes.truth, yes.values[0]},
        {condition & *yes.truth, yes.values[1]},
        {~condition & ~*no.truth, no.values[0]},
        {~condition & *no.truth, no.values[1]}};
    std::vector<uint32_t> seen;
    for (const auto& [where, value] : cases) {
      const auto bits = std::bit_cast<uint32_t>(value);
      if (where != 0 && std::ranges::count(seen, bits) == 0)
        seen.push_back(bits);
    }
    if (seen.size() > 2) return {};
    Meaning result = {.truth = 0,
                      .values = {std::bit_cast<float>(seen.front()),
                                 std::bit_cast<float>(seen.back())}};
    for (const auto& [where, value] : cases) {
      if (std::bit_cast<uint32_t>(value) == seen.back()) *result.truth |= where;
    }
    return result;
  }

  const Elementwise& step_;
  Params params_ = {};
  std::vector<Meaning> meanings_;
};

absl::Status LaunchComparisons(Frame& frame, const Elementwise& step,
                               Params params) {
  const View& out = step.out;
  Traversal batch(Leading(out.dims, out.rank() - 2));
  const auto describe = [&](int operand, const View& view) {
    batch.Set(operand, view);
    params.matrices[operand] = {ByteStride(view, -2), ByteStride(view, -1),
                                view.type == DataType::kBool};
  };
  std::array<In<std::byte>, kMaxExpressionInputs> inputs;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    describe(i, step.inputs[i]);
    inputs[i] = frame.Read(step.inputs[i]);
  }
  describe(Params::kOutput, out);
  batch.Merge();
  batch.Fill(params.batch);
  params.rows = static_cast<int>(out.dims[out.rank() - 2]);
  params.columns = static_cast<int>(out.dims.back());
  params.row_blocks =
      static_cast<int>(DivideRoundingUp(params.rows, Params::kRows));
  params.output_type = out.type;
  GL_ASSIGN_OR_RETURN(
      LaunchShape shape,
      BlockShape(batch.count() * params.row_blocks, Params::kThreads));
  constexpr int64_t kBlocksPerMultiprocessor = 16;
  shape.grid.y = std::clamp<int64_t>(
      kBlocksPerMultiprocessor * frame.device().multiprocessors / shape.grid.x,
      1, DivideRoundingUp(params.columns, Params::kThreads));
  return frame.recorder().Launch(
      "comparisons", GetComparisonKernel(), shape, inputs[0], inputs[1],
      inputs[2], inputs[3], inputs[4], inputs[5], frame.Write(out), params);
}

// These kernels report no overflow.
std::optional<Params> Translate(const Target& target, const Elementwise& step) {
  constexpr float kLargestFloat16 = 65504;
  std::optional<Params> params = Translator(step).Translate();
  const auto overflows = [](float value) {
    return std::isfinite(value) && std::abs(value) > kLargestFloat16;
  };
  if (params.has_value() && target.FactsOf(step.out).is_narrowed &&
      std::ranges::any_of(params->values, overflows))
    return std::nullopt;
  return params;
}

}  // namespace

Offer OfferComparisons(const Target& target, const Elementwise& step) {
  const View& out = step.out;
  if (!FillsDevice(target, out) || out.rank() < 2 ||
      (!IsKernelFloat(out.type) && out.type != DataType::kBool))
    return Decline();
  const int64_t rows = out.dims[out.rank() - 2];
  const int64_t columns = out.dims.back();
  if (rows < Params::kRows || columns < Params::kThreads / 2 ||
      std::max(rows, columns) > int64_t{1} << 30 || out.strides.back() != 1 ||
      std::ranges::count(step.inputs, DataType::kInt64, &View::type) == 0)
    return Decline();
  const std::optional<Params> params = Translate(target, step);
  if (!params.has_value()) return Decline();
  return {[&step, params = *params](Frame& frame) {
    return LaunchComparisons(frame, step, params);
  }};
}

Offer OfferPaddingMask(const Target& target, const Elementwise& step) {
  const View& out = step.out;
  if (step.inputs.size() != 1 || IsFloat(step.inputs[0].type) ||
      !IsKernelFloat(out.type) || FillsDevice(target, out) || !IsDense(out) ||
      !IsDense(step.inputs[0]))
    return Decline();
  const std::optional<Params> general = Translate(target, step);
  if (!general.has_value() || general->test_count != 1) return Decline();
  const auto& [opcode, left, right] = general->tests[0];
  if (opcode != Opcode::kEqual || !IsOneValue(left) || !IsOneValue(right) ||
      left.a.input != 0 || right.a.input >= 0)
    return Decline();
  const View& in = step.inputs[0];
  const PaddingMaskParams params = {
      .count = static_cast<int>(out.count()),
      .is_bool = in.type == DataType::kBool,
      .output_type = out.type,
      .input_start = ByteOffset(in),
      .output_start = ByteOffset(out),
      .constant = right.a.constant,
      .values = {general->values[general->truth & 1],
                 general->values[general->truth >> 1]}};
  return {[&in, &out, params](Frame& frame) -> absl::Status {
    GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.count));
    return frame.recorder().Launch("padding_mask", GetPaddingMaskKernel(),
                                   shape, frame.Read(in), frame.Write(out),
                                   params);
  }};
}

}  // namespace graphlease::kernels
