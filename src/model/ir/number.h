// Single elements of any type, on the host.

#ifndef GRAPHLEASE_SRC_MODEL_IR_NUMBER_H_
#define GRAPHLEASE_SRC_MODEL_IR_NUMBER_H_

#include <cstddef>
#include <cstdint>

#include "src/tensor/data_type.h"

namespace graphlease::model {

// `real` holds a floating type's value and `integer` any other's, a uint64 as
// its bits. The other member is zero.
struct Number {
  double real = 0;
  int64_t integer = 0;
};

// Both round to the nearest even.
uint16_t ToFloat16Bits(float value);
uint16_t ToBFloat16Bits(float value);

// Element `index` of the array at `base`, which needs no alignment.
Number Load(DataType type, const std::byte* base, int64_t index);
void Store(DataType type, Number number, std::byte* base, int64_t index);

// As ONNX's Cast. Where that is undefined, a float too large for 64 bits
// saturates and NaN gives zero.
Number Convert(Number number, DataType from, DataType to);

// Drops the bits that the integer or bool `type` lacks.
int64_t Wrap(uint64_t bits, DataType type);

// `type` is floating.
double LargestFinite(DataType type);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_NUMBER_H_
