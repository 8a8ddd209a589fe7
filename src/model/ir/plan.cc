#include "src/model/ir/plan.h"

#include <array>
#include <cstddef>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/model/ir/step.h"
#include "src/model/ir/step_title.h"
#include "src/model/ir/view.h"
#include "src/model/ir/weight.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

const char* ReductionName(Reduction reduction) {
  constexpr std::array kNames = {"sum", "mean", "max", "min", "product"};
  return kNames[static_cast<int>(reduction)];
}

const char* SuffixOf(Activation activation) {
  constexpr std::array kSuffixes = {
      "", "+relu", "+silu", "+gelu_tanh", "+gelu", "+hard_swish", "+relu6"};
  return kSuffixes[static_cast<int>(activation)];
}

// For a step with nothing to add to its name.
template <typename Step>
  requires requires { Step::kName; }
std::string Title(const Step& /*step*/) {
  return Step::kName;
}

std::string Title(const Elementwise& step) {
  std::vector<const char*> names;
  for (const Instruction& instruction : step.expression) {
    if (OperandCount(instruction.opcode) > 0)
      names.push_back(NameOf(instruction.opcode));
  }
  return absl::StrCat("Elementwise(",
                      names.empty() ? "copy" : absl::StrJoin(names, ","), ")");
}

std::string Title(const Gather& step) {
  return absl::StrCat("Gather(axis=", step.axis, ")");
}

std::string Title(const Reduce& step) {
  return absl::StrCat("Reduce(", ReductionName(step.reduction), ")");
}

std::string Title(const Scan& step) {
  return step.multiplies ? "Scan(product)" : "Scan(sum)";
}

std::string Title(const TopK& step) {
  return step.largest ? "TopK(largest)" : "TopK(smallest)";
}

std::string Title(const GatherElements& step) {
  return absl::StrCat("GatherElements(axis=", step.axis, ")");
}

std::string Title(const Scatter& step) {
  return absl::StrCat(
      "Scatter(", step.reduction ? ReductionName(*step.reduction) : "replace",
      ",axis=", step.axis, ")");
}

std::string Title(const MatMul& step) {
  const char* const residual = step.residual ? "+residual" : "";
  return absl::StrCat(
      "MatMul", step.alpha != 1 ? "+scale" : "", step.bias ? "+bias" : "",
      step.scale ? "+column_scale" : "",
      step.adds_residual_last ? "" : residual, SuffixOf(step.activation),
      step.adds_residual_last ? residual : "",
      step.gating == Gating::kNone ? "" : "+gate");
}

std::string Title(const IntegerProduct& step) {
  if (!step.rescaling) return "IntegerMatMul";
  return absl::StrCat("IntegerMatMul+scale",
                      step.rescaling->bias ? "+bias" : "",
                      SuffixOf(step.rescaling->activation));
}

std::string Title(const Norm& step) {
  std::string title = step.subtract_mean ? "LayerNorm" : "RmsNorm";
  for (size_t i = 0; i < step.addends.size(); ++i) {
    absl::StrAppend(&title, i == 0 ? "(" : "+",
                    step.addends[i].indices ? "gather" : "x");
  }
  return title + (step.clamp ? ")+clamp" : ")");
}

std::string SuffixOf(const Boxed<AttentionExtras>& extras) {
  if (!extras) return "";
  return absl::StrCat(
      extras->lengths ? "+lengths" : "", extras->window > 0 ? "+window" : "",
      extras->softcap > 0 ? "+softcap" : "", extras->sinks ? "+sink" : "");
}

std::string Title(const Attention& step) {
  return absl::StrCat("Attention", step.mask ? "+mask" : "",
                      step.causal ? "+causal" : "", SuffixOf(step.extras));
}

std::string Title(const RowProduct& step) {
  const char* norm = "";
  if (step.norm) norm = step.norm->subtract_mean ? "+layer_norm" : "+rms_norm";
  return absl::StrCat(
      "RowMatMul",
      step.packing ? absl::StrCat("(int", step.packing->bits, ")") : "", norm,
      step.alpha != 1 ? "+scale" : "", step.bias ? "+bias" : "",
      step.residual ? "+residual" : "", SuffixOf(step.activation),
      step.gating == Gating::kNone ? "" : "+gate");
}

std::string Title(const CachedAttention& step) {
  return absl::StrCat("CachedAttention(", step.position ? "fixed" : "growing",
                      ")", step.norms ? "+rms_norm" : "",
                      step.rotation ? "+rotary" : "", step.mask ? "+mask" : "",
                      SuffixOf(step.extras));
}

std::string Title(const RotaryEmbedding& step) {
  if (!step.rotation) return "CacheWrite";
  return step.positions ? "RotaryEmbedding+cache" : "RotaryEmbedding";
}

std::string Title(const Convolution& step) {
  return absl::StrCat(
      step.form.transposed ? "ConvTranspose" : "Conv", step.bias ? "+bias" : "",
      step.residual ? "+residual" : "", SuffixOf(step.form.activation));
}

std::string Title(const Pool& step) {
  constexpr std::array kNames = {"max", "sum", "mean", "mean_with_padding"};
  return absl::StrCat("Pool(", kNames[static_cast<int>(step.pooling)], ")");
}

std::string Title(const Conditional& step) {
  if (step.max_rounds)
    return absl::StrCat("While(steps=", step.body_steps, ")");
  return absl::StrCat("If(then=", step.body_steps, ",else=", step.else_steps,
                      ")");
}

void AppendView(std::string* text, const View* view) {
  text->append(FormatView(*view));
}

}  // namespace

std::string TitleOf(const Operation& operation) {
  return std::visit([](const auto& step) { return Title(step); }, operation);
}

std::string DescribePlan(const Plan& plan) {
  if (!plan.why_stepwise.empty())
    return absl::StrCat("the host decides: ", plan.why_stepwise, "\n");
  size_t weight_bytes = 0;
  for (const Weight& weight : plan.weights) weight_bytes += WeightBytes(weight);
  std::string text = absl::StrCat(plan.steps.size(), " steps, ", weight_bytes,
                                  " bytes of weights, ", plan.scratch_bytes,
                                  " bytes of scratch\n");
  if (!plan.in_place_updates.empty()) {
    text.insert(text.size() - 1,
                absl::StrCat(", ", plan.in_place_updates.size(),
                             " inputs updatable in place"));
  }
  int number = 0;
  for (const Step& step : plan.steps) {
    absl::StrAppend(&text, absl::Dec(++number, absl::kSpacePad4), " ",
                    TitleOf(step.operation), " ",
                    absl::StrJoin(Writes(step.operation), " ", AppendView),
                    " <- ",
                    absl::StrJoin(Reads(step.operation), " ", AppendView),
                    "  # ", step.name, "\n");
  }
  return text;
}

}  // namespace graphlease::model
