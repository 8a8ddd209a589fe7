// A QDQ model has QuantizeLinear and DequantizeLinear around every operator,
// even one that only moves elements.

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>
#include <variant>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;

// The values level * scale, for each whole level from `lowest` to `highest`.
struct Grid {
  bool operator==(const Grid&) const = default;

  double scale = 1;
  double lowest = 0;
  double highest = 0;
};

// Walks up a chain of steps, for as long as they are the expected ones.
class Chain {
 public:
  Chain(const Dataflow& flow, const View& end) : flow_(flow), at_{end} {}

  // Gives the step's constant, which it must have if it has two operands.
  std::optional<double> Pass(Opcode opcode) {
    const std::optional<Formula> formula = Trace(flow_, at_, opcode);
    if (!formula.has_value() || !formula->operands[0].view.has_value())
      return std::nullopt;
    const std::optional<double> constant =
        OperandCount(opcode) == 1 ? 0 : formula->operands[1].constant;
    if (constant.has_value()) at_ = formula->operands[0];
    return constant;
  }

  const View& view() const { return *at_.view; }

 private:
  const Dataflow& flow_;
  Operand at_;
};

struct Pair {
  View x;
  Grid grid;
};

// Whether `out` is x, quantized and dequantized with one scale and zero point.
std::optional<Pair> MatchPair(const Dataflow& flow, const View& out) {
  using enum Opcode;
  Chain chain(flow, out);
  const std::optional<double> scale = chain.Pass(kMul);
  if (!scale || !std::isnormal(static_cast<float>(*scale))) return std::nullopt;
  const double zero = chain.Pass(kSub).value_or(0);
  if (chain.view().type != kWide || !chain.Pass(kCast)) return std::nullopt;
  const DataType type = chain.view().type;
  if (IsFloat(type) || type == DataType::kBool || SizeOf(type) > 2 ||
      !chain.Pass(kCast) || chain.view().type != kWide)
    return std::nullopt;
  const double levels = std::exp2(8 * SizeOf(type));
  const double lowest = IsUnsigned(type) ? 0 : -levels / 2;
  const double highest = lowest + levels - 1;
  if (chain.Pass(kMin) != highest || chain.Pass(kMax) != lowest ||
      chain.Pass(kAdd).value_or(0) != zero || zero != std::round(zero) ||
      zero < lowest || zero > highest || !chain.Pass(kRound) ||
      chain.Pass(kDiv) != scale || chain.view().type != kWide)
    return std::nullopt;
  return Pair{chain.view(), {*scale, lowest - zero, highest - zero}};
}

Elementwise RoundTo(const Grid& grid, const View& x, const View& out) {
  using enum Opcode;
  return {{x},
          {{kInput, kWide},
           {kConstant, kWide, {}, grid.scale},
           {kDiv, kWide, {0, 1}},
           {kRound, kWide, {2}},
           {kConstant, kWide, {}, grid.lowest},
           {kMax, kWide, {3, 4}},
           {kConstant, kWide, {}, grid.highest},
           {kMin, kWide, {5, 6}},
           {kMul, kWide, {7, 1}}},
          out};
}

bool Rounds(const Step& step) {
  const auto* map = std::get_if<Elementwise>(&step.operation);
  return map != nullptr && map->expression.back().opcode == Opcode::kRound;
}

}  // namespace

void FuseQuantizePairs(Draft& draft, const PlannerOptions& /*options*/) {
  if (std::ranges::none_of(draft.steps, Rounds)) return;
  Dataflow flow(draft);
  std::unordered_map<BufferId, Grid> grids;
  for (int index = 0; index < flow.size(); ++index) {
    const auto* step = flow.Get<Elementwise>(index);
    if (step == nullptr || step->out.type != kWide ||
        flow.ProducerIndex(step->out) != index)
      continue;
    const View out = step->out;
    const std::optional<Pair> pair = MatchPair(flow, out);
    const View* const source = pair            ? &pair->x
                               : IsCopy(*step) ? &step->inputs[0]
                                               : nullptr;
    if (source == nullptr) continue;
    const auto found = grids.find(source->buffer);
    const std::optional<Grid> earlier =
        found == grids.end() ? std::nullopt : std::optional(found->second);
    if (pair.has_value()) {
      grids[out.buffer] = pair->grid;
      flow.Replace(index, earlier == pair->grid
                              ? MakeCopy(pair->x, out)
                              : RoundTo(pair->grid, pair->x, out));
    } else if (earlier.has_value()) {
      grids[out.buffer] = *earlier;
    }
  }
}

}  // namespace graphlease::model
