// The steps that work along the last dimension. For another, permute the views.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_REDUCTION_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_REDUCTION_H_

#include <tuple>

#include "src/tensor/reduction.h"
#include "src/tensor/view.h"

namespace graphlease {

// Reduces the last dimension of `in`. `out` is dense, of the same type, and has
// the other dimensions. Bools may also be reduced to any integer type.
struct Reduce {
  Reduction reduction = Reduction::kSum;
  View in;
  View out;

  static auto Reads(auto& s) { return std::tie(s.in); }
};

// Running sums or products along the last dimension. `out` has the type and
// dims of `in`, and any strides.
struct Scan {
  View in;
  bool multiplies = false;
  bool exclusive = false;  // Leaves each element out of its own result.
  View out;

  static auto Reads(auto& s) { return std::tie(s.in); }
};

// The positions of the largest or smallest elements along the last dimension:
// the best first, and of equals the earlier. NaN is the largest value.
struct TopK {
  View in;
  bool largest = true;
  View out;  // Int64 and dense. Its last extent is k.

  static auto Reads(auto& s) { return std::tie(s.in); }
};

// Along the last dimension. `out` is dense and of the same type.
struct Softmax {
  static constexpr const char* kName = "Softmax";

  View in;
  View out;

  static auto Reads(auto& s) { return std::tie(s.in); }
};

// As Softmax, and then the logarithm.
struct LogSoftmax {
  static constexpr const char* kName = "LogSoftmax";

  View in;
  View out;

  static auto Reads(auto& s) { return std::tie(s.in); }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_REDUCTION_H_
