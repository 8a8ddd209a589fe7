#include "tests/kernels/guarded_tensor.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "gtest/gtest.h"

namespace graphlease::test {
namespace {

constexpr size_t kGuardBytes = 256;

// Calls `visit` with a zero of the C++ type.
template <typename Visit>
void WithType(DataType type, const Visit& visit) {
  switch (type) {
    case DataType::kBool:
    case DataType::kUInt8:
      return visit(uint8_t{});
    case DataType::kInt8:
      return visit(int8_t{});
    case DataType::kInt16:
      return visit(int16_t{});
    case DataType::kUInt16:
      return visit(uint16_t{});
    case DataType::kInt32:
      return visit(int32_t{});
    case DataType::kUInt32:
      return visit(uint32_t{});
    case DataType::kInt64:
      return visit(int64_t{});
    case DataType::kUInt64:
      return visit(uint64_t{});
    case DataType::kFloat16:
      return visit(__half{});
    case DataType::kBFloat16:
      return visit(__nv_bfloat16{});
    case DataType::kFloat32:
      return visit(float{});
    case DataType::kFloat64:
      return visit(double{});
  }
}

// The 16-bit floats convert only through float.
template <typename T>
using Carrier = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

void Encode(Number value, DataType type, std::byte* to) {
  WithType(type, [&]<typename T>(T element) {
    element =
        static_cast<Carrier<T>>(type == DataType::kBool ? value != 0 : value);
    std::memcpy(to, &element, sizeof(T));
  });
}

Number Decode(const std::byte* from, DataType type) {
  Number value = 0;
  WithType(type, [&]<typename T>(T element) {
    std::memcpy(static_cast<void*>(&element), from, sizeof(T));
    value = static_cast<Carrier<T>>(element);
  });
  return value;
}

}  // namespace

Number Rounded(Number value, DataType type) {
  std::byte bytes[8] = {};
  Encode(value, type, bytes);
  return Decode(bytes, type);
}

GuardedTensor::GuardedTensor(const Layout& layout, uint8_t filler, int skew)
    : type_(layout.type),
      filler_(std::byte{filler}),
      start_(kGuardBytes + skew * SizeOf(type_)) {
  const int64_t size = SizeOf(type_);
  positions_ = {start_ + layout.offset * size};
  for (size_t axis = 0; axis < layout.dims.size(); ++axis) {
    const int64_t extent = layout.dims[axis];
    const int64_t stride = layout.strides[axis] * size;
    std::vector<size_t> finer;
    for (const size_t position : positions_) {
      for (int64_t i = 0; i < extent; ++i)
        finer.push_back(position + i * stride);
    }
    positions_.swap(finer);
  }
  if (!positions_.empty())
    bytes_ = std::ranges::max(positions_) + size - start_;
  image_.assign(start_ + bytes_ + kGuardBytes, filler_);

  void* device = nullptr;
  EXPECT_EQ(cudaMalloc(&device, image_.size()), cudaSuccess);
  device_.reset(device, cudaFree);
}

void GuardedTensor::Upload(const Values& values) {
  for (size_t i = 0; i < values.size(); ++i)
    Encode(values[i], type_, &image_[positions_[i]]);
  EXPECT_EQ(cudaMemcpy(device_.get(), image_.data(), image_.size(),
                       cudaMemcpyHostToDevice),
            cudaSuccess);
  // A copy from pageable memory may return before it has landed.
  EXPECT_EQ(cudaStreamSynchronize(cudaStreamLegacy), cudaSuccess);
}

void GuardedTensor::Download() {
  EXPECT_EQ(cudaMemcpy(image_.data(), device_.get(), image_.size(),
                       cudaMemcpyDeviceToHost),
            cudaSuccess);
}

Values GuardedTensor::values() const {
  Values values;
  values.reserve(positions_.size());
  for (const size_t position : positions_)
    values.push_back(Decode(&image_[position], type_));
  return values;
}

bool GuardedTensor::FillerIsIntact() const {
  std::vector<std::byte> rest = image_;
  for (const size_t position : positions_)
    std::fill_n(&rest[position], SizeOf(type_), filler_);
  return std::ranges::count(rest, filler_) == std::ssize(rest);
}

std::span<std::byte> GuardedTensor::buffer() const {
  return {static_cast<std::byte*>(device_.get()) + start_, bytes_};
}

}  // namespace graphlease::test
