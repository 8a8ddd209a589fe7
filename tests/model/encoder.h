// The parts of a BERT-like encoder, in the forms that exporters give them.

#ifndef GRAPHLEASE_TESTS_MODEL_ENCODER_H_
#define GRAPHLEASE_TESTS_MODEL_ENCODER_H_

#include <cstdint>

#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {

enum class Exporter : uint8_t {
  // Norms and GELU written out, shapes computed at run time, an additive mask.
  kLegacy,
  // LayerNormalization, Gelu, Gemm between Reshapes, a scale on both queries
  // and keys, and a Where mask in each layer.
  kModern,
};

ValueId WrittenOutLayerNorm(TestGraph& g, ValueId x, int64_t width);
ValueId WrittenOutGelu(TestGraph& g, ValueId x);

// The last row of the batch is padding throughout, unless it is the only one.
TestGraph Encoder(Exporter exporter, int layers, int64_t batch, int64_t length);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_TESTS_MODEL_ENCODER_H_
