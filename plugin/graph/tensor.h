// Reads ONNX Runtime's tensors.

#ifndef GRAPHLEASE_PLUGIN_GRAPH_TENSOR_H_
#define GRAPHLEASE_PLUGIN_GRAPH_TENSOR_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "plugin/ort_api.h"
#include "src/model/ir/tensor.h"

namespace graphlease::plugin {

// Where a tensor's elements are, on the host or on a device.
struct TensorBytes {
  std::byte* data = nullptr;
  size_t size = 0;
};

absl::StatusOr<TensorBytes> BytesOf(const OrtValue* tensor);
absl::StatusOr<Dims> DimsOf(const OrtValue* tensor);

// These two are quicker, for the many tensors of each run. The first takes the
// tensor's type and extents, and the second gives its extents.
absl::StatusOr<TensorBytes> BytesOf(const OrtValue* tensor, DataType type,
                                    const Dims& dims);
absl::StatusOr<TensorBytes> BytesAndDimsOf(const OrtValue* tensor, Dims& dims);

// Copies a tensor that is in host memory.
absl::StatusOr<model::HostTensor> ImportTensor(const OrtValue* tensor);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_GRAPH_TENSOR_H_
