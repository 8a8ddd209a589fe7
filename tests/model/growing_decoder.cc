#include "tests/model/growing_decoder.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/tensor/data_type.h"
#include "tests/model/test_graph.h"

namespace graphlease::model {
namespace {

constexpr int64_t kHeads = 4;
constexpr int64_t kKvHeads = 2;
constexpr int64_t kHeadSize = kDecoderWidth / kHeads;
constexpr int64_t kVocabulary = 24;

class DecoderBuilder {
 public:
  DecoderBuilder(TestGraph& g, const DecoderForm& form) : g_(g), form_(form) {}

  void Build() {
    ValueId x = Embed();
    for (int layer = 0; layer < form_.layers; ++layer) {
      x = g_.Op("Add", {x, Attend(Norm(x), form_.past(layer))});
      x = g_.Op("Add", {x, form_.finish(g_, layer, FeedForward(Norm(x)))});
    }
    g_.Output(Linear(Norm(x), kDecoderWidth, kVocabulary));
  }

 private:
  // Also makes what all layers share.
  ValueId Embed() {
    int64_t total = 0;
    for (int layer = 0; layer < form_.layers; ++layer)
      total = std::max(total, form_.past(layer) + form_.length);
    const ValueId ids = Counting({form_.batch, form_.length}, kVocabulary);
    const ValueId mask =
        g_.Op(DataType::kBool, "Cast", {Counting({form_.batch, total}, 3)},
              {{"to", 9}});
    mask_ = g_.Op("Unsqueeze", {mask, g_.List({1, 2})});
    const ValueId positions =
        g_.Op(DataType::kFloat32, "Cast",
              {Counting({form_.length, 1}, kVocabulary)}, {{"to", 1}});
    const ValueId half =
        g_.Op("Mul", {positions, g_.RandomWeight({kHeadSize / 2})});
    const ValueId angles = g_.Op("Concat", {half, half}, {{"axis", -1}});
    cos_ = g_.Op("Cos", {angles});
    sin_ = g_.Op("Sin", {angles});
    return embedded_ = g_.Op(
               "Gather", {g_.RandomWeight({kVocabulary, kDecoderWidth}), ids});
  }

  ValueId Counting(const Dims& dims, int64_t modulus) {
    Values values;
    for (int64_t i = 0; i < ElementCount(dims); ++i)
      values.push_back(static_cast<double>((i + 1) % modulus));
    return g_.Input(Tensor(dims, values, DataType::kInt64));
  }

  ValueId Linear(ValueId x, int64_t from, int64_t to) {
    return g_.Op("MatMul", {x, g_.RandomWeight({from, to})});
  }

  ValueId Norm(ValueId x) {
    const ValueId mean =
        g_.Op("ReduceMean", {g_.Op("Pow", {x, g_.Scalar(2)}), g_.List({-1})});
    const ValueId root = g_.Op("Sqrt", {g_.Op("Add", {mean, g_.Scalar(1e-5)})});
    const ValueId unit = g_.Op("Mul", {x, g_.Op("Div", {g_.Scalar(1), root})});
    return g_.Op("Mul", {g_.RandomWeight({kDecoderWidth}), unit});
  }

  ValueId Extent(ValueId x, int64_t axis) {
    return g_.Op("Gather",
                 {g_.Op(DataType::kInt64, "Shape", {x}), g_.List({axis})});
  }

  ValueId Join(const std::vector<ValueId>& parts, int64_t axis = 0) {
    return g_.Op("Concat", parts, {{"axis", axis}});
  }

  ValueId Slice(ValueId x, ValueId start, ValueId end) {
    return g_.Op("Slice", {x, start, end, g_.List({-1})});
  }

  ValueId SwapMiddle(ValueId x) {
    return g_.Op("Transpose", {x}, {{"perm", Ints{0, 2, 1, 3}}});
  }

  ValueId Heads(ValueId x, int64_t heads) {
    const ValueId shape =
        Join({Extent(embedded_, 0), Extent(x, 1), g_.List({-1, kHeadSize})});
    return SwapMiddle(
        g_.Op("Reshape", {Linear(x, kDecoderWidth, heads * kHeadSize), shape}));
  }

  ValueId Rotate(ValueId x) {
    const ValueId middle = g_.List({kHeadSize / 2});
    const ValueId turned =
        Join({g_.Op("Neg", {Slice(x, middle, g_.List({kHeadSize}))}),
              Slice(x, g_.List({0}), middle)},
             -1);
    return g_.Op("Add",
                 {g_.Op("Mul", {x, cos_}), g_.Op("Mul", {turned, sin_})});
  }

  // Appends to a cache, and repeats each head for its group.
  ValueId Cached(ValueId entries, int64_t past) {
    const ValueId present = Join(
        {g_.RandomInput({form_.batch, kKvHeads, past, kHeadSize}), entries}, 2);
    g_.Output(present);
    const ValueId repeated =
        g_.Op("Expand", {g_.Op("Unsqueeze", {present, g_.List({2})}),
                         g_.List({kHeads / kKvHeads, 1, 1})});
    const ValueId shape = Join({Extent(present, 0), g_.List({kHeads}),
                                Extent(present, 2), g_.List({kHeadSize})});
    return g_.Op("Reshape", {repeated, shape});
  }

  ValueId Attend(ValueId x, int64_t past) {
    const ValueId q = Rotate(Heads(x, kHeads));
    const ValueId k = Cached(Rotate(Heads(x, kKvHeads)), past);
    const ValueId v = Cached(Heads(x, kKvHeads), past);
    const ValueId scores = g_.Op(
        "MatMul", {q, g_.Op("Transpose", {k}, {{"perm", Ints{0, 1, 3, 2}}})});
    const ValueId bias =
        g_.Op("Where", {Slice(mask_, g_.List({0}), Extent(k, 2)), g_.Scalar(0),
                        g_.Scalar(std::numeric_limits<float>::lowest())});
    const ValueId weights =
        g_.Op("Softmax",
              {g_.Op("Add", {g_.Op("Mul", {scores, g_.Scalar(0.1)}), bias})});
    const ValueId mixed = SwapMiddle(g_.Op("MatMul", {weights, v}));
    return Linear(g_.Op("Reshape", {mixed, g_.List({0, 0, -1})}), kDecoderWidth,
                  kDecoderWidth);
  }

  ValueId FeedForward(ValueId x) {
    constexpr int64_t kInner = 48;
    const ValueId gate = Linear(x, kDecoderWidth, kInner);
    const ValueId active = g_.Op("Mul", {gate, g_.Op("Sigmoid", {gate})});
    return Linear(g_.Op("Mul", {active, Linear(x, kDecoderWidth, kInner)}),
                  kInner, kDecoderWidth);
  }

  TestGraph& g_;
  const DecoderForm& form_;
  ValueId embedded_ = kNoValue;
  ValueId mask_ = kNoValue;
  ValueId cos_ = kNoValue;
  ValueId sin_ = kNoValue;
};

}  // namespace

TestGraph GrowingDecoder(const DecoderForm& form) {
  TestGraph g;
  DecoderBuilder(g, form).Build();
  return g;
}

}  // namespace graphlease::model
