// Shapes, and tensors in host memory.

#ifndef GRAPHLEASE_SRC_MODEL_IR_TENSOR_H_
#define GRAPHLEASE_SRC_MODEL_IR_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/model/ir/float16_fit.h"
#include "src/tensor/data_type.h"
#include "src/tensor/dims.h"

namespace graphlease::model {

// The most dimensions that a tensor may have.
inline constexpr int kMaxRank = 8;

// Dense and row-major. Copies share the bytes, which never change.
struct HostTensor {
  DataType type = DataType::kFloat32;
  Dims dims;
  std::shared_ptr<const std::byte[]> data;
  // Worked out once for a graph's constants, since that reads all of them.
  Float16Fit fit = Float16Fit::kUnknown;
};

// Copies `bytes`, which must be exactly as many as `type` and `dims` need.
absl::StatusOr<HostTensor> MakeHostTensor(DataType type, const Dims& dims,
                                          std::span<const std::byte> bytes);

// Refuses a negative extent, too many dimensions, and a shape so large that
// sizes or strides in bytes could overflow.
absl::Status CheckDims(const Dims& dims);

// The type for a value of ONNX's TensorProto.DataType, if there is one.
std::optional<DataType> DataTypeFromOnnx(int64_t onnx_type);

// As "[1,128,384]".
std::string FormatDims(const Dims& dims);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_TENSOR_H_
