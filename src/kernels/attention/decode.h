// Attention of one new token over a key/value cache, together with its rotary
// embedding and its entry into the cache.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"
#include "src/tensor/step_limits.h"

namespace graphlease::kernels {

// Rotates the query and the key, writes the caches with the key and the value
// in them, and then attends over those as Attention does.
//
// The query, key, value and caches have one type among fp32, fp16 and bf16.
// They and the output have a last stride of one. The head size is a multiple of
// 8 up to 128.
struct CachedAttention {
  // A pair (x, y) becomes (x cos[0] - y sin[0], y cos[1] + x sin[1]). Elements
  // after the last pair stay as they are.
  struct Rotation {
    Input cos;  // [batch, 2, pairs], of any floating type.
    Input sin;
    Pairing pairing = Pairing::kHalves;
  };

  struct Cache {
    Input entry;  // [batch, kv_heads, head_size]
    // As `present`, or one key shorter without a `position`. Absent if
    // `present` holds it already.
    std::optional<Input> past;
    Output present;  // [batch, kv_heads, keys, head_size]
  };

  Input query;  // [batch, heads, head_size]
  Cache keys;
  Cache values;
  std::optional<Rotation> rotation;
  // [batch], int32 or int64: the key that the entries replace, counted from the
  // end if negative. Without it, they are the last. One out of range is skipped
  // and stores 1 in `index_error`.
  std::optional<Input> position;
  int32_t* index_error = nullptr;
  std::optional<Input> mask;  // [batch, heads, keys], of any floating type.
  float scale = 1.0F;
  bool zero_masked_rows = false;
  // Lets the caches be read and copied while earlier kernels still run. Set it
  // only if all other work on them precedes an earlier CachedAttention on this
  // stream that does not have it set: that one lets nothing start early.
  bool caches_are_idle = false;
  Output output;  // As the query, of any floating type.
};

absl::Status Launch(Recorder& recorder, const CachedAttention& attention);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_H_
