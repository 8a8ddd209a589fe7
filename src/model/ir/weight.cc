#include "src/model/ir/weight.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "src/model/ir/number.h"
#include "src/model/ir/view.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

template <typename T>
T Saturate(T value, T limit) {
  return std::isfinite(value) ? std::clamp(value, -limit, limit) : value;
}

// A size that the compiler knows makes each copy a single move.
template <size_t kSize>
void CopyRun(const std::byte* from, int64_t stride, int64_t count,
             std::byte* to) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * kSize, from + i * stride * int64_t{kSize}, kSize);
}

// Converts `count` elements, `stride` apart, to a dense run.
void ConvertRun(DataType from_type, const std::byte* from, int64_t stride,
                int64_t count, DataType to_type, std::byte* to) {
  const int64_t size = SizeOf(from_type);
  if (from_type == to_type && stride == 1) {
    std::memcpy(to, from, count * size);
  } else if (from_type == to_type && size == 2) {
    CopyRun<2>(from, stride, count, to);
  } else if (from_type == to_type && size == 4) {
    CopyRun<4>(from, stride, count, to);
  } else if (from_type == to_type) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to + i * size, from + i * stride * size, size);
  } else if (from_type == DataType::kFloat32 && to_type == DataType::kFloat16) {
    // A whole model takes this path, so it skips the dispatch on each element.
    const auto limit = static_cast<float>(LargestFinite(to_type));
    for (int64_t i = 0; i < count; ++i) {
      float value = 0;
      std::memcpy(&value, from + i * stride * size, sizeof(value));
      const uint16_t bits = ToFloat16Bits(Saturate(value, limit));
      std::memcpy(to + i * sizeof(bits), &bits, sizeof(bits));
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      Number number = Load(from_type, from, i * stride);
      number.real = Saturate(number.real, LargestFinite(to_type));
      Store(to_type, Convert(number, from_type, to_type), to, i);
    }
  }
}

// Converts a matrix to a dense one. Strided rows are taken a strip of columns
// at a time, so that each line of the source is used up while it is in the
// cache.
void ConvertMatrix(const View& matrix, const std::byte* data, DataType to_type,
                   std::byte* to) {
  constexpr int64_t kStripColumns = 64;
  const int64_t columns = matrix.dims[1];
  const int64_t strip = matrix.strides[1] == 1 ? columns : kStripColumns;
  for (int64_t column = 0; column < columns; column += strip) {
    for (int64_t row = 0; row < matrix.dims[0]; ++row) {
      const int64_t position =
          matrix.offset + row * matrix.strides[0] + column * matrix.strides[1];
      ConvertRun(matrix.type, data + position * SizeOf(matrix.type),
                 matrix.strides[1], std::min(strip, columns - column), to_type,
                 to + (row * columns + column) * SizeOf(to_type));
    }
  }
}

}  // namespace

size_t WeightBytes(const Weight& weight) {
  size_t bytes = 0;
  for (const WeightPart& part : weight.parts)
    bytes += part.view.count() * SizeOf(weight.type);
  return bytes;
}

void MaterializeWeight(const Weight& weight, std::span<std::byte> destination) {
  std::byte* to = destination.data();
  for (const WeightPart& part : weight.parts) {
    const View view = InsertAxis(InsertAxis(Coalesce(part.view), 0), 0);
    View matrix = view;
    while (matrix.rank() > 2) matrix = Select(matrix, 0, 0);
    const int64_t run = matrix.count();
    for (int64_t start = 0; start < view.count(); start += run) {
      matrix.offset = PositionOf(view, start);
      ConvertMatrix(matrix, part.data.get(), weight.type, to);
      to += run * SizeOf(weight.type);
    }
  }
}

const std::byte* WeightBytesInPlace(const Weight& weight) {
  if (weight.parts.size() != 1) return nullptr;
  const WeightPart& part = weight.parts[0];
  if (part.view.type != weight.type || !IsDense(part.view)) return nullptr;
  return part.data.get() + part.view.offset * SizeOf(weight.type);
}

}  // namespace graphlease::model
