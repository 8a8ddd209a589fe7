// The step that gives other numbers at each run.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_RANDOM_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_RANDOM_H_

#include <cstdint>
#include <tuple>

#include "src/tensor/view.h"

namespace graphlease {

struct Random {
  static constexpr const char* kName = "Random";

  // A uint64 weight that counts the runs. It is the only weight that changes,
  // and it changes atomically, so each run on any stream has a count of its
  // own.
  View runs;
  uint64_t seed = 0;
  // Standard normal, or else uniform in [0, 1).
  bool normal = false;
  View out;  // Dense float32.

  static auto Reads(auto& s) { return std::tie(s.runs); }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_RANDOM_H_
