// Works back from the result, through the stages from the last to the first.

#include "src/kernels/elementwise/pipeline_match.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "src/tensor/expression.h"

namespace graphlease::kernels {
namespace {

using Params = PipelineParams;
using Function = Params::Function;
using Rare = Params::Rare;

class Matcher {
 public:
  Matcher(const Program& program, InputSet scalars, DataType type)
      : program_(program),
        scalars_(scalars),
        type_(type),
        at_(Source(program.result_slot)) {
    match_.inputs.fill(-1);
  }

  std::optional<PipelineMatch> Match(DataType output_type) {
    Params& params = match_.params;
    if (output_type == DataType::kBool) {
      if (!TakeComparison()) return std::nullopt;
    } else {
      match_.ends_rounded = TakeCast(output_type);
      TakeClamp(params.last_clamp);
      if (!TakeRare(Params::kResidual, Opcode::kMin, Rare::kMin))
        TakeOperand(Params::kResidual, /*adds=*/true);
    }
    // A SiLU is a product too.
    if (!TakeFunction()) {
      if (!TakeRare(Params::kGate, Opcode::kDiv, Rare::kDivide) &&
          !TakeRare(Params::kGate, Opcode::kMax, Rare::kMax))
        TakeOperand(Params::kGate, /*adds=*/false);
      params.rounds_function = TakeCast(type_);
      TakeFunction();
    }
    TakeClamp(params.first_clamp);
    params.rounds_argument = TakeCast(type_);
    TakeOperand(Params::kShift, /*adds=*/true);
    TakeOperand(Params::kScale, /*adds=*/false);
    TakeOperand(Params::kTerm, /*adds=*/true);
    if (!IsLeaf(at_)) return std::nullopt;
    SetOperand(Params::kStart, at_);
    return match_;
  }

 private:
  // Null unless the slot is the result of this opcode.
  const Program::Step* StepOf(int slot, Opcode opcode) const {
    if (slot < program_.input_count) return nullptr;
    const Program::Step& step = program_.steps[slot - program_.input_count];
    const bool gives_bool =
        opcode >= Opcode::kEqual && opcode <= Opcode::kLessOrEqual;
    return step.opcode == opcode && IsFloat(step.type) != gives_bool ? &step
                                                                     : nullptr;
  }

  // Looks through casts to fp32, which change nothing.
  int Source(int slot) const {
    const Program::Step* const cast = StepOf(slot, Opcode::kCast);
    return cast != nullptr && cast->type == DataType::kFloat32 &&
                   IsFloat(cast->operand_type)
               ? Source(cast->slots[0])
               : slot;
  }

  std::optional<float> ConstantOf(int slot) const {
    const Program::Step* const step = StepOf(slot, Opcode::kConstant);
    if (step == nullptr) return std::nullopt;
    return static_cast<float>(step->constant.real);
  }

  // A constant or an input. An input that is one value along each row may have
  // been negated, and then rounded.
  struct Leaf {
    int slot;
    bool negates = false;
    bool rounds = false;
  };

  std::optional<Leaf> LeafOf(int slot) const {
    if (slot < program_.input_count || ConstantOf(slot).has_value())
      return Leaf{slot};
    Leaf leaf = {slot};
    const Program::Step* const cast = StepOf(slot, Opcode::kCast);
    leaf.rounds = cast != nullptr && cast->type == type_;
    if (leaf.rounds) leaf.slot = Source(cast->slots[0]);
    const Program::Step* const negation = StepOf(leaf.slot, Opcode::kNeg);
    leaf.negates = negation != nullptr;
    if (leaf.negates) leaf.slot = Source(negation->slots[0]);
    return leaf.slot < program_.input_count && scalars_[leaf.slot]
               ? std::optional(leaf)
               : std::nullopt;
  }

  bool IsLeaf(int slot) const { return LeafOf(slot).has_value(); }

  std::pair<int, int> OperandsOf(const Program::Step& step) const {
    return {Source(step.slots[0]), Source(step.slots[1])};
  }

  void SetOperand(Params::Stage stage, int slot) {
    Params::Operand& operand = match_.params.operands[stage];
    const Leaf leaf = LeafOf(slot).value();
    if (const std::optional<float> constant = ConstantOf(slot)) {
      operand.kind = Params::Operand::kConstant;
      operand.constant = *constant;
    } else {
      match_.inputs[stage] = leaf.slot;
      operand.negates = leaf.negates;
      operand.rounds = leaf.rounds;
    }
  }

  bool TakeCast(DataType type) {
    const Program::Step* const cast = StepOf(at_, Opcode::kCast);
    if (cast == nullptr || cast->type != type || !IsFloat(cast->operand_type))
      return false;
    at_ = Source(cast->slots[0]);
    return true;
  }

  // A term that is added or subtracted, or else a factor.
  void TakeOperand(Params::Stage stage, bool adds) {
    const Program::Step* step = StepOf(at_, adds ? Opcode::kAdd : Opcode::kMul);
    if (step == nullptr && adds) step = StepOf(at_, Opcode::kSub);
    if (step == nullptr) return;
    const bool subtracts = step->opcode == Opcode::kSub;
    auto [first, second] = OperandsOf(*step);
    if (!subtracts && !IsLeaf(second)) std::swap(first, second);
    if (!IsLeaf(second)) return;
    SetOperand(stage, second);
    match_.params.operands[stage].subtracts = subtracts;
    at_ = first;
  }

  // `mirrored` is the same with the operands exchanged, if there is such a one.
  bool TakeRare(Params::Stage stage, Opcode opcode, Rare rare,
                Rare mirrored = Rare::kNone) {
    const Program::Step* const step = StepOf(at_, opcode);
    if (step == nullptr) return false;
    auto [first, second] = OperandsOf(*step);
    if (!IsLeaf(second)) {
      std::swap(first, second);
      rare = mirrored;
    }
    // A constant lower bound is cheaper in the clamp.
    if (rare == Rare::kNone || !IsLeaf(second) ||
        (rare == Rare::kMax && ConstantOf(second).has_value()))
      return false;
    SetOperand(stage, second);
    match_.params.operands[stage].rare = rare;
    at_ = first;
    return true;
  }

  bool TakeComparison() {
    constexpr Params::Stage kStage = Params::kResidual;
    return TakeRare(kStage, Opcode::kEqual, Rare::kEqual, Rare::kEqual) ||
           TakeRare(kStage, Opcode::kLess, Rare::kLess, Rare::kGreater) ||
           TakeRare(kStage, Opcode::kLessOrEqual, Rare::kLessOrEqual,
                    Rare::kGreaterOrEqual);
  }

  void TakeClamp(Params::Clamp& clamp) {
    const auto take = [&](Opcode opcode, float& bound) {
      const Program::Step* const step = StepOf(at_, opcode);
      if (step == nullptr) return false;
      const auto [first, second] = OperandsOf(*step);
      const std::optional<float> constant = ConstantOf(second);
      if (!constant.has_value() || std::isnan(*constant)) return false;
      bound = *constant;
      at_ = first;
      return clamp.is_present = true;
    };
    take(Opcode::kMin, clamp.high);
    if (take(Opcode::kMax, clamp.low)) return;
    if (const Program::Step* const relu = StepOf(at_, Opcode::kRelu)) {
      clamp.is_present = true;
      clamp.low = 0;
      at_ = Source(relu->slots[0]);
    }
  }

  bool TakeFunction() {
    const auto take = [this](Function function, int argument) {
      match_.params.function = function;
      at_ = argument;
      return true;
    };
    const auto is_quick = [](const Program::Step* step) {
      return step != nullptr && step->type == DataType::kFloat16;
    };
    if (const Program::Step* const step = StepOf(at_, Opcode::kSigmoid)) {
      return take(is_quick(step) ? Function::kQuickSigmoid : Function::kSigmoid,
                  Source(step->slots[0]));
    }
    if (const auto* const step = StepOf(at_, Opcode::kGelu); is_quick(step))
      return take(Function::kQuickGelu, Source(step->slots[0]));
    if (const auto* const step = StepOf(at_, Opcode::kGeluTanh); is_quick(step))
      return take(Function::kQuickGeluTanh, Source(step->slots[0]));
    if (const Program::Step* const product = StepOf(at_, Opcode::kMul)) {
      const auto [first, second] = OperandsOf(*product);
      for (const auto& [x, other] :
           {std::pair(first, second), std::pair(second, first)}) {
        const Program::Step* const step = StepOf(other, Opcode::kSigmoid);
        if (step != nullptr && Source(step->slots[0]) == x)
          return take(is_quick(step) ? Function::kQuickSilu : Function::kSilu,
                      x);
      }
    }
    if (const Program::Step* const step = StepOf(at_, Opcode::kAbs))
      return take(Function::kAbs, Source(step->slots[0]));
    if (const Program::Step* const step = StepOf(at_, Opcode::kExp))
      return take(Function::kExp, Source(step->slots[0]));
    // x < 0 ? alpha * x : x, or with expm1(x) in the product
    const Program::Step* const select = StepOf(at_, Opcode::kSelect);
    if (select == nullptr) return false;
    const int x = Source(select->slots[2]);
    const Program::Step* const less = StepOf(select->slots[0], Opcode::kLess);
    const auto* const product = StepOf(Source(select->slots[1]), Opcode::kMul);
    if (less == nullptr || product == nullptr || OperandsOf(*less).first != x ||
        ConstantOf(OperandsOf(*less).second) != 0.0F)
      return false;
    auto [factor, constant] = OperandsOf(*product);
    if (!ConstantOf(constant).has_value()) std::swap(factor, constant);
    const std::optional<float> alpha = ConstantOf(constant);
    const Program::Step* const curve = StepOf(factor, Opcode::kExpm1);
    if (!alpha.has_value() ||
        (factor != x && (curve == nullptr || Source(curve->slots[0]) != x)))
      return false;
    match_.params.alpha = *alpha;
    return take(factor == x ? Function::kLeakyRelu : Function::kElu, x);
  }

  const Program& program_;
  const InputSet scalars_;
  const DataType type_;
  // The value that the stages before those matched so far must give.
  int at_;
  PipelineMatch match_;
};

}  // namespace

std::optional<PipelineMatch> MatchPipeline(const Program& program,
                                           InputSet scalars, DataType type,
                                           DataType output_type) {
  return Matcher(program, scalars, type).Match(output_type);
}

std::optional<uint8_t> TruthTableOf(const Program& program) {
  if (program.input_count > Params::kStreams) return std::nullopt;
  // Each slot's value in all four rows.
  std::array<uint8_t, Params::kStreams + kMaxExpressionLength> tables = {
      0b1010, 0b1100};
  for (int i = 0; i < program.step_count; ++i) {
    const Program::Step& step = program.steps[i];
    const int a = tables[step.slots[0]];
    const int b = tables[step.slots[1]];
    int table = 0;
    switch (step.opcode) {
      case Opcode::kNot:
        table = ~a;
        break;
      case Opcode::kAnd:
        table = a & b;
        break;
      case Opcode::kOr:
        table = a | b;
        break;
      case Opcode::kXor:
        table = a ^ b;
        break;
      case Opcode::kEqual:
        table = ~(a ^ b);
        break;
      default:
        return std::nullopt;
    }
    if (step.type != DataType::kBool) return std::nullopt;
    tables[program.input_count + i] = static_cast<uint8_t>(table);
  }
  return tables[program.result_slot];
}

}  // namespace graphlease::kernels
