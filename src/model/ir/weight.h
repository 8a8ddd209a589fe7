// Recipes for the read-only device buffers of a plan.

#ifndef GRAPHLEASE_SRC_MODEL_IR_WEIGHT_H_
#define GRAPHLEASE_SRC_MODEL_IR_WEIGHT_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {

struct WeightPart {
  std::shared_ptr<const std::byte[]> data;
  View view;  // Into `data`; its buffer id means nothing.
};

// The parts one after another, each in row-major order, converted to `type`.
// A finite value too large for `type` becomes its largest finite one.
struct Weight {
  // Among the plans of one Graph, equal keys mean equal bytes. Not printable.
  std::string key;
  // False if it was computed from this plan's shapes or host inputs. There is
  // no bound on how many of those a graph has, so free them with their plans.
  bool shared = true;
  DataType type = DataType::kFloat32;
  std::vector<WeightPart> parts;
};

size_t WeightBytes(const Weight& weight);

// `destination` must have WeightBytes(weight) bytes.
void MaterializeWeight(const Weight& weight, std::span<std::byte> destination);

// The weight's own bytes if it is an unchanged run of one constant, which
// saves materializing a copy. Otherwise null.
const std::byte* WeightBytesInPlace(const Weight& weight);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_WEIGHT_H_
