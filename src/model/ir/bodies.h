// What a draft's Conditional stands for, until SpliceBodies() has run.

#ifndef GRAPHLEASE_SRC_MODEL_IR_BODIES_H_
#define GRAPHLEASE_SRC_MODEL_IR_BODIES_H_

#include <cstddef>
#include <vector>

#include "src/model/ir/draft.h"

namespace graphlease {

// In each draft, input i is the step's operand i and output i its result i.
struct ConditionalBodies {
  // An If's two branches, or a loop's body. No rewrite has seen them.
  std::vector<model::Draft> drafts;
  // A loop's first operands and results are its states, before the first round
  // and after the last. A round may leave the output for one unwritten, and so
  // keep it. The first state is the flag. Each further result has a row from
  // every round, and the last state then counts the rounds.
  size_t states = 0;
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_MODEL_IR_BODIES_H_
