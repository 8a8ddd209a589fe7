#include "src/kernels/launch/tensor.h"

#include "src/base/status_macros.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {

Layout DenseLayout(DataType type, const Dims& dims) {
  Layout layout = {type, 0, dims, Dims(dims.size())};
  int64_t stride = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    layout.strides[axis] = stride;
    stride *= dims[axis];
  }
  return layout;
}

int64_t ElementCount(const Dims& dims) {
  int64_t count = 1;
  for (const int64_t extent : dims) count *= extent;
  return count;
}

absl::StatusOr<const void*> Stage(Recorder& recorder,
                                  const std::optional<Input>& input) {
  if (!input.has_value()) return nullptr;
  GL_ASSIGN_OR_RETURN(const std::byte* const buffer,
                      recorder.Stage(input->buffer));
  return buffer + ByteOffset(input->layout);
}

}  // namespace graphlease::kernels
