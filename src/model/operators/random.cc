// The random operators. A seed repeats a session's sequence of runs, which is
// not the CPU provider's sequence.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <random>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;

uint64_t SeedOf(const Node& node) {
  if (const float* seed = FindAttribute<float>(node, "seed"))
    return std::bit_cast<uint32_t>(*seed);
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

template <bool kNormal>
absl::Status Lower(Lowering& op) {
  const Node& node = op.node();
  GL_ASSIGN_OR_RETURN(const Dims dims,
                      op.HasInput(0) ? op.Input(0).dims : op.Ints(0, "shape"));
  const DataType type =
      DataTypeFromOnnx(op.Int("dtype", 0))
          .value_or(op.HasInput(0) ? op.Input(0).type : kWide);
  // As a constant of the node's own, all plans share it.
  const View runs = op.draft().AddHostTensor(
      {DataType::kUInt64, {}, std::make_shared<std::byte[]>(sizeof(uint64_t))},
      node.outputs[0]);
  GL_ASSIGN_OR_RETURN(const View out, op.Allocate(kWide, dims));
  const Term x(op, op.Emit(Random{runs, SeedOf(node), kNormal, out}));
  const double offset = AttributeOr(node, kNormal ? "mean" : "low", 0.0F);
  const double factor = kNormal ? AttributeOr(node, "scale", 1.0F)
                                : AttributeOr(node, "high", 1.0F) - offset;
  const Term y = (x * factor + offset).As(type);
  if (kNormal || factor <= 0) return op.SetOutput(y.view());
  // Rounding may reach the bound, which is not among the results.
  return op.SetOutput(Where(y < offset + factor, y, offset).view());
}

template <bool kNormal>
Operator Entry(std::string_view name) {
  using enum AttributeKind;
  const bool is_like = name.ends_with("Like");
  Operator entry = {.name = name,
                    .min_inputs = is_like ? 1 : 0,
                    .max_inputs = is_like ? 1 : 0,
                    .attributes = {{"dtype"},
                                   {kNormal ? "mean" : "low", kFloat},
                                   {kNormal ? "scale" : "high", kFloat},
                                   {"seed", kFloat}},
                    .shape_only_input = 0,
                    .runs_on_host = false,
                    .result = Result::kRandom,
                    .lower = Lower<kNormal>};
  if (!is_like) entry.attributes.push_back({"shape", kInts});
  return entry;
}

}  // namespace

std::vector<Operator> RandomOperators() {
  return {Entry<true>("RandomNormal"), Entry<true>("RandomNormalLike"),
          Entry<false>("RandomUniform"), Entry<false>("RandomUniformLike")};
}

}  // namespace graphlease::model
