#include "src/kernels/attention/rotary.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "src/base/status_macros.h"
#include "src/kernels/attention/rotary_kernel.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

static_assert(RotaryParams::kParts == RotaryEmbedding::kMaxParts);

absl::Status Check(const Target& target, const RotaryEmbedding& rotary) {
  constexpr auto kFloat = Expected::Kind::kFloat;
  const Checker checker(target, "RotaryEmbedding");
  if (rotary.parts.size() != rotary.other_outs.size() + 1 ||
      rotary.parts.size() > RotaryEmbedding::kMaxParts)
    return checker.Refuse("it takes one to three parts");
  const View& first = rotary.parts[0].in;
  GL_RETURN_IF_ERROR(checker.Check("input", first, {.rank = 4}));
  const int64_t batch = first.dims[0];
  const int64_t tokens = first.dims[2];
  const int64_t size = first.dims[3];
  if (rotary.rotation) {
    const View& cos = rotary.rotation->cos;
    GL_RETURN_IF_ERROR(checker.Check("cos", cos, {.rank = 4}));
    const Expected angles = {
        .kind = kFloat,
        .type = cos.type,
        .dims = Dims{batch, tokens, 2, std::min(cos.dims[3], size / 2)}};
    GL_RETURN_IF_ERROR(checker.Check("cos", cos, angles));
    GL_RETURN_IF_ERROR(checker.Check("sin", rotary.rotation->sin, angles));
  }
  GL_RETURN_IF_ERROR(checker.Check(
      "positions", rotary.positions,
      {.kind = Expected::Kind::kIndex, .dims = Dims{batch, tokens}}));
  for (size_t i = 0; i < rotary.parts.size(); ++i) {
    const auto& [in, past, turns] = rotary.parts[i];
    GL_RETURN_IF_ERROR(checker.Check("input", in, {.rank = 4}));
    Dims dims = {batch, in.dims[1], tokens, size};
    GL_RETURN_IF_ERROR(checker.Check(
        "input", in, {.kind = kFloat, .type = first.type, .dims = dims}));
    if (past.has_value() && past->rank() == 4) dims[2] = past->dims[2];
    const Expected written = {
        .kind = kFloat, .type = rotary.out.type, .dims = dims};
    GL_RETURN_IF_ERROR(checker.Check("past", past, written));
    GL_RETURN_IF_ERROR(checker.CheckOutput("output", rotary.OutOf(i), written));
    if (size % 2 != 0 || in.count() == 0 ||
        in.count() > RotaryEmbedding::kMaxElements)
      return checker.Refuse("a part has even heads, and 1 to 2^30 elements");
    if (turns && !rotary.rotation)
      return checker.Refuse("a part that turns needs angles");
    if (past.has_value() && (!rotary.positions || past->count() == 0))
      return checker.Refuse("a cache needs positions, and room");
  }
  return absl::OkStatus();
}

int RunOf(const Target& target, const RotaryEmbedding& rotary) {
  constexpr int kRun = RotaryParams::kLongRun;
  const auto is_aligned = [&](const View& view) {
    return HasAlignedRows(target, view, kChunkBytes);
  };
  bool fits = rotary.out.dims[3] % (2 * kRun) == 0;
  if (const Boxed<Rotation>& rotation = rotary.rotation) {
    fits = fits && rotation->cos.dims[3] % kRun == 0 &&
           is_aligned(rotation->cos) && is_aligned(rotation->sin);
  }
  for (size_t i = 0; i < rotary.parts.size(); ++i)
    fits =
        fits && is_aligned(rotary.parts[i].in) && is_aligned(rotary.OutOf(i));
  return fits ? kRun : 1;
}

// The axes that are its heads and its tokens.
RotaryParams::Tensor TensorOf(const View& view, int heads, int tokens) {
  return {ByteOffset(view), ByteStride(view, 0), ByteStride(view, heads),
          ByteStride(view, tokens), ByteStride(view, -1)};
}

absl::Status LaunchRotary(Frame& frame, const RotaryEmbedding& rotary) {
  const Dims& dims = rotary.parts[0].in.dims;
  const int run = RunOf(frame, rotary);
  RotaryParams params = {.threads_per_head = Divisor(dims[3] / (2 * run)),
                         .tokens = Divisor(dims[2]),
                         .size = static_cast<int>(dims[3]),
                         .in_type = rotary.parts[0].in.type,
                         .out_type = rotary.out.type};
  std::array<In<std::byte>, 2> angles;
  int pairs = 0;
  if (rotary.rotation) {
    const auto& [cos, sin, pairing] = *rotary.rotation;
    params.turns_neighbours = pairing == Pairing::kNeighbours;
    params.angle_type = cos.type;
    params.cos = TensorOf(cos, 2, 1);
    params.sin = TensorOf(sin, 2, 1);
    angles = {frame.Read(cos), frame.Read(sin)};
    pairs = static_cast<int>(cos.dims[3]);
  }
  if (rotary.positions.has_value()) {
    params.positions = TensorOf(*rotary.positions, 0, 1);
    params.position_type = rotary.positions->type;
    params.index_error = frame.index_error();
  }
  std::array<In<std::byte>, RotaryParams::kParts> ins;
  std::array<Out<std::byte>, RotaryParams::kParts> outs;
  uint32_t heads = 0;
  for (size_t i = 0; i < ins.size(); ++i) {
    params.parts[i].first_head = heads;
    if (i >= rotary.parts.size()) continue;
    const auto& [in, past, turns] = rotary.parts[i];
    const View& out = rotary.OutOf(i);
    if (past.has_value() && !frame.IsInPlace(out))
      GL_RETURN_IF_ERROR(Copy(frame, *past, out));
    params.parts[i] = {.in = TensorOf(in, 1, 2),
                       .out = TensorOf(out, 1, 2),
                       .first_head = heads,
                       .pairs = turns ? pairs : 0,
                       .capacity = past.has_value() ? past->dims[2] : 0,
                       .overflow = frame.OverflowFlag(out)};
    ins[i] = frame.Read(in);
    outs[i] = frame.Write(out);
    heads += in.dims[1];
  }
  params.heads = Divisor(heads);
  params.threads = dims[0] * dims[2] * heads * params.threads_per_head.value();
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.threads));
  return frame.recorder().Launch("rotary", RotaryKernelFor(run), shape, ins[0],
                                 ins[1], ins[2], angles[0], angles[1],
                                 frame.Read(rotary.positions), outs[0], outs[1],
                                 outs[2], params);
}

Offer OfferCacheWrite(const Target& target, const RotaryEmbedding& rotary) {
  return rotary.rotation ? Decline() : Always<LaunchRotary>(target, rotary);
}

}  // namespace

absl::StatusOr<Choice> Choose(const Target& target,
                              const RotaryEmbedding& rotary) {
  static constexpr Candidate<RotaryEmbedding> kCandidates[] = {
      {"cache write", OfferCacheWrite},
      {"rotary embedding", Always<LaunchRotary>}};
  GL_RETURN_IF_ERROR(Check(target, rotary));
  return FirstThatApplies(kCandidates, target, rotary);
}

}  // namespace graphlease::kernels
