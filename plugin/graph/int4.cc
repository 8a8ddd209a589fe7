#include "plugin/graph/int4.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "plugin/graph/tensor.h"
#include "src/base/status_macros.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"

namespace graphlease::plugin {
namespace {

// Two elements in each byte, low bits first, with no padding between rows.
struct Nibbles {
  // An int4 plus 8, which keeps its distance from a zero point.
  uint8_t Unsigned(int64_t i) const {
    if (bytes == nullptr) return 0;
    const auto byte = std::to_integer<unsigned>(bytes[i / 2]);
    return (byte >> (i % 2 * 4) & 15) ^ (is_signed ? 8 : 0);
  }

  bool is_signed = false;
  Dims dims;
  const std::byte* bytes = nullptr;  // Null stands for zeros.
};

// Empty unless it is a constant of 4-bit integers.
absl::StatusOr<std::optional<Nibbles>> Read(const OrtValueInfo* info) {
  bool is_constant = false;
  GL_RETURN_IF_ERROR(
      FromOrt(Api().ValueInfo_IsConstantInitializer(info, &is_constant)));
  const OrtValue* tensor = nullptr;
  if (is_constant)
    GL_RETURN_IF_ERROR(
        FromOrt(Api().ValueInfo_GetInitializerValue(info, &tensor)));
  if (tensor == nullptr) return std::nullopt;
  ONNXTensorElementDataType type = {};
  const int64_t* extents = nullptr;
  size_t rank = 0;
  GL_RETURN_IF_ERROR(FromOrt(Api().GetTensorElementTypeAndShapeDataReference(
      tensor, &type, &extents, &rank)));
  const bool is_signed = type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4;
  if (!is_signed && type != ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4)
    return std::nullopt;
  GL_ASSIGN_OR_RETURN(const TensorBytes bytes, BytesOf(tensor));
  return Nibbles{is_signed, Dims(extents, extents + rank), bytes.data};
}

// One element in each byte.
model::HostTensor Widen(const Nibbles& from, bool with_bytes) {
  model::HostTensor to = {from.is_signed ? DataType::kInt8 : DataType::kUInt8,
                          from.dims};
  if (!with_bytes) return to;
  const int64_t count = ElementCount(from.dims);
  const auto bytes = std::make_shared<std::byte[]>(count);
  for (int64_t i = 0; i < count; ++i)
    bytes[i] =
        static_cast<std::byte>(from.Unsigned(i) - (from.is_signed ? 8 : 0));
  to.data = bytes;
  return to;
}

// GatherBlockQuantized's form for uint8, in which each row starts a byte.
model::HostTensor PackRows(const Nibbles& from, bool with_bytes) {
  const int64_t length = from.dims.back();
  const int64_t width = (length + 1) / 2;
  model::HostTensor to = {DataType::kUInt8, from.dims};
  to.dims.back() = width;
  if (!with_bytes) return to;
  const int64_t count = ElementCount(to.dims);
  const auto bytes = std::make_shared<std::byte[]>(count);
  for (int64_t row = 0; row * width < count; ++row) {
    for (int64_t i = 0; i < length; ++i)
      bytes[row * width + i / 2] |= static_cast<std::byte>(
          from.Unsigned(row * length + i) << (i % 2 * 4));
  }
  to.data = bytes;
  return to;
}

void Substitute(model::HostTensor tensor, size_t input, model::Node& node,
                model::Graph& graph) {
  std::string name = model::HasInput(node, input)
                         ? graph.values[node.inputs[input]].name
                         : node.name + ":zero_points";
  node.inputs.resize(std::max(node.inputs.size(), input + 1), model::kNoValue);
  node.inputs[input] = static_cast<model::ValueId>(graph.values.size());
  const DataType type = tensor.type;
  const auto rank = static_cast<int>(tensor.dims.size());
  graph.values.push_back({std::move(name), type, rank, std::move(tensor)});
}

bool IsGather(const model::Node& node) {
  return node.domain == model::kMicrosoftDomain &&
         node.op_type == "GatherBlockQuantized";
}

}  // namespace

bool TakesInt4(const model::Node& node) {
  return IsGather(node) ||
         (node.domain.empty() && node.op_type == "DequantizeLinear");
}

absl::Status ConvertInt4Constants(std::span<const OrtValueInfo* const> infos,
                                  bool with_bytes, model::Node& node,
                                  model::Graph& graph) {
  if (!model::HasInput(node, 0) ||
      graph.values[node.inputs[0]].type.has_value())
    return absl::OkStatus();
  const size_t zero_input = IsGather(node) ? 3 : 2;
  GL_ASSIGN_OR_RETURN(const std::optional<Nibbles> data, Read(infos[0]));
  if (!data) return absl::OkStatus();
  std::optional<Nibbles> zeros;
  if (model::HasInput(node, zero_input)) {
    GL_ASSIGN_OR_RETURN(zeros, Read(infos[zero_input]));
    if (!zeros) return absl::OkStatus();
  }
  if (IsGather(node)) {
    const auto block = model::AttributeOr<int64_t>(node, "block_size", 128);
    if (data->dims.empty() || data->dims.back() % 2 != 0 || block < 1 ||
        (zeros && zeros->dims.empty()) ||
        model::AttributeOr<int64_t>(node, "bits", 4) != 4)
      return absl::OkStatus();
    // The default is 8 for bytes, and 0 for these types.
    if (!zeros && !data->is_signed) {
      zeros = {.dims = data->dims};
      zeros->dims.back() = (data->dims.back() - 1) / block + 1;
    }
  }
  const auto convert = IsGather(node) ? PackRows : Widen;
  Substitute(convert(*data, with_bytes), 0, node, graph);
  if (zeros) Substitute(convert(*zeros, with_bytes), zero_input, node, graph);
  return absl::OkStatus();
}

}  // namespace graphlease::plugin
