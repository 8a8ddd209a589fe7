// The primitive steps that plans are made of. The compiler makes them, and the
// kernels launch the very same structs.
//
// A step's comment gives what holds in a finished plan; its kernels may take
// more. No step's output is empty or overlaps its inputs, and every product and
// sum of floats accumulates in at least float32.
//
// Each step has a view `out`, and ties the members that it reads in Reads():
// views, and optionals, boxes, vectors and structs of them. One that writes
// more than `out` has Writes() too, with `out` first. Its name in reports
// is its `kName`, or else its Title() in src/model/ir/plan.cc. Conditional
// alone has no `out`.

#ifndef GRAPHLEASE_SRC_TENSOR_OPERATION_H_
#define GRAPHLEASE_SRC_TENSOR_OPERATION_H_

#include <variant>

#include "absl/container/inlined_vector.h"
#include "src/tensor/steps/attention.h"
#include "src/tensor/steps/conditional.h"
#include "src/tensor/steps/elementwise.h"
#include "src/tensor/steps/image.h"
#include "src/tensor/steps/indexing.h"
#include "src/tensor/steps/matmul.h"
#include "src/tensor/steps/norm.h"
#include "src/tensor/steps/quantized.h"
#include "src/tensor/steps/random.h"
#include "src/tensor/steps/reduction.h"
#include "src/tensor/steps/rotary.h"
#include "src/tensor/steps/sequence.h"
#include "src/tensor/view.h"

namespace graphlease {

// clang-format off
using Operation = std::variant<
    Elementwise,
    Gather,
    GatherElements,
    Scatter,
    Reduce,
    Scan,
    TopK,
    Softmax,
    LogSoftmax,
    MatMul,
    RowProduct,
    Dequantize,
    DynamicQuantize,
    IntegerProduct,
    Norm,
    GroupStatistics,
    Attention,
    CachedAttention,
    RotaryEmbedding,
    Convolution,
    Pool,
    Resample,
    RoiAlign,
    Suppression,
    Recurrence,
    Fourier,
    Random,
    Conditional>;
// clang-format on

// Each of a draft's many elementwise steps is as large as the largest kind, and
// a deep model's draft should fit the cache. Box what does not fit.
static_assert(sizeof(Operation) <= 6 * sizeof(View));

// One capacity for reads and writes: GCC 12 merges the members of two, and then
// warns of their bounds.
using ViewList = absl::InlinedVector<View*, 8>;
using ConstViewList = absl::InlinedVector<const View*, 8>;

// The views that an operation reads, and those that it writes, `out` first.
ViewList Reads(Operation& operation);
ConstViewList Reads(const Operation& operation);
ViewList Writes(Operation& operation);
ConstViewList Writes(const Operation& operation);

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_OPERATION_H_
