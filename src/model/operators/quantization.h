// What the quantizing operators share.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_QUANTIZATION_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_QUANTIZATION_H_

#include "src/model/operators/term.h"

namespace graphlease::model {

// A whole float32 `level` as the nearest value of the integer `type`.
Term Saturate(const Term& level, DataType type);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_QUANTIZATION_H_
