// Attention over a prompt, and of one new token over a KV cache.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_ATTENTION_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_ATTENTION_H_

#include <cstdint>
#include <optional>
#include <tuple>

#include "src/tensor/boxed.h"
#include "src/tensor/step_limits.h"
#include "src/tensor/view.h"

namespace graphlease {

// Which rows of a softmax give zeros instead of NaN.
enum class ZeroRows : uint8_t {
  kNone,
  kMasked,  // Those whose scores are all -inf.
  kAllNan,  // Also those with a score that is NaN or +inf.
};

// What language models add to plain attention.
struct AttentionExtras {
  // Int32 [batch]: how many of the keys are present. The rest may hold anything
  // and are not read. The queries are the last keys present, or the first ones
  // if there are fewer keys than queries.
  std::optional<View> lengths;
  // If positive, a causal query sees only this many keys, its own included.
  int64_t window = 0;
  // If positive, a scaled score x becomes softcap * tanh(x / softcap).
  float softcap = 0;
  // [heads], of any floating type: one more score, which has no value.
  std::optional<View> sinks;

  static auto Reads(auto& s) { return std::tie(s.lengths, s.sinks); }
};

// out = softmax(scale * q x transpose(k) + mask) x v. q, k and v are of one
// type among float16, bfloat16 and float32. `out` has that type, or any of the
// three if it is float32. All four have a last stride of one.
struct Attention {
  View q;  // [batch, heads, queries, head_size]
  View k;  // [batch, kv_heads, keys, head_size]; kv_heads divides heads.
  View v;  // As k. With several queries, it may have a head size of its own.
  float scale = 1;
  // [batch, heads, queries, keys], maybe broadcast. Float32 or of q's type.
  // With several queries, it may have a divisor of the batch, and then repeats.
  std::optional<View> mask;
  // Positive. Where the mask, then float32, is at least this, its negation
  // replaces the score as a Where's fill does. Unlike a sum, that hides NaN.
  std::optional<float> fill_threshold;
  // Query i sees only the keys up to i + keys - queries.
  bool causal = false;
  ZeroRows zero_rows = ZeroRows::kNone;
  Boxed<AttentionExtras> extras;
  View out;  // As q, with the head size of v.

  static auto Reads(auto& s) {
    return std::tie(s.q, s.k, s.v, s.mask, s.extras);
  }
};

// A pair (x, y) becomes (x cos[0] - y sin[0], y cos[1] + x sin[1]). Elements
// after the last pair stay as they are.
struct Rotation {
  View cos;  // [batch, 2, pairs], maybe broadcast.
  View sin;
  Pairing pairing = Pairing::kHalves;

  static auto Reads(auto& s) { return std::tie(s.cos, s.sin); }
};

// RMS norms of each head of a query and of a key, rounded to their type.
struct HeadNorms {
  View query_scale;  // [head_size], dense. Both have one floating type.
  View key_scale;
  float epsilon = 0;

  static auto Reads(auto& s) { return std::tie(s.query_scale, s.key_scale); }
};

struct CacheUpdate {
  View entry;    // [batch, kv_heads, head_size]
  View past;     // As `present`, or one key shorter in a cache that grows.
  View present;  // [batch, kv_heads, keys, head_size]
};

// Rotates the query and the key of one token, writes the caches with that key
// and its value in them, and attends over those as Attention does. The head
// size is a multiple of 8. `out`, the mask and the angles have their own types.
struct CachedAttention {
  View q;                   // [batch, heads, head_size]
  Boxed<CacheUpdate> keys;  // Never empty, like `values`.
  Boxed<CacheUpdate> values;
  Boxed<HeadNorms> norms;  // Before the rotation.
  Boxed<Rotation> rotation;
  // [batch]: the key that the entries replace, as an index of Gather. Without
  // it, the caches grow.
  std::optional<View> position;
  std::optional<View> mask;  // [batch, heads, keys], maybe broadcast.
  float scale = 1;
  std::optional<float> fill_threshold;
  ZeroRows zero_rows = ZeroRows::kNone;
  Boxed<AttentionExtras> extras;
  // Both pasts are inputs, both presents are outputs, and an earlier step of
  // this kind, without this flag, has waited for all that preceded the run. So
  // the caches can be read while the steps before this one still run. So can
  // the lengths, which that step has read too.
  bool caches_are_idle = false;
  View out;  // As q.

  static auto Reads(auto& s) {
    return std::tie(s.q, s.keys->entry, s.values->entry, s.keys->past,
                    s.values->past, s.norms, s.rotation, s.position, s.mask,
                    s.extras);
  }
  static auto Writes(auto& s) {
    return std::tie(s.out, s.keys->present, s.values->present);
  }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_ATTENTION_H_
