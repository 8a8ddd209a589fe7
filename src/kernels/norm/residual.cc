#include "src/kernels/norm/residual.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "src/base/status_macros.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/norm/residual_kernel.h"
#include "src/kernels/norm/shares.h"

namespace graphlease::kernels {
namespace {

using Params = ResidualNormParams;

// The addends by their parts in the kernel.
struct Terms {
  const View* first = nullptr;
  const View* second = nullptr;
  const View* bias = nullptr;
};

bool RepeatsOneRow(const View& view) {
  for (size_t axis = 0; axis + 1 < view.dims.size(); ++axis) {
    if (view.dims[axis] > 1 && view.strides[axis] != 0) return false;
  }
  return true;
}

std::optional<Terms> TermsOf(const Target& target, const Norm& norm) {
  Terms terms;
  for (const Addend& addend : norm.addends) {
    const bool is_bias = terms.bias == nullptr &&
                         target.IsConstant(addend.values) &&
                         RepeatsOneRow(addend.values);
    const View*& term = is_bias                  ? terms.bias
                        : terms.first == nullptr ? terms.first
                                                 : terms.second;
    if (term != nullptr || addend.indices.has_value()) return std::nullopt;
    term = &addend.values;
  }
  if (terms.first == nullptr) return std::nullopt;
  if (terms.second != nullptr && terms.second->type == DataType::kFloat32)
    std::swap(terms.first, terms.second);
  return terms;
}

Fp32Operands Fp32OperandsOf(const Norm& norm, const Terms& terms) {
  const auto is_wide = [](const View* view) {
    return view != nullptr && view->type == DataType::kFloat32;
  };
  if (is_wide(terms.second) || is_wide(PointerTo(norm.sum)))
    return Fp32Operands::kSecondAndSum;
  if (is_wide(terms.first)) return Fp32Operands::kFirst;
  return is_wide(PointerTo(norm.scale)) ? Fp32Operands::kConstants
                                        : Fp32Operands::kNone;
}

}  // namespace

Offer OfferResidualNorm(const Target& target, const Norm& norm) {
  const View& output = norm.out;
  const int64_t width = output.dims.back();
  const int64_t row_chunks = width / Params::kChunkElements;
  const std::optional<Terms> terms = TermsOf(target, norm);
  if (SizeOf(output.type) != 2 || width % Params::kChunkElements != 0 ||
      row_chunks > Params::kMaxThreadChunks * Params::kMaxThreads ||
      !norm.scale.has_value() || !target.IsConstant(norm.scale) ||
      !target.IsConstant(norm.shift) || !terms.has_value())
    return Decline();

  Params params = RowParamsOf(norm);
  const DataType type = output.type;
  const Fp32Operands wide = Fp32OperandsOf(norm, *terms);
  const auto type_of = [&](Fp32Operands operand) {
    return wide >= operand ? DataType::kFloat32 : type;
  };
  const DataType constants = type_of(Fp32Operands::kConstants);
  const DataType second = type_of(Fp32Operands::kSecondAndSum);
  if (!Describe(target, terms->first, type_of(Fp32Operands::kFirst),
                params.first) ||
      !Describe(target, terms->second, second, params.second) ||
      !Describe(target, terms->bias, constants, params.bias) ||
      !Describe(target, PointerTo(norm.scale), constants, params.scale) ||
      !Describe(target, PointerTo(norm.shift), constants, params.shift) ||
      !Describe(target, PointerTo(norm.sum), second, params.sum) ||
      !Describe(target, &norm.out, type, params.output))
    return Decline();

  const auto is_narrowed = [&](const View* view) {
    return view != nullptr && target.FactsOf(*view).is_narrowed;
  };
  if (wide == Fp32Operands::kNone &&
      (is_narrowed(&norm.out) || is_narrowed(PointerTo(norm.sum))))
    return Decline();

  const bool many_rows = HasManyRows(params, target.device());
  const int thread_chunks = ThreadChunks(params, many_rows);
  const ResidualNormKernel kernel =
      ResidualNormKernelFor(type, wide, thread_chunks, many_rows);
  return {[=, &norm](Frame& frame) -> absl::Status {
    const auto read = [&frame](const View* term) {
      return term != nullptr ? frame.Read(*term) : In<std::byte>();
    };
    GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                        RowShape(params.row_count,
                                 DivideRoundingUp(row_chunks, thread_chunks)));
    Params watched = params;
    if (norm.sum.has_value())
      watched.sum_overflow = frame.OverflowFlag(*norm.sum);
    watched.overflow = frame.OverflowFlag(norm.out);
    return frame.recorder().Launch(
        "norm", kernel, shape, read(terms->first), read(terms->second),
        read(terms->bias), frame.Read(norm.scale), frame.Read(norm.shift),
        frame.Write(norm.sum), frame.Write(norm.out), watched);
  }};
}

}  // namespace graphlease::kernels
