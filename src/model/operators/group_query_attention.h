// ONNX Runtime's GroupQueryAttention, as far as planning must know it.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_GROUP_QUERY_ATTENTION_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_GROUP_QUERY_ATTENTION_H_

#include <cstdint>
#include <string_view>

namespace graphlease::model {

struct GroupQueryAttention {
  static constexpr std::string_view kName = "GroupQueryAttention";

  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,  // For each row of the batch, its length less one.
    kTotalLength,
    kCos,
    kSin,
    kPositions,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kInputCount
  };
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_GROUP_QUERY_ATTENTION_H_
