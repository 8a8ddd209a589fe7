// Turns the views of tensors that are walked together into an Indexer.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_TRAVERSAL_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_TRAVERSAL_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "src/kernels/device/indexer.h"
#include "src/kernels/launch/target.h"
#include "src/tensor/view.h"

namespace graphlease::kernels {

inline int64_t ByteOffset(const View& view) {
  return view.offset * SizeOf(view.type);
}

// A negative axis counts from the end.
inline int64_t ByteStride(const View& view, int axis) {
  return view.strides[axis < 0 ? axis + view.strides.size() : axis] *
         SizeOf(view.type);
}

// Whether every row has adjacent elements and starts at a multiple of `bytes`.
bool HasAlignedRows(const Target& target, const View& view, int bytes);

// Whether a step with this output is bound by its bytes. A smaller one is bound
// by latency, and finishes sooner with less work for each thread.
inline bool FillsDevice(const Target& target, const View& output) {
  constexpr int64_t kElementsPerMultiprocessor = 4096;
  return output.count() >=
         kElementsPerMultiprocessor * target.device().multiprocessors;
}

// A vector as every row of a tensor of `dims`.
View RepeatRow(const View& vector, const Dims& dims);

// Its views must have passed Checker, and none of its extents may be zero.
class Traversal {
 public:
  static constexpr int kMaxOperands = 8;
  // In bytes.
  using PerOperand = std::array<int64_t, kMaxOperands>;

  struct Axis {
    int64_t extent = 1;
    PerOperand strides = {};
  };

  explicit Traversal(const Dims& dims);

  // The view's leading dims are the traversal's. An operand that is never set
  // stays at offset zero.
  void Set(int operand, const View& view);

  // Visits the same elements in the same order with the fewest axes. Call it
  // after the last Set().
  void Merge();

  // Puts the axes in the order in which the operand goes through memory.
  void SortBy(int operand);

  // With no axis left, this gives one of extent 1.
  Axis PopInnermost();
  // The same for an axis along which the operand has this stride.
  Axis PopWithStride(int operand, int64_t stride);
  void PushInnermost(const Axis& axis) { axes_.push_back(axis); }

  // Whether all of the operand's offsets are multiples of `bytes`.
  bool IsAligned(int operand, int bytes) const;

  int64_t count() const;

  template <int kOperands>
  void Fill(Indexer<kOperands>& indexer) const {
    static_assert(kOperands <= kMaxOperands);
    indexer.rank = static_cast<int>(axes_.size());
    std::copy_n(starts_.begin(), kOperands, indexer.starts);
    for (int i = 0; i < indexer.rank; ++i) {
      const Axis& axis = axes_[indexer.rank - 1 - i];
      indexer.axes[i].extent = axis.extent;
      std::copy_n(axis.strides.begin(), kOperands, indexer.axes[i].strides);
    }
  }

 private:
  PerOperand starts_ = {};
  // Outermost first.
  absl::InlinedVector<Axis, kMaxAxes> axes_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_TRAVERSAL_H_
