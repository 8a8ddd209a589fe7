#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/step_limits.h"
#include "src/tensor/steps/gemv_limits.h"

namespace graphlease::model {
namespace {

// A shorter sum would leave most of the kernel's lanes without a term.
constexpr int64_t kMinTerms = 32;
// For more than kMaxProductRows rows, a smaller weight is left to a GEMM.
constexpr int64_t kMinBytesForMoreRows = 512 << 10;

bool SuitsKernel(const Draft& draft, const Dequantize& step) {
  const Packing& packing = step.packing;
  const auto is_weight = [&draft](const View& view) {
    return draft.Is(BufferKind::kWeight, view) && draft.IsWhole(view);
  };
  return packing.bits != 2 && step.out.dims[1] % 16 == 0 &&
         step.in.dims[1] % (2 * packing.bits) == 0 && is_weight(step.in) &&
         is_weight(packing.scales) &&
         (!packing.zeros ||
          (is_weight(*packing.zeros) && !IsFloat(packing.zeros->type)));
}

// With `packed`, that step gives the product its weights.
std::optional<RowProduct> ForRows(const Draft& draft, const MatMul& product,
                                  const Dequantize* packed) {
  if (product.b.rank() != 2 || product.out.rank() != 2) return std::nullopt;
  if (product.activation == Activation::kHardSwish ||
      product.activation == Activation::kRelu6)
    return std::nullopt;
  const int64_t k = product.b.dims[0];
  const int64_t n = product.b.dims[1];
  if (k < kMinTerms ||
      k > kMaxRowProductExtent || n > kMaxRowProductExtent ||
      product.a.strides[1] != 1 ||
      !(packed != nullptr
            ? SuitsKernel(draft, *packed) && UnpacksFor(*packed, product)
            : draft.Is(BufferKind::kWeight, product.b)))
    return std::nullopt;
  const int64_t m = product.out.dims[0];
  const int64_t bytes = k * n * SizeOf(product.b.type);
  if ((product.b.strides[0] != 1 && bytes > kMaxRowMajorGemvBytes) ||
      (packed == nullptr && m > kMaxProductRows &&
       (bytes < kMinBytesForMoreRows || getenv("D_GEMM"))))
    return std::nullopt;
  RowProduct rows = {.a = product.a,
                     .b = product.b,
                     .alpha = product.alpha,
                     .bias = product.bias,
                     .residual = product.residual,
                     .activation = product.activation,
                     .out = product.out};
  if (packed != nullptr) {
    rows.b = packed->in;
    rows.packing = packed->packing;
  }
  if (m > MaxRowsOf(rows)) return std::nullopt;
  // In a single row, a residual looks like a bias.
  if (rows.bias.has_value() && !draft.Is(BufferKind::kWeight, *rows.bias)) {
    if (rows.residual.has_value() &&
        !(rows.out.dims[0] == 1 &&
          draft.Is(BufferKind::kWeight, *rows.residual)))
      return std::nullopt;
    rows.bias.reset();
    if (rows.residual.has_value()) rows.bias = Select(*rows.residual, 0, 0);
    rows.residual = Broadcast(*product.bias, rows.out.dims);
  }
  return rows;
}

}  // namespace

void MakeRowProducts(Draft& draft, const PlannerOptions& /*options*/) {
  const int most_rows =
      HasStep<Dequantize>(draft) ? kMaxInt4ProductRows : kGemvGroupRows;
  const auto has_few_rows = [most_rows](const Step& step) {
    const auto* product = std::get_if<MatMul>(&step.operation);
    return product != nullptr && product->out.dims[0] <= most_rows;
  };
  if (std::ranges::none_of(draft.steps, has_few_rows)) return;
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* product = flow.Get<MatMul>(index);
    if (product == nullptr) continue;
    if (std::optional<RowProduct> rows =
            ForRows(draft, *product, flow.Producer<Dequantize>(product->b)))
      flow.Replace(index, *std::move(rows));
  }
}

}  // namespace graphlease::model
