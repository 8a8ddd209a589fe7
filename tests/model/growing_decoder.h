// A Llama-like decoder whose cache grows, in the form of the legacy exporter.

#ifndef GRAPHLEASE_TESTS_MODEL_GROWING_DECODER_H_
#define GRAPHLEASE_TESTS_MODEL_GROWING_DECODER_H_

#include <cstdint>
#include <functional>

#include "src/model/ir/graph.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {

struct DecoderForm {
  int layers = 5;
  int64_t batch = 2;
  int64_t length = 1;
  // The length of each layer's cache. All but the longest see part of the mask.
  std::function<int64_t(int layer)> past = [](int) { return 3; };
  // Applied to each layer's last product, [batch, length, kDecoderWidth].
  std::function<ValueId(TestGraph&, int layer, ValueId)> finish =
      [](TestGraph&, int, ValueId x) { return x; };
};

inline constexpr int64_t kDecoderWidth = 32;

// Takes the ids, the mask, the positions and each layer's keys and values.
// Gives each layer's longer keys and values, and then the logits.
TestGraph GrowingDecoder(const DecoderForm& form);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_TESTS_MODEL_GROWING_DECODER_H_
