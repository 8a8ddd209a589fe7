// Narrows a float32 model in three stages. It chooses the steps that compute in
// 16 bits, then the buffers that hold 16 bits, and converts wherever the two
// disagree. Masks, norms, sums and outputs keep the range of float32.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/float16_fit.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/buffer_uses.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;
// With this many uses of each element, a step gains more from 16 bits than
// converting its operands costs.
constexpr int64_t kReusesThatRepayConversion = 512;
// Shorter sums, such as those that transform coordinates, gain nothing.
constexpr int64_t kMinTerms = 8;

enum class Need : uint8_t { kEither, kNarrow, kUnchanged };

bool Converts(const Operation& operation) {
  return IsOneOf<Elementwise, Norm>(operation);
}

bool HasNarrowForm(const Operation& operation) {
  return IsOneOf<MatMul, Convolution, Attention, Pool, Resample>(operation);
}

// Whether the epilogue of a product or a convolution can take it.
bool SuitsEpilogue(const Elementwise& step) {
  const Opcode opcode = step.expression.back().opcode;
  return opcode == Opcode::kAdd || opcode == Opcode::kRelu ||
         opcode == Opcode::kGelu || opcode == Opcode::kGeluTanh;
}

class Narrower {
 public:
  Narrower(Draft& draft, DataType type)
      : draft_(draft),
        type_(type),
        uses_(draft),
        narrows_(draft.steps.size()) {}

  void ChooseSteps() {
    // By buffer: it comes from a narrowed step, through steps that convert.
    std::vector<bool> follows(draft_.buffers.size());
    const auto is_free = [&](const View& view) {
      return follows[view.buffer] && CanNarrowInPlace(view);
    };
    for (size_t i = 0; i < draft_.steps.size(); ++i) {
      const Operation& operation = draft_.steps[i].operation;
      const View& out = *Writes(operation)[0];
      narrows_[i] = out.type == kWide && Gains(operation, is_free);
      if (narrows_[i] ||
          (Converts(operation) &&
           std::ranges::any_of(Reads(operation), [&](const View* view) -> bool {
             return follows[view->buffer];
           })))
        follows[out.buffer] = true;
    }
  }

  void ChooseBuffers() {
    std::vector<Need> needs(draft_.buffers.size(), Need::kEither);
    ForEachView([&](size_t step, const View& view) {
      needs[view.buffer] = std::max(needs[view.buffer], NeedOf(step, view));
    });
    const std::vector<bool> stays_wide = FindWideValues(needs);
    // By buffer: a narrowed step's result, or the same after its epilogue.
    std::vector<bool> is_result(draft_.buffers.size());
    for (size_t i = 0; i < draft_.steps.size(); ++i) {
      const Operation& operation = draft_.steps[i].operation;
      const auto* map = std::get_if<Elementwise>(&operation);
      const bool joins =
          map != nullptr && SuitsEpilogue(*map) &&
          std::ranges::any_of(map->inputs, [&](const View& view) {
            return is_result[view.buffer] && uses_.Readers(view).size() == 1;
          });
      const BufferId out = Writes(operation)[0]->buffer;
      is_result[out] = (narrows_[i] || joins) && !stays_wide[out];
      if (is_result[out]) needs[out] = std::max(needs[out], Need::kNarrow);
      // Attention can then write in place of the copy that merges its heads.
      if (needs[out] == Need::kNarrow && map != nullptr && IsCopy(*map) &&
          (IsOnlyUseOfAttention(map->inputs[0]) || FillsConcatenation(*map))) {
        Need& need = needs[map->inputs[0].buffer];
        need = std::max(need, Need::kNarrow);
      }
    }
    ForEachView([&](size_t /*step*/, View& view) {
      if (needs[view.buffer] != Need::kNarrow ||
          !draft_.Is(BufferKind::kScratch, view))
        return;
      Narrow(view);
    });
  }

  // Gives steps a narrow twin of each buffer that had to stay wide.
  void Convert() {
    std::vector<BufferId> twins(draft_.buffers.size(), -1);
    std::vector<Step> steps;
    steps.reserve(draft_.steps.size());
    for (size_t i = 0; i < draft_.steps.size(); ++i) {
      Step& step = draft_.steps[i];
      const auto copy_of = [&](const View& view) {
        View twin = NarrowScratch(view.dims);
        steps.push_back({step.name, MakeCopy(view, twin)});
        return twin;
      };
      for (View* view : Reads(step.operation)) {
        if (NeedOf(i, *view) != Need::kNarrow &&
            !IsBiasOfNarrowResult(i, *view))
          continue;
        const View whole = draft_.Whole(view->buffer);
        BufferId& twin = twins[view->buffer];
        if (twin < 0) {
          if (const auto weight = draft_.StackWeights({&whole, 1}, type_)) {
            twin = weight->buffer;
          } else if (view->count() < whole.count()) {
            // The rest of the buffer need not fit.
            *view = copy_of(*view);
            continue;
          } else {
            twin = copy_of(whole).buffer;
          }
        }
        view->buffer = twin;
        view->type = type_;
      }
      View& out = *Writes(step.operation)[0];
      std::optional<Step> widening;
      if (NeedOf(i, out) == Need::kNarrow) {
        const View narrow = NarrowScratch(out.dims);
        widening = {step.name, MakeCopy(narrow, out)};
        out = narrow;
      }
      steps.push_back(std::move(step));
      if (widening.has_value()) steps.push_back(*std::move(widening));
    }
    draft_.steps = std::move(steps);
  }

 private:
  template <typename Visit>
  void ForEachView(Visit visit) {
    for (size_t i = 0; i < draft_.steps.size(); ++i) {
      for (View* view : Reads(draft_.steps[i].operation)) visit(i, *view);
      for (View* view : Writes(draft_.steps[i].operation)) visit(i, *view);
    }
  }

  void Narrow(View& view) {
    DraftBuffer& buffer = draft_.buffers[view.buffer];
    view.type = buffer.type = type_;
    buffer.narrowed = type_ == DataType::kFloat16;
  }

  View NarrowScratch(const Dims& dims) {
    View view = draft_.AddScratch(kWide, dims);
    Narrow(view);
    return view;
  }

  bool CopiesToOutput(const Operation& operation) const {
    return std::holds_alternative<Elementwise>(operation) &&
           draft_.Is(BufferKind::kOutput, *Writes(operation)[0]);
  }

  bool IsOnlyUseOfAttention(const View& view) const {
    return uses_.Readers(view).size() == 1 && uses_.Writers(view).size() == 1 &&
           std::holds_alternative<Attention>(
               draft_.steps[uses_.Writers(view)[0]].operation);
  }

  // Whether a result is there only to become a part of a Concat.
  bool FillsConcatenation(const Elementwise& copy) const {
    const View& part = copy.inputs[0];
    return uses_.Readers(part).size() == 1 &&
           uses_.Writers(copy.out).size() > 1 &&
           Destination(draft_, copy).has_value() &&
           uses_.Writers(part).size() == 1 &&
           IsOneOf<Elementwise>(draft_.steps[uses_.Writers(part)[0]].operation);
  }

  bool CanNarrowInPlace(const View& view) const {
    return std::ranges::all_of(uses_.Readers(view), [this](int reader) {
      const Operation& operation = draft_.steps[reader].operation;
      return (Converts(operation) && !CopiesToOutput(operation)) ||
             HasNarrowForm(operation) || IsOneOf<GroupStatistics>(operation);
    });
  }

  Float16Fit Fit(const View& view) const {
    return type_ == DataType::kFloat16 ? draft_.FitOf(view) : Float16Fit::kFits;
  }

  // `is_free` says whether an operand can be narrow without a conversion.
  template <typename IsFree>
  bool Gains(const Operation& operation, IsFree is_free) const {
    const auto fits = [this](const View& view) {
      return Fit(view) == Float16Fit::kFits;
    };
    if (const auto* product = std::get_if<MatMul>(&operation)) {
      const View& a = product->a;
      const View& b = product->b;
      if (a.type != kWide || !fits(a) || !fits(b) ||
          a.dims.back() < kMinTerms ||
          (product->bias && Fit(*product->bias) == Float16Fit::kTooLarge))
        return false;
      return draft_.Is(BufferKind::kWeight, a) ||
             draft_.Is(BufferKind::kWeight, b) || (is_free(a) && is_free(b)) ||
             std::min(a.dims[a.rank() - 2], b.dims.back()) >=
                 kReusesThatRepayConversion;
    }
    if (const auto* image = std::get_if<Convolution>(&operation)) {
      return fits(image->in) && fits(image->filter) &&
             !(image->bias && Fit(*image->bias) == Float16Fit::kTooLarge) &&
             (!IsDepthwise(*image) || is_free(image->in));
    }
    if (const auto* attention = std::get_if<Attention>(&operation)) {
      // The unused part of a cache may hold anything.
      if (attention->extras && attention->extras->lengths) return false;
      // One token reads a cache once, as converting it would.
      const int64_t queries = attention->q.dims[2];
      return fits(attention->q) && fits(attention->k) && fits(attention->v) &&
             (queries >= kReusesThatRepayConversion ||
              (queries > 1 && is_free(attention->k) && is_free(attention->v)));
    }
    if (const auto* pool = std::get_if<Pool>(&operation)) {
      // The others also add up the powers of LpPool and LRN.
      return is_free(pool->in) && (pool->pooling == Pooling::kMax ||
                                   pool->pooling == Pooling::kMean);
    }
    const auto* resample = std::get_if<Resample>(&operation);
    return resample != nullptr && is_free(resample->in);
  }

  // What a step needs of one of its own views.
  Need NeedOf(size_t step, const View& view) const {
    const Operation& operation = draft_.steps[step].operation;
    if (view.type != kWide || CopiesToOutput(operation))
      return Need::kUnchanged;
    if (Converts(operation)) return Need::kEither;
    const bool is_out = &view == Writes(operation)[0];
    if (IsOneOf<GroupStatistics>(operation) && !is_out) return Need::kEither;
    const auto* attention = std::get_if<Attention>(&operation);
    if (attention != nullptr && attention->mask && &view == &*attention->mask)
      return Need::kUnchanged;
    if (!narrows_[step]) {
      // The fast attention kernels write heads of whole 16-byte chunks.
      return attention != nullptr && is_out && view.dims.back() % 8 == 0
                 ? Need::kEither
                 : Need::kUnchanged;
    }
    if (const auto* product = std::get_if<MatMul>(&operation)) {
      if (is_out) return Need::kEither;
      return &view == &product->a || &view == &product->b ? Need::kNarrow
                                                          : Need::kUnchanged;
    }
    const auto* resample = std::get_if<Resample>(&operation);
    return resample == nullptr || is_out || &view == &resample->in
               ? Need::kNarrow
               : Need::kUnchanged;
  }

  // A product's bias has the type of its result.
  bool IsBiasOfNarrowResult(size_t step, const View& view) const {
    const auto* product = std::get_if<MatMul>(&draft_.steps[step].operation);
    return product != nullptr && product->bias && &view == &*product->bias &&
           view.type != product->out.type;
  }

  // By buffer, whether its values reach a norm, a sum or anything else in
  // float32 through elementwise steps alone.
  std::vector<bool> FindWideValues(const std::vector<Need>& needs) const {
    std::vector<bool> wide(needs.size());
    for (size_t id = 0; id < needs.size(); ++id)
      wide[id] = needs[id] == Need::kUnchanged;
    for (const Step& step : draft_.steps | std::views::reverse) {
      const BufferId out = Writes(step.operation)[0]->buffer;
      if (IsOneOf<Norm, GroupStatistics>(step.operation) ||
          (std::holds_alternative<Elementwise>(step.operation) && wide[out] &&
           needs[out] != Need::kNarrow)) {
        for (const View* view : Reads(step.operation))
          wide[view->buffer] = true;
      }
    }
    return wide;
  }

  Draft& draft_;
  const DataType type_;
  const BufferUses uses_;
  std::vector<bool> narrows_;  // By step.
};

}  // namespace

void ApplyPrecision(Draft& draft, const PlannerOptions& options) {
  if (options.precision == Precision::kModel) return;
  Narrower narrower(draft, options.precision == Precision::kFloat16
                               ? DataType::kFloat16
                               : DataType::kBFloat16);
  narrower.ChooseSteps();
  narrower.ChooseBuffers();
  narrower.Convert();
}

}  // namespace graphlease::model
