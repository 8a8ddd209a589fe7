#include "plugin/graph/tensor.h"

#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

absl::Status ReadTypeAndDims(const OrtValue* tensor,
                             ONNXTensorElementDataType& type, Dims& dims) {
  const int64_t* extents = nullptr;
  size_t rank = 0;
  GL_RETURN_IF_ERROR(FromOrt(Api().GetTensorElementTypeAndShapeDataReference(
      tensor, &type, &extents, &rank)));
  dims.assign(extents, extents + rank);
  return absl::OkStatus();
}

absl::StatusOr<TensorBytes> Locate(const OrtValue* tensor, size_t size) {
  const void* data = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().GetTensorData(tensor, &data)));
  if (data == nullptr && size > 0) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a tensor of ", size,
        " bytes has no memory: it was bound to a null address, or its "
        "allocation failed for the reason in the log, such as option "
        "'gpu_mem_limit'"));
  }
  return TensorBytes{static_cast<std::byte*>(const_cast<void*>(data)), size};
}

}  // namespace

absl::StatusOr<TensorBytes> BytesOf(const OrtValue* tensor) {
  size_t size = 0;
  GL_RETURN_IF_ERROR(FromOrt(Api().GetTensorSizeInBytes(tensor, &size)));
  return Locate(tensor, size);
}

absl::StatusOr<TensorBytes> BytesOf(const OrtValue* tensor, DataType type,
                                    const Dims& dims) {
  return Locate(tensor, ElementCount(dims) * SizeOf(type));
}

absl::StatusOr<TensorBytes> BytesAndDimsOf(const OrtValue* tensor, Dims& dims) {
  ONNXTensorElementDataType onnx_type = {};
  GL_RETURN_IF_ERROR(ReadTypeAndDims(tensor, onnx_type, dims));
  const std::optional<DataType> type = model::DataTypeFromOnnx(onnx_type);
  return type ? BytesOf(tensor, *type, dims) : BytesOf(tensor);
}

absl::StatusOr<Dims> DimsOf(const OrtValue* tensor) {
  ONNXTensorElementDataType type = {};
  Dims dims;
  GL_RETURN_IF_ERROR(ReadTypeAndDims(tensor, type, dims));
  return dims;
}

absl::StatusOr<model::HostTensor> ImportTensor(const OrtValue* tensor) {
  ONNXTensorElementDataType onnx_type = {};
  Dims dims;
  GL_RETURN_IF_ERROR(ReadTypeAndDims(tensor, onnx_type, dims));
  const std::optional<DataType> type = model::DataTypeFromOnnx(onnx_type);
  if (!type) {
    return absl::UnimplementedError(
        absl::StrCat("tensors of ONNX type ", onnx_type, " are not supported"));
  }
  GL_ASSIGN_OR_RETURN(const TensorBytes bytes, BytesOf(tensor));
  return model::MakeHostTensor(*type, dims, {bytes.data, bytes.size});
}

}  // namespace graphlease::plugin
