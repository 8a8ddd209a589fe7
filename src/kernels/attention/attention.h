// Scaled dot-product attention in one kernel.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_ATTENTION_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_ATTENTION_H_

#include <optional>

#include "absl/status/statusor.h"
#include "src/kernels/attention/extras_params.h"
#include "src/kernels/attention/softmax_rules.h"
#include "src/kernels/launch/candidate.h"
#include "src/kernels/launch/checks.h"
#include "src/tensor/steps/attention.h"

namespace graphlease::kernels {

// Scores are in fp32. As with Softmax, a row that is -inf throughout gives NaN,
// and one that the lowest float masks throughout gives the mean of the values.
// The values may have a head size of their own, and the mask any kernel float
// type. The output overlaps no input.
absl::StatusOr<Choice> Choose(const Target& target, const Attention& attention);

SoftmaxRules RulesOf(std::optional<float> fill_threshold, ZeroRows zero_rows);

// For both kinds of attention.
absl::Status CheckExtras(const Checker& checker,
                         const Boxed<AttentionExtras>& extras, int64_t batch,
                         int64_t heads);
ExtrasParams ParamsOf(const Boxed<AttentionExtras>& extras);
In<std::byte> ReadLengths(const Frame& frame,
                          const Boxed<AttentionExtras>& extras);
In<std::byte> ReadSinks(const Frame& frame,
                        const Boxed<AttentionExtras>& extras);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_ATTENTION_H_
