// The rotary embedding of several tokens.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_ROTARY_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_ROTARY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "src/tensor/boxed.h"
#include "src/tensor/steps/attention.h"
#include "src/tensor/view.h"

namespace graphlease {

// Takes a layer's queries, keys and values in one pass, or some of them. All
// inputs have one floating type, and so do all outputs.
struct RotaryEmbedding {
  static constexpr size_t kMaxParts = 3;
  // In each part's input.
  static constexpr int64_t kMaxElements = int64_t{1} << 30;

  struct Part {
    View in;  // [batch, heads, tokens, size], with an even size.
    // [batch, heads, keys, size]. With it, the output is this cache with each
    // token at its position. Otherwise it has the dims of `in`.
    std::optional<View> past;
    bool turns = true;

    static auto Reads(auto& s) { return std::tie(s.in, s.past); }
  };

  const View& OutOf(size_t part) const {
    return part == 0 ? out : other_outs[part - 1];
  }

  std::vector<Part> parts;
  // Empty if no part turns. Its angles are [batch, tokens, 2, pairs], and of
  // one type.
  Boxed<Rotation> rotation;
  std::optional<View> positions;  // [batch, tokens], as indices of Gather.
  View out;                       // Of the first part.
  std::vector<View> other_outs;

  static auto Reads(auto& s) {
    return std::tie(s.parts, s.rotation, s.positions);
  }
  static auto Writes(auto& s) { return std::tie(s.out, s.other_outs); }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_ROTARY_H_
