#include "src/model/weight.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "src/base/data_type.h"
#include "src/model/host/evaluate.h"
#include "src/model/host/number.h"
#include "src/model/view.h"

namespace graphlease::model {
namespace {

template <typename T>
T Saturate(T value, T limit) {
  return std::isfinite(value) ? std::clamp(value, -limit, limit) : value;
}

// Converts `count` elements, `stride` apart, to a dense run.
void ConvertRun(DataType from_type, const std::byte* from, int64_t stride,
                int64_t count, DataType to_type, std::byte* to) {
  const int64_t size = SizeOf(from_type);
  if (from_type == to_type && stride == 1) {
    std::memcpy(to, from, count * size);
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
    const View view = InsertAxis(Coalesce(part.view), 0);
    const int64_t run = view.dims.back();
    for (int64_t start = 0; start < view.count(); start += run) {
      ConvertRun(view.type,
                 part.data.get() + PositionOf(view, start) * SizeOf(view.type),
                 view.strides.back(), run, weight.type, to);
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
