#include "tests/model/encoder.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/tensor/data_type.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

constexpr int64_t kHeads = 2;
constexpr int64_t kHeadSize = 8;
constexpr int64_t kWidth = kHeads * kHeadSize;
constexpr int64_t kVocabulary = 11;
constexpr double kLowest = std::numeric_limits<float>::lowest();

class EncoderBuilder {
 public:
  EncoderBuilder(TestGraph& g, Exporter exporter, int64_t batch, int64_t length)
      : g_(g), legacy_(exporter == Exporter::kLegacy) {
    Values ids;
    Values types;
    Values mask;
    for (int64_t i = 0; i < batch * length; ++i) {
      ids.push_back(static_cast<double>(i * 7 % kVocabulary));
      types.push_back(static_cast<double>(i % 2));
      const bool all_padding = batch > 1 && i / length == batch - 1;
      mask.push_back(!all_padding && i % length <= length / 2 ? 1 : 0);
    }
    ids_ = g_.Input(Tensor({batch, length}, ids, DataType::kInt64));
    types_ = g_.Input(Tensor({batch, length}, types, DataType::kInt64));
    mask_ = g_.Op("Unsqueeze",
                  {g_.Input(Tensor({batch, length}, mask, DataType::kInt64)),
                   g_.List({1, 2})});
  }

  ValueId Embeddings() {
    constexpr int64_t kPositions = 512;
    const ValueId all = g_.Constant(Tensor(
        {1, kPositions}, ValuesOf(Iota({kPositions})), DataType::kInt64));
    const ValueId length =
        g_.Op("Gather", {g_.Op("Shape", {ids_}), g_.List({1})});
    const ValueId positions =
        g_.Op("Slice", {all, g_.List({0}), length, g_.List({1})});
    return Norm(g_.Op(
        "Add", {g_.Op("Add", {Lookup(kVocabulary, ids_), Lookup(2, types_)}),
                Lookup(kPositions, positions)}));
  }

  ValueId Layer(ValueId x) {
    ValueId q = Heads(x, {0, 2, 1, 3});
    ValueId k = Heads(x, {0, 2, 3, 1});
    if (!legacy_) {
      q = g_.Op("Mul", {q, g_.Scalar(std::pow(kHeadSize, -0.25))});
      k = g_.Op("Mul", {k, g_.Scalar(std::pow(kHeadSize, -0.25))});
    }
    ValueId scores = g_.Op("MatMul", {q, k});
    if (legacy_)
      scores = g_.Op("Div", {scores, g_.Scalar(std::sqrt(kHeadSize))});
    const ValueId weights = g_.Op("Softmax", {Masked(scores)});
    const ValueId mixed =
        g_.Op("Transpose", {g_.Op("MatMul", {weights, Heads(x, {0, 2, 1, 3})})},
              {{"perm", Ints{0, 2, 1, 3}}});
    x = Norm(
        g_.Op("Add", {Linear(Unflatten(mixed, {kWidth}), kWidth, kWidth), x}));
    const ValueId wide = Linear(x, kWidth, 4 * kWidth);
    const ValueId active =
        legacy_ ? WrittenOutGelu(g_, wide) : g_.Op("Gelu", {wide});
    return Norm(g_.Op("Add", {Linear(active, 4 * kWidth, kWidth), x}));
  }

 private:
  ValueId Lookup(int64_t entries, ValueId indices) {
    return g_.Op("Gather", {g_.RandomWeight({entries, kWidth}), indices});
  }

  // To [batch, length, tail...].
  ValueId Unflatten(ValueId x, const Ints& tail) {
    return g_.Op("Reshape",
                 {x, g_.Op("Concat", {g_.Op("Shape", {ids_}), g_.List(tail)},
                           {{"axis", 0}})});
  }

  ValueId Linear(ValueId x, int64_t in, int64_t out) {
    if (legacy_)
      return g_.Op("Add", {g_.RandomWeight({out}),
                           g_.Op("MatMul", {x, g_.RandomWeight({in, out})})});
    const ValueId rows = g_.Op("Reshape", {x, g_.List({-1, in})});
    return Unflatten(
        g_.Op("Gemm",
              {rows, g_.RandomWeight({out, in}), g_.RandomWeight({out})},
              {{"transB", 1}}),
        {out});
  }

  ValueId Heads(ValueId x, const Ints& order) {
    return g_.Op("Transpose",
                 {Unflatten(Linear(x, kWidth, kWidth), {kHeads, kHeadSize})},
                 {{"perm", order}});
  }

  ValueId Masked(ValueId scores) {
    if (!legacy_) {
      return g_.Op("Where",
                   {g_.Op(DataType::kBool, "Equal", {mask_, g_.List({0})}),
                    g_.Scalar(kLowest), scores});
    }
    const ValueId hidden =
        g_.Op("Sub", {g_.Scalar(1),
                      g_.Op(DataType::kFloat32, "Cast", {mask_}, {{"to", 1}})});
    return g_.Op("Add", {scores, g_.Op("Mul", {hidden, g_.Scalar(kLowest)})});
  }

  ValueId Norm(ValueId x) {
    return legacy_ ? WrittenOutLayerNorm(g_, x, kWidth)
                   : g_.Op("LayerNormalization", {x, g_.RandomWeight({kWidth}),
                                                  g_.RandomWeight({kWidth})});
  }

  TestGraph& g_;
  bool legacy_;
  ValueId ids_ = kNoValue;
  ValueId types_ = kNoValue;
  ValueId mask_ = kNoValue;
};

}  // namespace

ValueId WrittenOutLayerNorm(TestGraph& g, ValueId x, int64_t width) {
  const ValueId centered =
      g.Op("Sub", {x, g.Op("ReduceMean", {x, g.List({-1})})});
  const ValueId variance =
      g.Op("ReduceMean", {g.Op("Pow", {centered, g.Scalar(2)}), g.List({-1})});
  const ValueId unit =
      g.Op("Div",
           {centered, g.Op("Sqrt", {g.Op("Add", {variance, g.Scalar(1e-2)})})});
  return g.Op("Add", {g.Op("Mul", {unit, g.RandomWeight({width})}),
                      g.RandomWeight({width})});
}

ValueId WrittenOutGelu(TestGraph& g, ValueId x) {
  const ValueId gate = g.Op(
      "Add", {g.Op("Erf", {g.Op("Div", {x, g.Scalar(std::numbers::sqrt2)})}),
              g.Scalar(1)});
  return g.Op("Mul", {g.Op("Mul", {x, gate}), g.Scalar(0.5)});
}

TestGraph Encoder(Exporter exporter, int layers, int64_t batch,
                  int64_t length) {
  TestGraph g;
  EncoderBuilder builder(g, exporter, batch, length);
  ValueId x = builder.Embeddings();
  for (int layer = 0; layer < layers; ++layer) x = builder.Layer(x);
  g.Output(x);
  return g;
}

}  // namespace graphlease::model
