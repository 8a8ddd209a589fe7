// What each opcode computes, on the host.

#ifndef GRAPHLEASE_SRC_MODEL_HOST_ARITHMETIC_H_
#define GRAPHLEASE_SRC_MODEL_HOST_ARITHMETIC_H_

#include <span>

#include "src/model/ir/number.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {

// Applies an opcode that has operands, other than kCast and kSelect, to
// operands of `type`.
Number Apply(Opcode opcode, DataType type, Number a, Number b = {});

// The same for each element of `results`. `b` is as long as `a` for any opcode.
void ApplyToEach(Opcode opcode, DataType type, const Number* a, const Number* b,
                 std::span<Number> results);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_HOST_ARITHMETIC_H_
