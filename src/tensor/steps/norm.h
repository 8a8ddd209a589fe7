// Layer and RMS normalization, fused with the sum before it.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_NORM_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_NORM_H_

#include <optional>
#include <tuple>
#include <vector>

#include "src/tensor/view.h"

namespace graphlease {

// One term of the sum that a Norm normalizes.
struct Addend {
  // Without `indices`, of the output's dims and maybe broadcast. With them, a
  // table [entries, width].
  View values;
  // The table's entry for each row, as in Gather. Of the output's dims less
  // the last, and maybe broadcast.
  std::optional<View> indices;

  static auto Reads(auto& s) { return std::tie(s.values, s.indices); }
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

  static auto Reads(auto& s) { return std::tie(s.addends, s.scale, s.shift); }
  static auto Writes(auto& s) { return std::tie(s.out, s.sum); }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_NORM_H_
