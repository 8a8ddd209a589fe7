// The step that lets the device decide whether other steps run, and how often.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_CONDITIONAL_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_CONDITIONAL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "src/tensor/view.h"

namespace graphlease {

struct ConditionalBodies;

// The next `body_steps` steps run if `flag` is true, and else the `else_steps`
// after those. Both counts include the steps of nested conditionals.
struct Conditional {
  // One bool in scratch.
  View flag;
  // Makes it a loop, which runs its body while `flag` is true and at most so
  // many times. Such a body may overwrite what it has read.
  std::optional<int64_t> max_rounds;
  size_t body_steps = 0;
  size_t else_steps = 0;

  // Only in a draft, where this one step stands for its bodies too.
  std::shared_ptr<const ConditionalBodies> bodies;
  std::vector<View> operands;
  std::vector<View> results;

  static auto Reads(auto& s) { return std::tie(s.flag, s.operands); }
  static auto Writes(auto& s) { return std::tie(s.results); }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_CONDITIONAL_H_
