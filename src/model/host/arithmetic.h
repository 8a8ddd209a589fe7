// What each opcode computes, on the host.

#ifndef GRAPHLEASE_SRC_MODEL_HOST_ARITHMETIC_H_
#define GRAPHLEASE_SRC_MODEL_HOST_ARITHMETIC_H_

#include "src/model/ir/number.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {

// Applies an opcode that has operands, other than kCast and kSelect, to
// operands of `type`.
Number Apply(Opcode opcode, DataType type, Number a, Number b = {});

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_HOST_ARITHMETIC_H_
