#include "src/model/ir/tensor.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/base/status_macros.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {

absl::StatusOr<HostTensor> MakeHostTensor(DataType type, const Dims& dims,
                                          std::span<const std::byte> bytes) {
  GL_RETURN_IF_ERROR(CheckDims(dims));
  const size_t size = ElementCount(dims) * SizeOf(type);
  if (bytes.size() != size) {
    return absl::InvalidArgumentError(
        absl::StrCat("a tensor ", NameOf(type), FormatDims(dims), " takes ",
                     size, " bytes, not ", bytes.size()));
  }
  auto data = std::make_shared_for_overwrite<std::byte[]>(size);
  std::ranges::copy(bytes, data.get());
  return HostTensor{type, dims, std::move(data)};
}

absl::Status CheckDims(const Dims& dims) {
  constexpr int64_t kMaxElements = int64_t{1} << 48;
  if (dims.size() > kMaxRank) {
    return absl::InvalidArgumentError(absl::StrCat("shape ", FormatDims(dims),
                                                   " has more than ", kMaxRank,
                                                   " dimensions"));
  }
  // An empty tensor still has strides, so a zero does not excuse the rest.
  int64_t span = 1;
  for (const int64_t extent : dims) {
    if (extent < 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("shape ", FormatDims(dims), " has a negative extent"));
    }
    if (extent > kMaxElements / span) {
      return absl::InvalidArgumentError(
          absl::StrCat("shape ", FormatDims(dims), " is too large"));
    }
    span *= std::max<int64_t>(extent, 1);
  }
  return absl::OkStatus();
}

std::optional<DataType> DataTypeFromOnnx(int64_t onnx_type) {
  switch (onnx_type) {
    case 1:
      return DataType::kFloat32;
    case 2:
      return DataType::kUInt8;
    case 3:
      return DataType::kInt8;
    case 4:
      return DataType::kUInt16;
    case 5:
      return DataType::kInt16;
    case 6:
      return DataType::kInt32;
    case 7:
      return DataType::kInt64;
    case 9:
      return DataType::kBool;
    case 10:
      return DataType::kFloat16;
    case 11:
      return DataType::kFloat64;
    case 12:
      return DataType::kUInt32;
    case 13:
      return DataType::kUInt64;
    case 16:
      return DataType::kBFloat16;
    default:
      return std::nullopt;
  }
}

std::string FormatDims(const Dims& dims) {
  return absl::StrCat("[", absl::StrJoin(dims, ","), "]");
}

}  // namespace graphlease::model
