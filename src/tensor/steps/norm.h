// Layer and RMS normalization, fused with the sum before it, and the statistics
// of group normalization.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_NORM_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_NORM_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "src/tensor/boxed.h"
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

// The bounds that a Norm puts on its input first. NaN stays NaN.
struct Clamp {
  // Values of the input's type, with low < 0 < high.
  struct Bounds {
    float low = 0;
    float high = 0;

    bool operator==(const Bounds&) const = default;
  };

  Bounds usual;
  // These hold instead, in all rows, if any element of the input is infinite.
  Bounds after_overflow;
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
  // Only if MayClamp(), in clamp_limits.h. `sum` receives the clamped values.
  // The input may be read twice, so neither `sum` nor `out` may be that view.
  Boxed<Clamp> clamp;

  static auto Reads(auto& s) { return std::tie(s.addends, s.scale, s.shift); }
  static auto Writes(auto& s) { return std::tie(s.out, s.sum); }
};

// A factor or a term for each channel, or each group, of each image.
struct ChannelTerm {
  bool multiplies = false;
  View values;  // [batch, channels or groups], maybe broadcast.

  static auto Reads(auto& s) { return std::tie(s.values); }
};

// For each channel, what makes (in - mean) * scale + shift the normalization of
// its group, followed by `terms` in order. Each view that is read may have its
// own type among float16, bfloat16 and float32.
struct GroupStatistics {
  static constexpr const char* kName = "GroupStatistics";
  static constexpr size_t kMaxTerms = 4;

  View in;  // [batch, pixels, channels]
  int64_t groups = 1;
  float epsilon = 0;
  std::vector<ChannelTerm> terms;
  View out;  // Float32 [3, batch, channels], dense: mean, scale and shift.

  static auto Reads(auto& s) { return std::tie(s.in, s.terms); }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_NORM_H_
