#include "src/kernels/elementwise/requantize.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/requantize_kernel.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

using Params = RequantizeParams;
constexpr DataType kWide = DataType::kFloat32;

// Reads an expression from its end, for as long as it is a chain.
class ChainReader {
 public:
  explicit ChainReader(const Elementwise& step)
      : step_(step), at_(&step.expression.back()) {}

  // Whether it is one, and rounds.
  bool Read(Params& params) {
    while (at_->opcode != Opcode::kInput) {
      std::optional<Params::Link> link = TakeRounding();
      if (!link.has_value()) link = TakeOther();
      if (!link.has_value() || params.link_count == Params::kMaxLinks)
        return false;
      params.links[params.link_count++] = *link;
    }
    std::reverse(params.links, params.links + params.link_count);
    params.has_second = second_ != nullptr;
    return rounds_;
  }

  const View& first() const { return step_.inputs[at_->operands[0]]; }
  const View& second() const { return second_ != nullptr ? *second_ : first(); }

 private:
  const Instruction* Operand(const Instruction* of, int i) const {
    return &step_.expression[of->operands[i]];
  }

  std::optional<Params::Link> TakeRounding() {
    using enum Opcode;
    const Instruction* at = at_;
    float constants[5] = {};
    float* constant = constants;
    for (const Opcode opcode : {kMul, kMin, kMax, kRound, kDiv}) {
      if (at->opcode != opcode) return std::nullopt;
      if (opcode != kRound && Operand(at, 1)->opcode != kConstant)
        return std::nullopt;
      *constant++ = static_cast<float>(Operand(at, 1)->real);
      at = Operand(at, 0);
    }
    const auto [scale, high, low, unused, divisor] = constants;
    if (scale != divisor) return std::nullopt;
    at_ = at;
    rounds_ = true;
    return Params::Link{kRound, false, scale, low, high};
  }

  std::optional<Params::Link> TakeOther() {
    using enum Opcode;
    Params::Link link = {at_->opcode};
    if (link.opcode == kRelu || link.opcode == kGelu) {
      at_ = Operand(at_, 0);
      return link;
    }
    if (link.opcode != kAdd && link.opcode != kMul && link.opcode != kDiv)
      return std::nullopt;
    const Instruction* chain = Operand(at_, 0);
    const Instruction* leaf = Operand(at_, 1);
    if (link.opcode != kDiv &&
        (OperandCount(leaf->opcode) > 0 || chain->opcode == kConstant))
      std::swap(chain, leaf);
    if (leaf->opcode == kConstant) {
      link.constant = static_cast<float>(leaf->real);
    } else if (leaf->opcode == kInput && second_ == nullptr) {
      link.takes_second = true;
      second_ = &step_.inputs[leaf->operands[0]];
    } else {
      return std::nullopt;
    }
    at_ = chain;
    return link;
  }

  const Elementwise& step_;
  const Instruction* at_;
  const View* second_ = nullptr;
  bool rounds_ = false;
};

// Whether the kernel can walk these views.
bool SetLayout(const Target& target,
               const View* const (&views)[Params::kOperands], Params& params) {
  const View& out = *views[Params::kOutput];
  Traversal rows(out.dims);
  for (int i = 0; i < Params::kOperands; ++i) rows.Set(i, *views[i]);
  rows.SortBy(Params::kOutput);
  rows.Merge();
  Traversal::Axis axis = rows.PopInnermost();
  if (axis.extent % 4 != 0 || out.count() >= int64_t{1} << 31) return false;
  params.threads = out.count() / 4;
  for (int i = 0; i < Params::kOperands; ++i) {
    // A large step has a kernel that transposes by tiles.
    if (std::abs(axis.strides[i]) > SizeOf(kWide) && FillsDevice(target, out))
      return false;
    params.tensors[i] = {.start = ByteOffset(*views[i]),
                         .has_quads = axis.strides[i] == SizeOf(kWide) &&
                                      rows.IsAligned(i, kChunkBytes) &&
                                      target.IsAligned(*views[i], kChunkBytes)};
    axis.strides[i] *= 4;
  }
  axis.extent /= 4;
  for (int place = 0; place < Params::kAxes; ++place) {
    if (place > 0) axis = rows.PopInnermost();
    if (place + 1 < Params::kAxes) params.extents[place] = Divisor(axis.extent);
    for (int i = 0; i < Params::kOperands; ++i)
      params.tensors[i].strides[place] = axis.strides[i];
  }
  return rows.count() == 1 && params.tensors[Params::kOutput].has_quads;
}

}  // namespace

Offer OfferRequantize(const Target& target, const Elementwise& step) {
  const auto is_wide = [](const auto& typed) { return typed.type == kWide; };
  if (!is_wide(step.out) || !std::ranges::all_of(step.inputs, is_wide) ||
      !std::ranges::all_of(step.expression, is_wide))
    return Decline();
  Params params = {};
  ChainReader chain(step);
  if (!chain.Read(params) ||
      !SetLayout(target, {&chain.first(), &chain.second(), &step.out}, params))
    return Decline();
  return {[&first = chain.first(), &second = chain.second(), &out = step.out,
           params](Frame& frame) -> absl::Status {
    GL_ASSIGN_OR_RETURN(
        const LaunchShape shape,
        BlockShape(DivideRoundingUp(params.threads, Params::kThreads),
                   Params::kThreads));
    return frame.recorder().Launch("requantize", GetRequantizeKernel(), shape,
                                   frame.Read(first), frame.Read(second),
                                   frame.Write(out), params);
  }};
}

}  // namespace graphlease::kernels
