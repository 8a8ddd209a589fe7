#include "src/kernels/launch/traversal.h"

#include <algorithm>
#include <cstdlib>
#include <functional>

namespace graphlease::kernels {
namespace {

// Whether a step along `outer` lands just past the end of `inner`.
bool Continues(const Traversal::Axis& outer, const Traversal::Axis& inner) {
  for (int i = 0; i < Traversal::kMaxOperands; ++i) {
    if (outer.strides[i] != inner.extent * inner.strides[i]) return false;
  }
  return true;
}

}  // namespace

bool HasAlignedRows(const Target& target, const View& view, int bytes) {
  if (view.strides.back() != 1 || ByteOffset(view) % bytes != 0) return false;
  for (int axis = 0; axis + 1 < std::ssize(view.dims); ++axis) {
    if (view.dims[axis] > 1 && ByteStride(view, axis) % bytes != 0)
      return false;
  }
  return target.IsAligned(view, bytes);
}

View RepeatRow(const View& vector, const Dims& dims) {
  View view = {vector.buffer, vector.type, vector.offset, dims,
               Dims(dims.size(), 0)};
  view.strides.back() = vector.strides[0];
  return view;
}

Traversal::Traversal(const Dims& dims) {
  for (const int64_t extent : dims) axes_.push_back({extent});
}

void Traversal::Set(int operand, const View& view) {
  starts_[operand] = ByteOffset(view);
  for (int axis = 0; axis < std::ssize(axes_); ++axis) {
    axes_[axis].strides[operand] = ByteStride(view, axis);
  }
}

void Traversal::Merge() {
  size_t kept = 0;
  for (Axis axis : axes_) {
    if (axis.extent == 1) continue;
    if (kept > 0 && Continues(axes_[kept - 1], axis))
      axis.extent *= axes_[--kept].extent;
    axes_[kept++] = axis;
  }
  axes_.resize(kept);
}

void Traversal::SortBy(int operand) {
  std::ranges::stable_sort(axes_, std::greater(), [operand](const Axis& axis) {
    return std::abs(axis.strides[operand]);
  });
}

Traversal::Axis Traversal::PopWithStride(int operand, int64_t stride) {
  const auto found = std::ranges::find_if(
      axes_, [&](const Axis& axis) { return axis.strides[operand] == stride; });
  if (found == axes_.end()) return {};
  const Axis axis = *found;
  axes_.erase(found);
  return axis;
}

Traversal::Axis Traversal::PopInnermost() {
  if (axes_.empty()) return {};
  const Axis axis = axes_.back();
  axes_.pop_back();
  return axis;
}

bool Traversal::IsAligned(int operand, int bytes) const {
  return starts_[operand] % bytes == 0 &&
         std::all_of(axes_.begin(), axes_.end(), [&](const Axis& axis) {
           return axis.strides[operand] % bytes == 0;
         });
}

int64_t Traversal::count() const {
  int64_t count = 1;
  for (const Axis& axis : axes_) count *= axis.extent;
  return count;
}

}  // namespace graphlease::kernels
