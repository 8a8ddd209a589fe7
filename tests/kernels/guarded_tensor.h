// Device tensors whose surroundings show any stray access.

#ifndef GRAPHLEASE_TESTS_KERNELS_GUARDED_TENSOR_H_
#define GRAPHLEASE_TESTS_KERNELS_GUARDED_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "src/tensor/view.h"

namespace graphlease::test {

// Holds every double and every 64-bit integer exactly.
using Number = long double;

// A tensor's elements in row-major order, whatever its strides.
using Values = std::vector<Number>;

// A view that has no buffer yet.
struct Layout {
  DataType type = DataType::kFloat32;
  int64_t offset = 0;
  Dims dims;
  Dims strides;

  View In(BufferId buffer) const {
    return {buffer, type, offset, dims, strides};
  }
};

inline Layout DenseLayout(DataType type, const Dims& dims) {
  return {type, 0, dims, DenseView(0, type, dims).strides};
}

// What storing `value` as `type` leaves. Integers must be in range.
Number Rounded(Number value, DataType type);

// An allocation that holds a layout, with `filler` in its gaps and in guard
// bytes on both sides.
class GuardedTensor {
 public:
  // Its buffer starts `skew` elements after an aligned address.
  GuardedTensor(const Layout& layout, uint8_t filler, int skew);

  // Where elements share an address, the last value stands.
  void Upload(const Values& values);
  void Download();

  // As of the last Upload() or Download().
  Values values() const;
  bool FillerIsIntact() const;

  std::span<std::byte> buffer() const;

 private:
  DataType type_;
  std::byte filler_;
  size_t start_;
  size_t bytes_ = 0;
  // Of each element in `image_`.
  std::vector<size_t> positions_;
  std::vector<std::byte> image_;
  std::shared_ptr<void> device_;
};

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_KERNELS_GUARDED_TENSOR_H_
