#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/host/emitter.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// Whether it costs little to repeat for each element that it is broadcast to.
bool IsCheap(const Elementwise& step) {
  return std::ranges::none_of(step.expression, IsCostly, &Instruction::opcode);
}

// Whether a large step of floats would compute each of the producer's values
// many times over. Without that it is a plain copy, or a short program.
bool SpreadsWidely(const Elementwise& step, const Elementwise& producer) {
  constexpr int64_t kLarge = 1 << 19;
  constexpr int64_t kManyTimes = 8;
  const int64_t count = step.out.count();
  if (count < kLarge || count < kManyTimes * producer.out.count() ||
      !IsFloat(step.out.type) ||
      (IsCopy(producer) && IsFloat(producer.inputs[0].type)) ||
      producer.expression.back().opcode == Opcode::kNeg)
    return false;
  const auto is_other_float = [&producer](const View& input) {
    return IsFloat(input.type) && input.buffer != producer.out.buffer;
  };
  return std::ranges::any_of(step.inputs, is_other_float) ||
         (IsCopy(step) && step.out.type == producer.out.type);
}

// Appends the program of `source` to `fused`, with `read` supplying the value
// of each kInput. Returns the number of its last value.
uint8_t AppendProgram(const Elementwise& source, Elementwise& fused,
                      const std::function<uint8_t(const Instruction&)>& read) {
  std::vector<uint8_t> renumbered;
  for (Instruction instruction : source.expression) {
    if (instruction.opcode == Opcode::kInput) {
      renumbered.push_back(read(instruction));
      continue;
    }
    for (int i = 0; i < OperandCount(instruction.opcode); ++i)
      instruction.operands[i] = renumbered[instruction.operands[i]];
    renumbered.push_back(fused.expression.size());
    fused.expression.push_back(instruction);
  }
  return renumbered.back();
}

// `consumer` with its input number `input` computed in place by `producer`.
std::optional<Elementwise> Inline(Elementwise producer,
                                  const Elementwise& consumer, int input) {
  const View& reader = consumer.inputs[input];
  if (reader.count() > producer.out.count() && !IsCheap(producer))
    return std::nullopt;
  for (View& view : producer.inputs) {
    std::optional<View> composed = Compose(view, reader);
    if (!composed.has_value()) return std::nullopt;
    view = *std::move(composed);
  }
  Elementwise fused{.out = consumer.out};
  const auto read_from = [&fused](const Elementwise& step,
                                  const Instruction& load) {
    return AppendInput(fused, step.inputs[load.operands[0]], load.type);
  };
  const uint8_t result = AppendProgram(
      producer, fused,
      [&](const Instruction& load) { return read_from(producer, load); });
  AppendProgram(consumer, fused, [&](const Instruction& load) -> uint8_t {
    if (load.operands[0] != input) return read_from(consumer, load);
    if (fused.expression[result].type == load.type) return result;
    // The conversion that the store between the two would have made.
    fused.expression.push_back({Opcode::kCast, load.type, {result}});
    return fused.expression.size() - 1;
  });
  if (fused.inputs.size() > kMaxExpressionInputs ||
      fused.expression.size() > kMaxExpressionLength)
    return std::nullopt;
  return fused;
}

// The same step with its last axis in rows of `width`, which can make it
// readable from a producer that has such rows.
std::optional<Elementwise> SplitRows(Elementwise step, int64_t width) {
  Dims dims = step.out.dims;
  if (dims.empty() || dims.size() == kMaxRank || dims.back() <= width ||
      dims.back() % width != 0)
    return std::nullopt;
  dims.back() /= width;
  dims.push_back(width);
  for (View& view : step.inputs) view = Reshape(view, dims).value();
  step.out = Reshape(step.out, dims).value();
  return step;
}

// Whether `step` only copies the producer's result into a Concat, which
// WriteDirectly() will have the producer do. Until then that may yet become the
// epilogue of a convolution.
bool JoinsConcatenation(const Draft& draft, const Elementwise& step,
                        const Elementwise& producer) {
  if (!IsCopy(step) || step.out.type != producer.out.type ||
      !draft.Is(BufferKind::kScratch, step.out) ||
      step.out.count() == draft.buffers[step.out.buffer].count)
    return false;
  const std::optional<View> to = Destination(draft, step);
  return to.has_value() && Reshape(*to, producer.out.dims).has_value();
}

bool TestsForInfinity(const Elementwise& step) {
  const auto is_infinite = [&step](uint8_t value) {
    const Instruction& operand = step.expression[value];
    return operand.opcode == Opcode::kConstant && std::isinf(operand.real);
  };
  return std::ranges::any_of(step.expression, [&](const Instruction& each) {
    return each.type == DataType::kBool && OperandCount(each.opcode) == 2 &&
           (is_infinite(each.operands[0]) || is_infinite(each.operands[1]));
  });
}

// A test for infinity must see the overflow of a model's own 16-bit result, so
// there that is rounded as its store would have done.
Elementwise AsReadBy(const Draft& draft, const Elementwise& consumer,
                     Elementwise producer) {
  const View& out = producer.out;
  const bool may_overflow = producer.expression.back().opcode >= Opcode::kSqrt;
  if (IsFloat(out.type) && SizeOf(out.type) == 2 && may_overflow &&
      !draft.buffers[out.buffer].narrowed && TestsForInfinity(consumer)) {
    const auto result = static_cast<uint8_t>(producer.expression.size() - 1);
    producer.expression.push_back({Opcode::kCast, out.type, {result}});
  }
  return producer;
}

bool InlineOneInput(Dataflow& flow, int index) {
  const Elementwise& consumer = *flow.Get<Elementwise>(index);
  for (int input = 0; input < std::ssize(consumer.inputs); ++input) {
    const auto* producer = flow.Producer<Elementwise>(consumer.inputs[input]);
    if (producer == nullptr ||
        flow.SoleReader(consumer.inputs[input]) != index ||
        JoinsConcatenation(flow.draft(), consumer, *producer) ||
        SpreadsWidely(consumer, *producer))
      continue;
    const auto inline_into = [&](const Elementwise& step) {
      return Inline(AsReadBy(flow.draft(), step, *producer), step, input);
    };
    std::optional<Elementwise> fused = inline_into(consumer);
    if (!fused.has_value() && producer->out.rank() > 0) {
      if (const auto split = SplitRows(consumer, producer->out.dims.back()))
        fused = inline_into(*split);
    }
    if (fused.has_value()) {
      flow.Replace(index, *std::move(fused));
      return true;
    }
  }
  return false;
}

// Whether its result, though a double, always fits a float.
bool StaysFloat(const Elementwise& step, const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kInput:
      return IsComputeFloat(step.inputs[instruction.operands[0]].type);
    case Opcode::kCast:
      return IsFloat(step.expression[instruction.operands[0]].type);
    case Opcode::kConstant:
      return static_cast<float>(instruction.real) == instruction.real;
    case Opcode::kAbs:
    case Opcode::kNeg:
    case Opcode::kMin:
    case Opcode::kMax:
      return true;
    default:
      return false;
  }
}

// PyTorch's exporter casts to double before IsInf. Doubles need a slower
// kernel.
void AvoidDoubles(Elementwise& step) {
  const auto is_double = [](const Instruction& each) {
    return each.type == DataType::kFloat64;
  };
  for (const Instruction& each : step.expression) {
    if (is_double(each) && !StaysFloat(step, each)) return;
  }
  for (Instruction& each : step.expression) {
    if (is_double(each)) each.type = DataType::kFloat32;
  }
}

}  // namespace

void FuseElementwiseChains(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  // Going backward, a value with two readers comes to have one once both have
  // been absorbed.
  for (int index = flow.size() - 1; index >= 0; --index) {
    if (flow.Get<Elementwise>(index) == nullptr) continue;
    while (InlineOneInput(flow, index)) {
    }
    AvoidDoubles(std::get<Elementwise>(draft.steps[index].operation));
  }
}

}  // namespace graphlease::model
