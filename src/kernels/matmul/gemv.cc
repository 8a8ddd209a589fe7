#include "src/kernels/matmul/gemv.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"
#include "src/kernels/device/indexer.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/dequantize.h"
#include "src/kernels/matmul/gemv_kernel.h"
#include "src/kernels/matmul/gemv_pipelined.h"
#include "src/tensor/steps/gemv_limits.h"

namespace graphlease::kernels {
namespace {

using Params = RowProductParams;

RowNorm NormOf(const RowProduct& product) {
  return product.norm.has_value() ? *product.norm : RowNorm();
}

absl::Status Check(const Target& target, const RowProduct& product) {
  const Checker checker(target, "row product");
  const RowNorm norm = NormOf(product);
  constexpr auto kFloat = Expected::Kind::kFloat;
  GL_RETURN_IF_ERROR(
      checker.Check("a", product.a, {.kind = kFloat, .rank = 2}));
  const int64_t m = product.a.dims[0];
  const int64_t k = product.a.dims[1];
  GL_RETURN_IF_ERROR(
      product.packing
          ? CheckPacking(checker, product.b, *product.packing, k)
          : checker.Check("b", product.b, {.kind = kFloat, .rank = 2}));
  if (!product.packing && product.b.dims[0] != k)
    return checker.Refuse("`a` must have a column for each row of `b`");
  const int64_t n = ColumnCount(product);
  const int64_t parts = product.gating == Gating::kNone ? 1 : 2;
  if (m > MaxRowsOf(product) || k == 0 ||
      std::max(k, n) > kMaxRowProductExtent || n % parts != 0) {
    return checker.Refuse(
        "it takes up to 8 rows (more with int4 weights), 1 to 2^28 terms, up "
        "to 2^28 columns, and an even number of those for gating");
  }
  const DataType type = FactorType(product);
  if (product.norm.has_value() && !MayNormalizeRows(product))
    return checker.Refuse("the rows are too long to be normalized in it");

  bool has_gaps = false;
  const auto check = [&](const char* name, const View& tensor, const Dims& dims,
                         std::optional<DataType> exact = std::nullopt) {
    GL_RETURN_IF_ERROR(checker.Check(
        name, tensor, {.kind = kFloat, .type = exact, .dims = dims}));
    has_gaps |= dims.back() > 1 && tensor.strides.back() != 1;
    return absl::OkStatus();
  };
  GL_RETURN_IF_ERROR(
      check("a", product.a, {m, k}, product.norm ? product.a.type : type));
  if (norm.scale) GL_RETURN_IF_ERROR(check("scale", *norm.scale, {k}));
  if (norm.shift) GL_RETURN_IF_ERROR(check("shift", *norm.shift, {k}));
  if (product.bias) GL_RETURN_IF_ERROR(check("bias", *product.bias, {n}));
  if (product.residual)
    GL_RETURN_IF_ERROR(check("residual", *product.residual, {m, n}));
  GL_RETURN_IF_ERROR(check("output", product.out, {m, n / parts}));
  GL_RETURN_IF_ERROR(checker.CheckOutput("output", product.out));
  return has_gaps ? checker.Refuse("all but `b` need a last stride of one")
                  : absl::OkStatus();
}

Params::Operand OperandOf(const View& view) {
  return {ByteOffset(view), view.dims.size() == 2 ? ByteStride(view, 0) : 0,
          view.type, true};
}

Params::Operand OperandOf(const std::optional<View>& input) {
  return input.has_value() ? OperandOf(*input) : Params::Operand{};
}

void PairColumns(Gating gating, Params& params) {
  params.gated = gating != Gating::kNone;
  params.pairs = (params.columns + 1) / 2;
  params.pair_step = params.gated ? 1 : 2;
  params.pair_starts[gating == Gating::kSecondHalf ? 0 : 1] =
      params.gated ? params.pairs : 1;
}

int64_t ShareCount(const Params& params) {
  return DivideRoundingUp(int64_t{params.k} * SizeOf(params.b.type),
                          Params::kShareBytes);
}

// The warps that it takes to hold all rows while they are normalized.
int64_t NormWarps(const Params& params) {
  return params.normalizes
             ? params.m * DivideRoundingUp(params.k, int64_t{kWarpSize} *
                                                         Params::kHeldElements)
             : 0;
}

struct Blocks {
  int64_t count = 0;
  int warps = 0;
  bool loops = false;
};

// A block for each tile, with warps that hold all of k and of the rows, unless
// many would have to wait for room on the device.
std::optional<Blocks> BlocksForOneRound(const Params& params, int64_t tiles,
                                        int64_t multiprocessors) {
  // What a multiprocessor has registers for.
  constexpr int kResidentWarps = 24;
  const auto warps = std::max<int64_t>(
      {ShareCount(params), NormWarps(params), (params.m + 1) / 2});
  // Small blocks overlap, so that a second wave of them costs little.
  const int waves = warps <= Params::kMaxWarps / 2 ? 2 : 1;
  if (warps > Params::kMaxWarps ||
      tiles > waves * multiprocessors * (kResidentWarps / warps))
    return std::nullopt;
  return Blocks{tiles, static_cast<int>(warps)};
}

// No more than run at once, so that few repeat the norm. They take k in equal
// rounds.
Blocks LoopingBlocks(const Params& params, int64_t tiles,
                     int64_t multiprocessors) {
  // Of two blocks on a multiprocessor, one loads while the other sums.
  const int most_warps =
      Params::kMaxWarps / (tiles >= 2 * multiprocessors ? 2 : 1);
  const int64_t shares = ShareCount(params);
  const int64_t rounds = DivideRoundingUp(shares, most_warps);
  const int warps = std::max(static_cast<int>(DivideRoundingUp(shares, rounds)),
                             params.normalizes ? params.m : (params.m + 1) / 2);
  return {std::min(tiles, multiprocessors * (Params::kMaxWarps / warps)), warps,
          true};
}

// Returns its size.
int LayOutSharedMemory(bool loops, Params& params) {
  // A warp finishes two rows, even if the second is not there.
  params.sums_bytes =
      (params.m + 1) / 2 * 2 * 2 * Params::kTilePairs * Params::kSumsBytes;
  const int sums = (loops ? 2 : 1) * params.sums_bytes;
  if (!params.normalizes) return sums;
  // An odd number of steps spreads the rows over the banks.
  const int steps = static_cast<int>(DivideRoundingUp(
      params.k * SizeOf(params.b.type) + kChunkBytes, Params::kStepBytes));
  const int vector = loops ? (params.k + 3) / 4 * 4 * int{sizeof(float)} : 0;
  params.scale_start = sums;
  params.shift_start = sums + vector;
  params.rows_start = sums + 2 * vector;
  params.rows_pitch = (steps | 1) * Params::kStepBytes;
  return params.rows_start + params.m * params.rows_pitch;
}

Params ParamsOf(const Frame& frame, const RowProduct& product) {
  const RowNorm norm = NormOf(product);
  const View& b = product.b;
  const Boxed<Packing>& packing = product.packing;
  const int64_t k = product.a.dims[1];
  Params params = {
      .a = OperandOf(product.a),
      .scale = OperandOf(norm.scale),
      .shift = OperandOf(norm.shift),
      .b = OperandOf(b),
      .bias = OperandOf(product.bias),
      .residual = OperandOf(product.residual),
      .output = OperandOf(product.out),
      .b_column_stride = ByteStride(b, packing ? 0 : 1),
      .norm_overflow = product.norm ? frame.OverflowFlag(b) : nullptr,
      .overflow = frame.OverflowFlag(product.out),
      .m = static_cast<int>(product.a.dims[0]),
      .k = static_cast<int>(k),
      .columns = static_cast<int>(ColumnCount(product)),
      .alpha = product.alpha,
      .activation = product.activation,
      .normalizes = product.norm.has_value(),
      .subtract_mean = norm.subtract_mean,
      .epsilon = norm.epsilon,
      .inverse_k = 1 / static_cast<float>(k)};
  params.b.type = FactorType(product);
  if (packing) params.packing = kernels::ParamsOf(*packing);
  PairColumns(product.gating, params);
  return params;
}

template <typename Kernel, typename KernelParams>
absl::Status Queue(Frame& frame, const RowProduct& product, Kernel kernel,
                   const LaunchShape& shape, const KernelParams& params) {
  const RowNorm norm = NormOf(product);
  const Boxed<Packing>& packing = product.packing;
  return frame.recorder().Launch(
      "row_product", kernel, shape, frame.Read(product.a),
      frame.Read(norm.scale), frame.Read(norm.shift), frame.Read(product.b),
      packing ? frame.Read(packing->scales) : In<std::byte>(),
      packing ? frame.Read(packing->zeros) : In<std::byte>(),
      frame.Read(product.bias), frame.Read(product.residual),
      frame.Write(product.out), params);
}

absl::Status LaunchGemv(Frame& frame, const RowProduct& product,
                        WeightAccess access) {
  Params params = ParamsOf(frame, product);
  const int64_t tiles = DivideRoundingUp(params.pairs, Params::kTilePairs);
  const int64_t multiprocessors = frame.device().multiprocessors;
  std::optional<Blocks> one_round;
  if (access != WeightAccess::kElements)
    one_round = BlocksForOneRound(params, tiles, multiprocessors);
  const Blocks blocks = one_round.has_value()
                            ? *one_round
                            : LoopingBlocks(params, tiles, multiprocessors);
  params.warps_per_row = std::max(blocks.warps / params.m, 1);
  const LaunchShape shape = {.grid = dim3(blocks.count),
                             .block = dim3(blocks.warps * kWarpSize),
                             .shared_bytes = static_cast<size_t>(
                                 LayOutSharedMemory(blocks.loops, params)),
                             .waits_on_predecessor = true};
  return Queue(frame, product,
               RowProductKernelFor(params.b.type, access, blocks.loops), shape,
               params);
}

absl::Status LaunchPacked(Frame& frame, const RowProduct& product) {
  return LaunchGemv(frame, product, WeightAccess::kPacked);
}

absl::Status LaunchPipelined(Frame& frame, const RowProduct& product) {
  const Params params = ParamsOf(frame, product);
  const PipelinedGemv whole = PlanPipelinedGemv(params, frame.device());
  // With only what this kernel needs, the next could not start beside it.
  GL_RETURN_IF_ERROR(GL_CUDA(cudaFuncSetAttribute,
                             reinterpret_cast<const void*>(whole.kernel),
                             cudaFuncAttributePreferredSharedMemoryCarveout,
                             cudaSharedmemCarveoutMaxShared));
  const auto splits = static_cast<int>(whole.shape.grid.z);
  if (splits == 1)
    return Queue(frame, product, whole.kernel, whole.shape, whole.params);
  RowProduct bare = {
      .a = product.a, .b = product.b, .packing = product.packing};
  GL_ASSIGN_OR_RETURN(
      bare.out, frame.Scratch(DataType::kFloat32,
                              {int64_t{splits} * params.m, params.columns}));
  const PipelinedGemv parts =
      PlanPipelinedGemv(ParamsOf(frame, bare), frame.device());
  GL_RETURN_IF_ERROR(
      Queue(frame, bare, parts.kernel, parts.shape, parts.params));
  // Such a block finds room beside any other.
  constexpr int kThreads = 128;
  return frame.recorder().Launch(
      "add_splits", GetAddSplitsKernel(),
      {.grid = dim3(DivideRoundingUp(product.out.dims[1], kThreads), params.m),
       .block = dim3(kThreads),
       .waits_on_predecessor = true},
      frame.Read(bare.out), frame.Read(product.bias),
      frame.Read(product.residual), frame.Write(product.out), params, splits);
}

// Null if `a` and the norm's vectors can be read in 16-byte chunks.
const char* ObstacleToChunks(const Target& target, const RowProduct& product) {
  const auto is_aligned = [&](const std::optional<View>& view) {
    return !view.has_value() || HasAlignedRows(target, *view, kChunkBytes);
  };
  if (product.a.dims[1] * SizeOf(FactorType(product)) % kChunkBytes != 0)
    return "the vectorized GEMV needs rows that are a multiple of 16 bytes";
  const RowNorm norm = NormOf(product);
  if (!is_aligned(product.a) || !is_aligned(norm.scale) ||
      !is_aligned(norm.shift))
    return "the vectorized GEMV needs rows that are aligned to 16 bytes";
  return nullptr;
}

constexpr const char* kOddWeights =
    "the vectorized GEMV needs weights with aligned columns, or an even number "
    "of columns and no gate";

Offer OfferDownColumns(const Target& target, const RowProduct& product) {
  if (const char* obstacle = ObstacleToChunks(target, product))
    return Decline(obstacle);
  View columns = product.b;
  std::ranges::reverse(columns.dims);
  std::ranges::reverse(columns.strides);
  if (!HasAlignedRows(target, columns, kChunkBytes))
    return Decline(kOddWeights);
  return {[&product](Frame& frame) {
    return LaunchGemv(frame, product, WeightAccess::kDownColumns);
  }};
}

Offer OfferAlongRows(const Target& target, const RowProduct& product) {
  if (const char* obstacle = ObstacleToChunks(target, product))
    return Decline(obstacle);
  const View& b = product.b;
  if (product.gating != Gating::kNone || b.dims[1] % 2 != 0 ||
      !HasAlignedRows(target, b, 2 * SizeOf(b.type)))
    return Decline(kOddWeights);
  return {[&product](Frame& frame) {
    return LaunchGemv(frame, product, WeightAccess::kAlongRows);
  }};
}

// For a kernel that reads `a` in chunks, from a copy if need be.
template <auto kLaunch>
absl::Status WithAlignedRows(Frame& frame, const RowProduct& product) {
  if (ObstacleToChunks(frame, product) == nullptr)
    return kLaunch(frame, product);
  RowProduct aligned = product;
  GL_ASSIGN_OR_RETURN(aligned.a, frame.Scratch(product.a.type, product.a.dims));
  if (const char* obstacle = ObstacleToChunks(frame, aligned))
    return absl::InvalidArgumentError(obstacle);
  GL_RETURN_IF_ERROR(Copy(frame, product.a, aligned.a));
  return kLaunch(frame, aligned);
}

bool HasFloatZeros(const Packing& packing) {
  return packing.zeros && IsFloat(packing.zeros->type);
}

// The pipelined GEMV reads a plain weight of [k, n] eight elements at a time.
bool HasOctets(const View& b, Gating gating) {
  const auto is_pitch = [](int64_t stride) {
    return stride > 0 && stride % 8 == 0 && stride <= kMaxRowProductExtent;
  };
  if (SizeOf(b.type) != 2 || b.dims[0] % 8 != 0 ||
      b.dims[0] > kMaxPipelinedTerms || b.offset % 8 != 0)
    return false;
  if (b.strides[0] == 1) return is_pitch(b.strides[1]);
  return b.strides[1] == 1 && is_pitch(b.strides[0]) &&
         b.dims[1] % (gating == Gating::kNone ? 8 : 16) == 0;
}

// With few rows and little to read, the other kernels answer sooner.
bool RepaysPipeline(const Target& target, const RowProduct& product,
                    int64_t least_bytes_for_each) {
  return product.a.dims[0] > kMaxProductRows ||
         product.b.count() * SizeOf(product.b.type) >=
             least_bytes_for_each * target.device().multiprocessors;
}

Offer OfferPipelined(const Target& target, const RowProduct& product) {
  constexpr int64_t kLeastBytesForEach = 30 << 10;
  if (!HasOctets(product.b, product.gating) ||
      !target.IsAligned(product.b, kChunkBytes) ||
      ObstacleToChunks(target, product) != nullptr ||
      !RepaysPipeline(target, product, kLeastBytesForEach))
    return Decline();
  return InScratchScope(Always<LaunchPipelinedGemv>(target, product));
}

Offer OfferInt4(const Target& target, const RowProduct& product) {
  constexpr int64_t kLeastBytesForEach = 12 << 10;
  constexpr int kWordBytes = 4;
  const Packing& packing = *product.packing;
  // A longer row, with a scale and a shift, may leave no room for a stage.
  constexpr int64_t kMaxShiftedTerms = 7168;
  if (NormOf(product).shift && product.a.dims[1] > kMaxShiftedTerms)
    return Decline();
  // It reads the scales of two small blocks as one word.
  if (!SuitsInt4Gemv(packing, product.a.dims[1]) ||
      !HasAlignedRows(target, product.b, kChunkBytes) ||
      !target.IsAligned(packing.scales, kWordBytes) ||
      (packing.block == 32 &&
       !HasAlignedRows(target, packing.scales, kWordBytes)) ||
      (packing.zeros && !target.IsAligned(*packing.zeros, kWordBytes)) ||
      !RepaysPipeline(target, product, kLeastBytesForEach))
    return Decline();
  return InScratchScope(Always<LaunchPipelinedGemv>(target, product));
}

Offer OfferPacked(const Target& target, const RowProduct& product) {
  constexpr int kPieceElements = 16;
  const Packing& packing = *product.packing;
  if (packing.bits == 2 || HasFloatZeros(packing) ||
      product.a.dims[0] > kMaxProductRows ||
      product.a.dims[1] % kPieceElements != 0 ||
      !HasAlignedRows(target, product.b, kPieceElements * packing.bits / 8))
    return Decline(
        "it needs up to 8 rows, and aligned runs of sixteen integers of 4 or 8 "
        "bits");
  return Always<WithAlignedRows<LaunchPacked>>(target, product);
}

absl::Status LaunchGeneral(Frame& frame, const RowProduct& product) {
  return LaunchGemv(frame, product, WeightAccess::kElements);
}

}  // namespace

absl::Status LaunchPipelinedGemv(Frame& frame, const RowProduct& product) {
  return WithAlignedRows<LaunchPipelined>(frame, product);
}

absl::StatusOr<Choice> Choose(const Target& target, const RowProduct& product) {
  static constexpr Candidate<RowProduct> kCandidates[] = {
      {"pipelined GEMV", OfferPipelined},
      {"GEMV on column-major weights", OfferDownColumns},
      {"GEMV on row-major weights", OfferAlongRows},
      {"general GEMV", Always<LaunchGeneral>, Tier::kGeneral}};
  static constexpr Candidate<RowProduct> kPackedCandidates[] = {
      {"GEMV on int4 weights", OfferInt4},
      {"GEMV on packed weights", OfferPacked}};
  GL_RETURN_IF_ERROR(Check(target, product));
  if (product.packing)
    return FirstThatApplies(kPackedCandidates, target, product);
  return FirstThatApplies(kCandidates, target, product);
}

}  // namespace graphlease::kernels
