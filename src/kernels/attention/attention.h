// Scaled dot-product attention in one kernel.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_ATTENTION_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_ATTENTION_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"

namespace graphlease::kernels {

// output = softmax(scale * query x key^T + mask) x value, with scores in fp32.
// As with Softmax, a row that is -inf throughout gives NaN, and one that the
// lowest float masks throughout gives the mean of the values.
//
// All but the mask have one type: fp32, fp16 or bf16. Fastest with head sizes
// that are multiples of 8 up to 128, a last stride of 1, and other strides and
// starts that are multiples of 16 bytes. The output overlaps no input.
struct Attention {
  // [batch, heads, queries, head_size].
  Input query;
  // [batch, kv_heads, keys, head_size] and [batch, kv_heads, keys, value_size].
  // Query head h uses kv head h / (heads / kv_heads).
  Input key;
  Input value;
  // [batch, heads, queries, value_size].
  Output output;
  // Broadcast to [batch, heads, queries, keys]: fp32, fp16 or bf16.
  std::optional<Input> mask;
  float scale = 1.0F;
  // Query i sees only the keys up to i + keys - queries.
  bool causal = false;
  // Makes a row that is -inf throughout give zeros instead of NaN.
  bool zero_masked_rows = false;
  bool allow_tf32 = true;
};

absl::Status Launch(Recorder& recorder, const Attention& attention);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_ATTENTION_H_
