// The primitive steps that plans are made of.
//
// The comments give what holds in a finished plan. No step's output is empty
// or overlaps its inputs, and every product and sum of floats accumulates in
// at least float32.

#ifndef GRAPHLEASE_SRC_MODEL_IR_STEP_H_
#define GRAPHLEASE_SRC_MODEL_IR_STEP_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "src/model/ir/boxed.h"
#include "src/model/ir/image_steps.h"
#include "src/model/ir/view.h"
#include "src/tensor/activation.h"
#include "src/tensor/expression.h"
#include "src/tensor/reduction.h"
#include "src/tensor/step_limits.h"

namespace graphlease::model {

// out = expression(inputs). Also the strided copy, cast and fill. All views
// have the same dims, and any types and strides.
struct Elementwise {
  std::vector<View> inputs;
  Expression expression;
  View out;
};

// ONNX's Gather. Indices are int32 or int64, and count from the end when
// negative. One out of range must fail the run. `out` is dense.
struct Gather {
  View data;
  View indices;
  int axis = 0;
  View out;
};

// Reduces the last dimension of `in`. `out` is dense, of the same type, and has
// the other dimensions.
struct Reduce {
  Reduction reduction = Reduction::kSum;
  View in;
  View out;
};

// Running sums or products along the last dimension. `out` has the type and
// dims of `in`, and any strides.
struct Scan {
  View in;
  bool multiplies = false;
  bool exclusive = false;  // Leaves each element out of its own result.
  View out;
};

// The positions of the largest or smallest elements along the last dimension:
// the best first, and of equals the earlier. NaN is the largest value.
struct TopK {
  View in;
  bool largest = true;
  View out;  // Int64 and dense. Its last extent is k.
};

// ONNX's GatherElements, with indices as in Gather. `out` is dense.
struct GatherElements {
  View data;
  View indices;
  int axis = 0;
  View out;
};

// ONNX's ScatterElements, with indices as in Gather. `out` has any strides.
struct Scatter {
  View data;
  View indices;
  View updates;
  int axis = 0;
  // Not kMean, and only for types of four or eight bytes.
  std::optional<Reduction> reduction;
  View out;
};

// Along the last dimension. `out` is dense and of the same type.
struct Softmax {
  View in;
  View out;
};

// out = activation(alpha * a x b + bias + residual), all of one floating type.
// `a` and `b` have a unit stride along one of their last two dimensions, and
// along the other a stride no less than that one's extent. Their batch strides
// are not negative, and k is not zero.
struct MatMul {
  View a;  // [batch, m, k]
  View b;  // [batch, k, n]
  float alpha = 1;
  std::optional<View> bias;      // [n], dense.
  std::optional<View> residual;  // [batch, m, n], dense.
  Activation activation = Activation::kNone;
  View out;  // [batch, m, n], dense.
  // Lets the tanh form stand in for kGelu where that saves a kernel.
  bool may_approximate_gelu = false;
};

// One term of the sum that a Norm normalizes.
struct Addend {
  // Without `indices`, of the output's dims and maybe broadcast. With them, a
  // table [entries, width].
  View values;
  // The table's entry for each row, as in Gather. Of the output's dims less
  // the last, and maybe broadcast.
  std::optional<View> indices;
};

// Layer or RMS normalization of the sum of `addends` along the last dimension.
// Each view may have its own type among float16, bfloat16 and float32. `out`
// and `sum` are dense.
struct Norm {
  std::vector<Addend> addends;
  bool subtract_mean = true;  // False for RMS normalization.
  float epsilon = 0;
  std::optional<View> scale;  // [width]
  std::optional<View> shift;  // [width]
  std::optional<View> sum;    // Receives the sum.
  View out;                   // [rows..., width]
};

// out = softmax(scale * q x transpose(k) + mask) x v. All but the mask are of
// one type among float16, bfloat16 and float32, with a last stride of one.
struct Attention {
  View q;  // [batch, heads, queries, head_size]
  View k;  // [batch, kv_heads, keys, head_size]; kv_heads divides heads.
  View v;  // As k.
  float scale = 1;
  // [batch, heads, queries, keys], maybe broadcast. Float32 or of q's type.
  std::optional<View> mask;
  // Query i sees only the keys up to i + keys - queries.
  bool causal = false;
  // A row of scores that is -inf throughout gives zeros instead of NaN.
  bool zero_masked_rows = false;
  View out;  // As q.
};

// The normalization of a RowProduct's rows, rounded to the type of its `b`.
struct RowNorm {
  bool subtract_mean = true;
  float epsilon = 0;
  std::optional<View> scale;  // [k]
  std::optional<View> shift;  // [k]
};

// out = activation(alpha * norm(a) x b + bias + residual), for kMaxProductRows
// rows or fewer. `b`, `bias`, and the norm's scale and shift are weights. Each
// view has its own type among float16, bfloat16 and float32, and all but `b` a
// last stride of one.
struct RowProduct {
  View a;               // [m, k]. Of b's type, unless it is normalized.
  Boxed<RowNorm> norm;  // Only if NormalizedRowsFit.
  View b;               // [k, n]
  float alpha = 1;
  std::optional<View> bias;      // [n]
  std::optional<View> residual;  // [m, n]
  Activation activation = Activation::kNone;
  Gating gating = Gating::kNone;
  View out;  // [m, n], or [m, n / 2] with gating.
};

// A pair (x, y) becomes (x cos[0] - y sin[0], y cos[1] + x sin[1]). Elements
// after the last pair stay as they are.
struct Rotation {
  View cos;  // [batch, 2, pairs], maybe broadcast.
  View sin;
  Pairing pairing = Pairing::kHalves;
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
  Boxed<Rotation> rotation;
  // [batch]: the key that the entries replace, as an index of Gather. Without
  // it, the caches grow.
  std::optional<View> position;
  std::optional<View> mask;  // [batch, heads, keys], maybe broadcast.
  float scale = 1;
  bool zero_masked_rows = false;
  // Both pasts are inputs, both presents are outputs, and an earlier step of
  // this kind, without this flag, has waited for all that preceded the run. So
  // the caches can be read while the steps before this one still run.
  bool caches_are_idle = false;
  View out;  // As q.
};

using Operation =
    std::variant<Elementwise, Gather, Reduce, Scan, TopK, GatherElements,
                 Scatter, Softmax, MatMul, Norm, Attention, Convolution, Pool,
                 Resample, RowProduct, CachedAttention>;

// Each of a draft's many elementwise steps is as large as the largest kind, and
// a deep model's draft should fit the cache. Box what does not fit.
static_assert(sizeof(Operation) <= 6 * sizeof(View));

struct Step {
  std::string name;  // Of the node that it chiefly comes from.
  Operation operation;
};

// The views that an operation reads, and those that it writes, `out` first.
absl::InlinedVector<View*, 8> Reads(Operation& operation);
absl::InlinedVector<const View*, 8> Reads(const Operation& operation);
absl::InlinedVector<View*, 2> Writes(Operation& operation);
absl::InlinedVector<const View*, 2> Writes(const Operation& operation);

// Copies `from` to `to`, converting the type if they differ.
Elementwise MakeCopy(const View& from, const View& to);
bool IsCopy(const Elementwise& step);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_STEP_H_
