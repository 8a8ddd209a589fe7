// Attention of one new token over a KV cache, together with its rotary
// embedding and its entry into the cache.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/attention.h"

namespace graphlease::kernels {

// The query, entries and caches have one type among fp32, fp16 and bf16. They
// and the output have a last stride of one, and the head size is at most 128. A
// position out of range is skipped, and raises the frame's `index_error`.
absl::StatusOr<Choice> Choose(const Target& target,
                              const CachedAttention& attention);

// The same kernels, for an Attention of one query over many keys.
Offer OfferOneQuery(const Target& target, const Attention& attention);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_H_
