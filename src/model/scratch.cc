#include "src/model/scratch.h"

#include <cstddef>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"

namespace graphlease::model {
namespace {

// Best fit over a range that grows at its end.
class RangeAllocator {
 public:
  size_t size() const { return size_; }

  size_t Take(size_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0});
        fit != by_size_.end()) {
      const auto [length, offset] = *fit;
      Erase(offset, length);
      if (length > bytes) Insert(offset + bytes, length - bytes);
      return offset;
    }
    const size_t offset = AbsorbGapBefore(size_);
    size_ = offset + bytes;
    return offset;
  }

  void Return(size_t offset, size_t bytes) {
    size_t end = offset + bytes;
    if (const auto next = by_offset_.find(end); next != by_offset_.end()) {
      const size_t length = next->second;
      Erase(end, length);
      end += length;
    }
    const size_t start = AbsorbGapBefore(offset);
    Insert(start, end - start);
  }

 private:
  // Takes any gap that ends at `end`, and returns where it started.
  size_t AbsorbGapBefore(size_t end) {
    auto gap = by_offset_.lower_bound(end);
    if (gap == by_offset_.begin()) return end;
    const auto [offset, length] = *--gap;
    if (offset + length != end) return end;
    Erase(offset, length);
    return offset;
  }

  void Insert(size_t offset, size_t length) {
    by_offset_.emplace(offset, length);
    by_size_.emplace(length, offset);
  }

  void Erase(size_t offset, size_t length) {
    by_offset_.erase(offset);
    by_size_.erase({length, offset});
  }

  size_t size_ = 0;
  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
};

size_t Padded(const Buffer& buffer) {
  return (buffer.bytes + kScratchAlignment - 1) / kScratchAlignment *
         kScratchAlignment;
}

}  // namespace

absl::Status PackScratch(Plan& plan) {
  constexpr size_t kMaxScratchBytes = size_t{1} << 56;
  std::vector<int> uses_left(plan.buffers.size());
  for (const Step& step : plan.steps) {
    for (const View* view : Reads(step.operation)) ++uses_left[view->buffer];
    for (const View* view : Writes(step.operation)) ++uses_left[view->buffer];
  }
  RangeAllocator allocator;
  std::vector<bool> placed(plan.buffers.size());
  const auto release = [&](const View& view) {
    const Buffer& buffer = plan.buffers[view.buffer];
    if (--uses_left[view.buffer] == 0 && placed[view.buffer])
      allocator.Return(buffer.scratch_offset, Padded(buffer));
  };
  for (const Step& step : plan.steps) {
    for (const View* view : Writes(step.operation)) {
      Buffer& buffer = plan.buffers[view->buffer];
      if (buffer.kind != BufferKind::kScratch || placed[view->buffer]) continue;
      placed[view->buffer] = true;
      buffer.scratch_offset = allocator.Take(Padded(buffer));
    }
    if (allocator.size() > kMaxScratchBytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the intermediates at node '", step.name,
                       "' exceed any device's memory; use smaller inputs"));
    }
    for (const View* view : Reads(step.operation)) release(*view);
    for (const View* view : Writes(step.operation)) release(*view);
  }
  plan.scratch_bytes = allocator.size();
  return absl::OkStatus();
}

}  // namespace graphlease::model
