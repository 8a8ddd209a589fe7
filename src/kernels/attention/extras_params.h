// AttentionExtras as the kernels take them. Offsets and strides are in bytes.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_EXTRAS_PARAMS_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_EXTRAS_PARAMS_H_

#include <cstdint>

#include "src/tensor/data_type.h"

namespace graphlease::kernels {

struct ExtrasParams {
  bool has_lengths;
  bool has_sinks;
  DataType sink_type;
  int window;
  float softcap;
  int64_t lengths_start;
  int64_t lengths_stride;
  int64_t sinks_start;
  int64_t sinks_stride;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_EXTRAS_PARAMS_H_
