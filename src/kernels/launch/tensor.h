// How every launcher is told about a tensor.
//
// A launcher checks its arguments, queues its work on the recorder and returns.
// It takes any strides and any alignment to the element size, and queues
// nothing for an empty output. An output may be the very same view as an input
// that is read at the same index, and may not overlap inputs otherwise.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_TENSOR_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "graphlease/bindings.h"
#include "graphlease/recorder.h"
#include "src/tensor/data_type.h"
#include "src/tensor/dims.h"

namespace graphlease::kernels {

// Element i is at offset + dot(i, strides), counted in elements. A stride may
// be negative, and an input's may be zero.
struct Layout {
  DataType type = DataType::kFloat32;
  int64_t offset = 0;
  Dims dims;
  Dims strides;
};

// `buffer` is the whole allocation; a layout that leaves it is refused, as is
// one of more than eight dimensions.
struct Input {
  In<std::byte> buffer;
  Layout layout;
};

struct Output {
  Out<std::byte> buffer;
  Layout layout;
};

inline In<std::byte> BufferOf(const std::optional<Input>& input) {
  return input.has_value() ? input->buffer : In<std::byte>();
}

// Row-major without gaps.
Layout DenseLayout(DataType type, const Dims& dims);

int64_t ElementCount(const Dims& dims);

// For a library call: the input's first element, in a buffer that never moves.
// Null without an input.
absl::StatusOr<const void*> Stage(Recorder& recorder,
                                  const std::optional<Input>& input);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_TENSOR_H_
