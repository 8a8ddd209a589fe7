#include "src/kernels/matmul/dequantize.h"

#include <bit>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/kernels/device/indexer.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/dequantize_kernel.h"
#include "src/tensor/steps/gemv_limits.h"

namespace graphlease::kernels {
namespace {

absl::Status LaunchWith(Frame& frame, const Dequantize& step,
                        DequantizeKernel kernel, int64_t per_row) {
  const int64_t length = step.out.dims[1];
  const DequantizeParams params = {
      .threads = step.out.dims[0] * per_row,
      .threads_per_row = per_row,
      .row_length = length,
      .input_start = ByteOffset(step.in),
      .input_stride = ByteStride(step.in, 0),
      .output_start = ByteOffset(step.out),
      .output_stride = ByteStride(step.out, 0),
      .in_chunks = length % kDequantizedElements == 0 &&
                   HasAlignedRows(frame, step.out, kChunkBytes),
      .packing = ParamsOf(step.packing)};
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.threads));
  return frame.recorder().Launch(
      "dequantize", kernel, shape, frame.Read(step.in),
      frame.Read(step.packing.scales), frame.Read(step.packing.zeros),
      frame.Write(step.out), params);
}

absl::Status LaunchRows(Frame& frame, const Dequantize& step) {
  return LaunchWith(frame, step, DequantizeKernelFor(step.out.type),
                    DivideRoundingUp(step.out.dims[1], kDequantizedElements));
}

Offer OfferInt4(const Target& target, const Dequantize& step) {
  const Packing& packing = step.packing;
  if (!SuitsInt4Gemv(packing, step.out.dims[1]) ||
      !HasAlignedRows(target, step.in, sizeof(uint32_t)) ||
      !HasAlignedRows(target, step.out, kChunkBytes))
    return Decline();
  return {[&step](Frame& frame) {
    return LaunchWith(frame, step, DequantizeInt4KernelFor(step.out.type),
                      kWarpSize);
  }};
}

bool HasRows(const View& view, int64_t length) {
  return view.dims[1] >= length && (view.dims[1] <= 1 || view.strides[1] == 1);
}

}  // namespace

absl::Status CheckPacking(const Checker& checker, const View& bytes,
                          const Packing& packing, int64_t length) {
  const auto& [bits, block, scales, zeros] = packing;
  if ((bits != 2 && bits != 4 && bits != 8) || block < 16 ||
      !std::has_single_bit<uint64_t>(block))
    return checker.Refuse(
        "it takes 2, 4 or 8 bits, in blocks of 16, 32, 64...");
  GL_RETURN_IF_ERROR(
      checker.Check("weights", bytes, {.type = DataType::kUInt8, .rank = 2}));
  const int64_t rows = bytes.dims[0];
  const int64_t blocks = DivideRoundingUp(length, block);
  GL_RETURN_IF_ERROR(checker.Check(
      "scales", scales,
      {.kind = Expected::Kind::kFloat, .dims = Dims{rows, blocks}}));
  const bool packs_zeros = zeros && zeros->type == DataType::kUInt8;
  GL_RETURN_IF_ERROR(checker.Check(
      "zeros", zeros,
      {.type = packs_zeros ? DataType::kUInt8 : scales.type,
       .dims = Dims{
           rows, packs_zeros ? DivideRoundingUp(blocks * bits, 8) : blocks}}));
  return HasRows(bytes, DivideRoundingUp(length * bits, 8)) &&
                 HasRows(scales, 0) && (!zeros || HasRows(*zeros, 0))
             ? absl::OkStatus()
             : checker.Refuse("packed rows must be whole and adjacent");
}

PackingParams ParamsOf(const Packing& packing) {
  using enum PackingParams::Zeros;
  PackingParams params = {
      .bits = packing.bits,
      .block_shift = std::countr_zero<uint64_t>(packing.block),
      .zeros = kMiddle,
      .scales_start = ByteOffset(packing.scales),
      .scales_stride = ByteStride(packing.scales, 0)};
  if (const std::optional<View>& zeros = packing.zeros) {
    params.zeros = IsFloat(zeros->type) ? kFloats : kPacked;
    params.zeros_start = ByteOffset(*zeros);
    params.zeros_stride = ByteStride(*zeros, 0);
  }
  return params;
}

absl::StatusOr<Choice> Choose(const Target& target, const Dequantize& step) {
  static constexpr Candidate<Dequantize> kCandidates[] = {
      {"int4 dequantization", OfferInt4},
      {"dequantization", Always<LaunchRows>}};
  const Checker checker(target, "Dequantize");
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", step.out, {.type = step.packing.scales.type, .rank = 2}));
  GL_RETURN_IF_ERROR(
      CheckPacking(checker, step.in, step.packing, step.out.dims[1]));
  if (step.out.dims[0] != step.in.dims[0] || !HasRows(step.out, 0))
    return checker.Refuse("`output` needs a row of adjacent elements for each");
  return FirstThatApplies(kCandidates, target, step);
}

}  // namespace graphlease::kernels
